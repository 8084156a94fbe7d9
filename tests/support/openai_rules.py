"""What OpenAI refuses on Chat Completions and Responses."""

from tests.support.prompt import items_of
from tests.support.refusal import refuse_if

CALLS = ("function_call", "custom_tool_call")
OUTPUTS = ("function_call_output", "custom_tool_call_output")


def check_chat(request):
    messages = request.body["messages"]
    refuse_if(not messages, "Invalid 'messages': empty array. Expected an array with minimum length 1.")
    unanswered = (
        "An assistant message with 'tool_calls' must be followed by tool messages responding to each "
        "'tool_call_id'."
    )
    waiting = []
    for index, message in enumerate(messages):
        refuse_if(message.get("content") == [], f"Invalid 'messages[{index}].content': empty array.")
        if message["role"] == "tool":
            refuse_if(
                message["tool_call_id"] not in waiting,
                "messages with role 'tool' must be a response to a preceeding message with 'tool_calls'",
            )
            waiting.remove(message["tool_call_id"])
        else:
            refuse_if(waiting, unanswered)
            waiting = [call["id"] for call in message.get("tool_calls") or []]
    refuse_if(waiting, unanswered)
    _check_cache_fields(request)


def check_responses(request, reasoning_of):
    """`reasoning_of` gives the id of the reasoning item that was issued ahead of an output item."""
    items = items_of(request.body)
    if not (request.body.get("previous_response_id") or request.body.get("conversation")):
        refuse_if(not items, "Missing required parameter: 'input'.")
        _check_pairs(items)
    _check_reasoning(items, reasoning_of)
    for item in items:
        if item.get("type", "message") == "message" and isinstance(item["content"], list):
            wrong = ("text", "input_text" if item["role"] == "assistant" else "output_text")
            for part in item["content"]:
                refuse_if(part["type"] in wrong, f"Invalid value: '{part['type']}'.", param="input")
                refuse_if(
                    part["type"] == "output_text" and "prompt_cache_breakpoint" in part,
                    "Unknown parameter: 'prompt_cache_breakpoint'.",
                )
    _check_cache_fields(request)


def check_system_first(request):
    """The rule of chat templates that take no system message after the opening."""
    roles = [block.role for block in request.blocks if block.opens]
    refuse_if({"system", "developer"} & set(roles[1:]), "System message must be at the beginning.")


def _check_pairs(items):
    waiting = []
    for item in items:
        if item.get("type") in CALLS:
            waiting.append(item["call_id"])
        elif item.get("type") in OUTPUTS:
            refuse_if(
                item["call_id"] not in waiting,
                f"No tool call found for function call output with call_id {item['call_id']}.",
            )
            waiting.remove(item["call_id"])
    for call_id in waiting:
        refuse_if(True, f"No tool output found for function call {call_id}.")


def _check_reasoning(items, reasoning_of):
    seen = set()
    for item, following in zip(items, [*items[1:], {}], strict=False):
        kind, name = item.get("type", "message"), item.get("id")
        if kind == "reasoning":
            seen.add(name)
            refuse_if(
                following.get("role") != "assistant"
                and not following.get("type", "").endswith(("_call", "reasoning")),
                f"Item '{name}' of type 'reasoning' was provided without its required following item.",
            )
        elif needed := reasoning_of.get(name):
            refuse_if(
                needed not in seen,
                f"Item '{name}' of type '{kind}' was provided without its required 'reasoning' item: "
                f"'{needed}'.",
            )


def _check_cache_fields(request):
    body, model = request.body, request.model
    refuse_if(len(body.get("prompt_cache_key") or "") > 64, "Invalid 'prompt_cache_key': string too long")
    if not model.openai:
        return
    for marker in request.markers.values():
        refuse_if("mode" not in marker, "Unknown parameter: 'cache_control'.", code="unknown_parameter")
    if model.cache != "breakpoints":
        refuse_if(request.markers, "prompt_cache_breakpoint is not supported on this model")
        refuse_if("prompt_cache_options" in body, "prompt_cache_options is not supported on this model")
    for block in request.blocks:
        refuse_if(block.role == "tools" and block.marker, f"Unknown parameter in '{block.path}'.")
    if request.dialect == "chat":
        options = body.get("prompt_cache_options") or {}
        refuse_if(options.get("ttl", "30m") != "30m", "Invalid value for 'prompt_cache_options.ttl'.")
        refuse_if("prewarm" in options, "Unknown parameter: 'prompt_cache_options.prewarm'.")
        refuse_if(
            body.get("stream_options") and not body.get("stream"),
            "The 'stream_options' parameter is only allowed when 'stream' is enabled.",
        )
