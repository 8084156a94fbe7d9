"""What Anthropic refuses on Messages, and how it binds thinking to its prefix."""

import json
from itertools import groupby

from tests.support.prompt import THINKING_KINDS, digest, parts_of
from tests.support.refusal import refuse_if

BINDING_BETA = "thinking-binding-controls-2026-08-01"
INLINE_TOOLS_BETA = "inline-tools-2026-09-15"
TOOL_CHANGES_BETA = "mid-conversation-tool-changes-2026-07-01"
# The second is the name that Claude Code sends.
OUTPUT_CONFIG_BETAS = ("mid-conversation-output-config-2026-07-01", "per-turn-control-2026-07-01")
FIELD_BETAS = {
    "compaction": {"compact-2026-09-04"},
    "context_management": {"context-management-2025-06-27", "compact-2026-01-12"},
    "thread": {"message-threads-2026-08-12"},
}
OPENAI_FIELDS = ("prompt_cache_key", "prompt_cache_options", "prompt_cache_retention", "stream_options")


def check_messages(request):
    body = request.body
    refuse_if("max_tokens" not in body, "max_tokens: Field required")
    refuse_if(body["max_tokens"] == 0 and body.get("stream"), "max_tokens: 0 cannot be used with streaming")
    _check_fields(request)
    check_markers(request)
    if (body.get("thread") or {}).get("type") == "continue":
        return
    refuse_if(not body["messages"], "messages: at least one message is required")
    _check_content(request)
    turns = _turns(body["messages"])
    _check_pairs(turns)
    _check_server_tools(turns)
    _check_citations(turns)
    _check_compaction(body, turns)
    _check_system_turns(turns, request.model)
    check_thinking(request)


def check_markers(request):
    count = sum(1 for block in request.blocks if block.marker) + bool(request.body.get("cache_control"))
    refuse_if(count > 4, f"A maximum of 4 blocks with cache_control may be provided. Found {count}.")
    short_seen = False
    for index, marker in request.markers.items():
        block, ttl = request.blocks[index], marker.get("ttl", "5m")
        refuse_if(
            marker.get("type") != "ephemeral" or ttl not in ("5m", "1h") or block.kind in THINKING_KINDS,
            f"{block.path}.cache_control: Extra inputs are not permitted",
        )
        refuse_if(
            short_seen and ttl == "1h",
            f"{block.path}.cache_control.ttl: a ttl='1h' cache_control block must not come after a "
            "ttl='5m' cache_control block",
        )
        short_seen |= ttl == "5m"
    for tool in request.body.get("tools") or []:
        refuse_if(
            tool.get("defer_loading") and tool.get("cache_control"),
            "Tools with defer_loading cannot use cache_control",
        )


def check_continuation(request, received):
    """A token is the number of the request that it continues, whose body this one must repeat."""
    body = request.body
    if token := body.get("fallback_credit_token") or body.get("resumption", {}).get("token"):
        earlier = received[int(token)].body
        repeated = body | {"messages": body["messages"][: len(earlier["messages"])]}
        for name in (body.keys() | earlier.keys()) - {"model", "fallback_credit_token", "resumption"}:
            refuse_if(repeated.get(name) != earlier.get(name), f"{name}: differs from the earlier request")


def signature_after(request):
    """The signature of a thinking block that answers this request."""
    prefix, previous = "", ""
    for block in request.blocks:
        if block.kind not in THINKING_KINDS:
            prefix = _extend(prefix, block)
        elif block.path not in request.dropped_thinking:
            previous = digest(block.detail)
    return f"{prefix}.{previous}"


def check_thinking(request):
    """Thinking may be left out at either end, but nothing else before a block may have changed."""
    if not request.model.binds_thinking:
        return
    binding = (request.body.get("thinking") or {}).get("block_binding") or {}
    prefix, previous = "", ""
    for block in request.blocks:
        if block.kind not in THINKING_KINDS:
            prefix = _extend(prefix, block)
            continue
        signed_prefix, _, signed_previous = block.detail.partition(".")
        if signed_prefix == prefix and previous in ("", signed_previous):
            previous = digest(block.detail)
            continue
        refuse_if(
            binding.get("prefix_mismatch_behavior") != "drop_block",
            f"{block.path}: Invalid `signature` in `thinking` block. "
            "The block is bound to a different conversation.",
        )
        request.dropped_thinking.append(block.path)


def _extend(prefix, block):
    if block.kind == "compaction":  # it stands for the prefix that it summarised
        return json.loads(block.text).get("signature", "").partition(".")[0]
    # Leaving thinking out moves the start of a turn, so `opens` is no part of the signature.
    return digest(prefix, block.role, block.kind, block.text, block.detail)


def _check_fields(request):
    def needs(path, *betas):
        refuse_if(request.betas.isdisjoint(betas), f"{path}: Extra inputs are not permitted")

    body = request.body
    for name in body:
        if name in FIELD_BETAS or name in OPENAI_FIELDS:
            needs(name, *FIELD_BETAS.get(name, ()))
    refuse_if(
        "compaction" in body and "context_management" in body,
        "compaction cannot be combined with context_management",
    )
    thinking = body.get("thinking") or {}
    if "block_binding" in thinking:
        needs("thinking.block_binding", BINDING_BETA)
        refuse_if(thinking.get("type") in (None, "disabled"), "thinking.block_binding requires thinking")
    for index, message in enumerate(body["messages"]):
        path = f"messages.{index}"
        if "clear_at" in message:
            needs(f"{path}.clear_at", "mid-conversation-system-clear-at-2026-08-21")
        if "output_config" in message:
            needs(f"{path}.output_config", *OUTPUT_CONFIG_BETAS)
        for part in parts_of(message["content"]):
            if part["type"] in ("tool_addition", "tool_removal"):
                inline = part["tool"]["type"] == "tool_definition"
                needs(f"{path}.{part['type']}", INLINE_TOOLS_BETA, *([] if inline else [TOOL_CHANGES_BETA]))


def _check_content(request):
    for index, message in enumerate(request.body["messages"]):
        refuse_if(
            not message["content"] and "output_config" not in message,
            f"messages.{index}: all messages must have non-empty content",
        )
    for block in request.blocks:
        refuse_if(
            block.kind == "text" and block.role != "tool" and not block.text.strip(),
            f"{block.path}: text content blocks must be non-empty",
        )


def _turns(messages):
    """Runs of one role, as (index of the first message, role, content parts)."""
    runs = [list(run) for _, run in groupby(enumerate(messages), lambda pair: pair[1]["role"])]
    return [
        (run[0][0], run[0][1]["role"], [part for _, message in run for part in parts_of(message["content"])])
        for run in runs
    ]


def _check_pairs(turns):
    waiting, running = [], set()
    for index, _, parts in [*turns, (None, None, [])]:
        leading = parts[: len(waiting)]
        missing = set(waiting) - {part.get("tool_use_id") for part in leading}
        refuse_if(
            missing,
            "`tool_use` ids were found without `tool_result` blocks immediately after: "
            + ", ".join(sorted(missing)),
        )
        for part in parts[len(waiting) :]:
            refuse_if(
                part["type"] == "tool_result" and part["tool_use_id"] not in running,
                f"messages.{index}: unexpected `tool_use_id` found in `tool_result` blocks: "
                f"{part.get('tool_use_id')}",
            )
        for part in parts:
            (running.add if part.get("status") == "running" else running.discard)(part.get("tool_use_id"))
        waiting = [part["id"] for part in parts if part["type"] == "tool_use"]


def _check_server_tools(turns):
    called = set()
    for part in (part for _, _, parts in turns for part in parts):
        if part["type"] in ("server_tool_use", "mcp_tool_use"):
            called.add(part["id"])
        answered = part["tool_use_id"] if part["type"].endswith("_tool_result") else None
        for needed in filter(None, (answered, part.get("caller", {}).get("tool_id"))):
            refuse_if(needed not in called, f"No `server_tool_use` block precedes the reference to {needed}")


def citable(parts, kind):
    """In the order in which citations number them."""
    for part in parts:
        if part["type"] == kind:
            yield part
        elif part["type"] == "tool_result":
            yield from citable(parts_of(part.get("content")), kind)


def _check_citations(turns):
    parts = [part for _, _, parts in turns for part in parts]
    for kind in ("document", "search_result"):
        sources = list(citable(parts, kind))
        refuse_if(
            len({bool(source.get("citations")) for source in sources}) > 1,
            "Citations must be either enabled or disabled on all blocks.",
        )
        for citation in (
            each for part in parts if part["type"] == "text" for each in part.get("citations", ())
        ):
            if (at := citation.get(f"{kind}_index")) is not None:
                refuse_if(
                    citation["cited_text"] not in json.dumps(sources[at : at + 1]),
                    f"The citation does not match {kind} {at}.",
                )


def _check_compaction(body, turns):
    output, asked = body.get("output_config") or {}, "compaction" in body
    shapes_reply = "stop_sequences" in body or "format" in output
    refuse_if(
        asked and (shapes_reply or (body.get("tool_choice") or {}).get("type") in ("any", "tool")),
        "compaction cannot be combined with options that shape a reply",
    )
    signed = any(part["type"] == "compaction" and "signature" in part for part in turns[0][2])
    refuse_if(
        (asked or signed) and "remaining" in output.get("task_budget", {}),
        "output_config.task_budget.remaining: not allowed here",
    )


def _check_system_turns(turns, model):
    roles = [None, *(role for _, role, _ in turns), None]
    for (index, role, _), before, after in zip(turns, roles, roles[2:], strict=False):
        refuse_if(role not in ("user", "assistant", "system"), f'messages.{index}: Unexpected role "{role}"')
        if role == "system":
            refuse_if(
                not model.late_system, f"messages.{index}: role 'system' is not supported on this model"
            )
            refuse_if(
                before != "user" or after == "user",
                f"messages.{index}: role 'system' must follow a 'user' message, and precede an 'assistant' "
                "message or end the array",
            )
