"""Bedrock's Converse: what it refuses, and how it restates a request and a reply for the model behind it."""

import base64
import json
from itertools import pairwise

from tests.support.aws import event_frame
from tests.support.refusal import refuse_if

FIELDS = {"messages", "system", "toolConfig", "inferenceConfig", "additionalModelRequestFields"}
OTHER_FIELDS = {"guardrailConfig", "promptVariables", "requestMetadata", "serviceTier", "outputConfig"}
_IN_SYSTEM = {"text", "guardContent", "cachePoint"}
_IN_RESULTS = {"text", "json", "image", "document", "video", "searchResult"}
_IN_MESSAGES = (_IN_SYSTEM | _IN_RESULTS | {"audio", "toolUse", "toolResult", "reasoningContent"}) - {"json"}
_IN_MESSAGES |= {"citationsContent", "toolAddition", "toolRemoval"}


def check_converse(request):
    body, is_claude = request.body, request.model.cache == "markers"
    for name in body.keys() - FIELDS - OTHER_FIELDS:
        refuse_if(True, f"Malformed input request: #: extraneous key [{name}] is not permitted")
    refuse_if(body.get("inferenceConfig", {}).get("maxTokens", 1) < 1, "maxTokens must be at least 1")
    messages = body["messages"]
    roles = [message["role"] for message in messages]
    refuse_if(roles[:1] != ["user"], "A conversation must start with a user message.")
    refuse_if(
        any(one == other != "system" for one, other in pairwise(roles)),
        "A conversation must alternate between user and assistant roles.",
    )
    refuse_if("system" in roles and not is_claude, "This model doesn't support system messages.")
    _check_list(body.get("system", []), _IN_SYSTEM, "system", is_claude)
    _check_list(_tools(body), {"toolSpec", "systemTool", "cachePoint"}, "toolConfig.tools", is_claude)
    for index, message in enumerate(messages):
        kinds = _check_list(message["content"], _IN_MESSAGES, f"messages.{index}.content", is_claude)
        refuse_if(not kinds, f"The content field in the Message object at messages.{index} is empty.")
        refuse_if(
            {"toolUse", "toolResult"} & kinds and not _tools(body),
            "The toolConfig field must be defined when using toolUse and toolResult content blocks.",
        )
        refuse_if(
            "toolResult" in kinds and len(kinds) > 1 and not is_claude,
            "Conversation blocks and tool result blocks cannot be provided in the same turn.",
        )
        for block in message["content"]:
            _check_list(block.get("toolResult", {}).get("content", []), _IN_RESULTS, "toolResult", is_claude)
    _check_documents(messages)


def _check_list(blocks, allowed, path, takes_markers):
    before = None
    for index, block in enumerate(blocks):
        refuse_if(
            len(block) != 1 or not block.keys() <= allowed,
            f"The object at {path}.{index} must set one of the following keys: {sorted(allowed)}.",
        )
        (kind,) = block
        if kind == "cachePoint":
            refuse_if(
                not takes_markers,
                "You invoked an unsupported model or your request did not allow prompt caching.",
                status=403,
            )
            refuse_if(block[kind].get("type") != "default", f"{path}.{index}.cachePoint.type is invalid")
            refuse_if(
                before in (None, "cachePoint", "reasoningContent", "document", "video"),
                f"Cache point cannot be inserted after {before} block.",
            )
        before = kind
    return {kind for block in blocks for kind in block}


def _check_documents(messages):
    blocks = [block for message in messages for block in message["content"]]
    names = [block["document"]["name"] for block in blocks if "document" in block]
    refuse_if(len(set(names)) < len(names), "Messages can't contain duplicate document names.")
    for citation in (
        each for block in blocks for each in block.get("citationsContent", {}).get("citations", [])
    ):
        (place,) = citation["location"].values()
        refuse_if(place.get("documentIndex", -1) >= len(names), "Invalid document index in a citation.")


def _tools(body):
    return body.get("toolConfig", {}).get("tools", [])


def as_messages_body(body, model):
    own = dict(body.get("additionalModelRequestFields", {}))
    own.pop("anthropic_beta", None)
    return own | {
        "model": model,
        "max_tokens": body.get("inferenceConfig", {}).get("maxTokens", 4096),
        "tools": _restated(_tools(body)),
        "system": _restated(body.get("system", [])),
        "messages": [each | {"content": _restated(each["content"])} for each in body["messages"]],
    }


def _restated(blocks):
    restated = []
    for block in blocks:
        ((kind, value),) = block.items()
        if kind == "cachePoint":
            restated[-1]["cache_control"] = value | {"type": "ephemeral"}
        else:
            restated.append(_block(kind, value))
    return restated


def _block(kind, value):
    match kind:
        case "text" | "json":
            return {"type": "text", "text": value if kind == "text" else json.dumps(value)}
        case "toolSpec":
            about = {name: value[name] for name in value if name != "inputSchema"}
            return about | {"input_schema": value["inputSchema"]["json"]}
        case "toolUse":
            return {
                "type": "tool_use",
                "id": value["toolUseId"],
                "name": value["name"],
                "input": {**value["input"]},
            }
        case "toolResult":
            content = _restated(value["content"])
            return {"type": "tool_result", "tool_use_id": value["toolUseId"], "content": content}
        case "reasoningContent" if "redactedContent" in value:
            return {"type": "redacted_thinking", "data": value["redactedContent"]}
        case "reasoningContent":
            thought = value["reasoningText"]
            return {"type": "thinking", "thinking": thought["text"], "signature": thought["signature"]}
        case "document":
            text = value["source"].get("text") or base64.b64decode(value["source"]["bytes"]).decode()
            return {"type": kind, "title": value["name"], "source": {"type": "text", "data": text}}
    return {"type": kind, "value": value}


def converse_reply(request, message):
    """`message` is the model's own reply."""
    usage = request.usage
    lifetimes = {"1h": usage.written_long, "5m": usage.written - usage.written_long}
    counts = {
        "inputTokens": usage.plain,
        "outputTokens": usage.output,
        "totalTokens": usage.input + usage.output,
        "cacheReadInputTokens": usage.read,
        "cacheWriteInputTokens": usage.written,
        "cacheDetails": [{"ttl": ttl, "inputTokens": count} for ttl, count in lifetimes.items() if count],
    }
    return {
        "output": {"message": {"role": "assistant", "content": list(map(_reply_block, message["content"]))}},
        "stopReason": message["stop_reason"],
        "usage": counts,
        "metrics": {"latencyMs": 1},
    } | {name: request.body[name] for name in request.body.keys() & {"serviceTier"}}


def _reply_block(block):
    if block["type"] == "tool_use":
        return {"toolUse": {"toolUseId": block["id"], "name": block["name"], "input": block["input"]}}
    if block["type"] == "thinking":
        thought = {"text": block["thinking"], "signature": block["signature"]}
        return {"reasoningContent": {"reasoningText": thought}}
    return {"text": block["text"]}


def converse_frames(reply, halves):
    yield event_frame("messageStart", {"role": "assistant"})
    for index, block in enumerate(reply["output"]["message"]["content"]):
        at = {"contentBlockIndex": index}
        if call := block.get("toolUse"):
            start = {"toolUse": {"toolUseId": call["toolUseId"], "name": call["name"]}}
            yield event_frame("contentBlockStart", at | {"start": start})
            deltas = [{"toolUse": {"input": half}} for half in halves(json.dumps(call["input"]))]
        elif thought := block.get("reasoningContent", {}).get("reasoningText"):
            pieces = [
                *({"text": half} for half in halves(thought["text"])),
                {"signature": thought["signature"]},
            ]
            deltas = [{"reasoningContent": piece} for piece in pieces]
        else:
            deltas = [{"text": half} for half in halves(block["text"])]
        for delta in deltas:
            yield event_frame("contentBlockDelta", at | {"delta": delta, "p": "abcd"})
        yield event_frame("contentBlockStop", at)
    yield event_frame("messageStop", {"stopReason": reply["stopReason"]})
    yield event_frame("metadata", {name: reply[name] for name in reply.keys() - {"output", "stopReason"}})


def join_events(events):
    """The message that a client gathers from a stream, whose events are as botocore gives them."""
    blocks = {}
    for event in events:
        ((name, fields),) = event.items()
        if name == "contentBlockStart":
            blocks[fields["contentBlockIndex"]] = {"toolUse": fields["start"]["toolUse"] | {"input": ""}}
        elif name == "contentBlockDelta":
            ((kind, delta),) = fields["delta"].items()
            block = blocks.setdefault(fields["contentBlockIndex"], {})
            if kind == "reasoningContent":
                block = block.setdefault(kind, {}).setdefault("reasoningText", {})
            holder = block[kind] if kind == "toolUse" else block
            for key, piece in ({"text": delta} if kind == "text" else delta).items():
                holder[key] = holder.get(key, "") + piece
        elif name == "contentBlockStop" and (call := blocks[fields["contentBlockIndex"]].get("toolUse")):
            call["input"] = json.loads(call["input"])
    return {"role": "assistant", "content": list(blocks.values())}
