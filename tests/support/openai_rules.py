"""What OpenAI refuses on Chat Completions and Responses."""

from tests.support.prompt import items_of
from tests.support.refusal import refuse_if

CLIENT_TOOLS = ("function", "custom_tool", "shell", "apply_patch", "computer", "video_read")
CALLS = ("program", *(f"{tool}_call" for tool in CLIENT_TOOLS))
OUTPUTS = tuple(f"{call}_output" for call in CALLS)
COMPACT_FIELDS = {"model", "input", "instructions", "tools", "reasoning", "image", "safety_identifier"}
COMPACT_FIELDS |= {"service_tier", "prompt_cache_key", "prompt_cache_options", "prompt_cache_retention"}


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
        _check_references(items)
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


def check_compact(request):
    body = request.body
    for name in body.keys() - COMPACT_FIELDS:
        refuse_if(True, f"Unknown parameter: '{name}'.")
    refuse_if(b'"12h"' in request.raw, "Invalid value: '12h'. Supported values are: '30m'.")
    refuse_if(
        any(item.get("type") == "configuration_update" for item in items_of(body)),
        "A `configuration_update` item cannot be compacted.",
    )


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
    for call_id in set(waiting) - {item["call_id"] for item in items if item.get("async")}:
        refuse_if(True, f"No tool output found for function call {call_id}.")


def _check_references(items):
    known = set()
    for item, before in zip(items, [{}, *items], strict=False):
        needs = (
            item.get("approval_request_id"),
            item.get("caller", {}).get("caller_id"),
            item.get("video_id"),
        )
        for needed in filter(None, needs):
            refuse_if(needed not in known, f"Item '{needed}' was not found in the input.")
        parts = item["content"] if isinstance(item.get("content"), list) else []
        known |= {item.get("id"), item.get("call_id"), *(part.get("video_id") for part in parts)}
        refuse_if(
            item.get("type") == before.get("type") == "configuration_update",
            "Two `configuration_update` items may not follow each other.",
        )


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
