"""Gemini's `generateContent`: how it reads a request, what it refuses, and how it replies."""

import base64
import json
import re
import secrets
from dataclasses import replace
from itertools import groupby

from tests.support.prompt import Block, digest
from tests.support.refusal import refuse_if

UNSIGNED = "skip_thought_signature_validator"
COUNTED_FIELDS = {"contents", "systemInstruction", "tools", "generationConfig"}
FIELDS = COUNTED_FIELDS | {"toolConfig", "cachedContent", "safetySettings", "labels", "serviceTier", "model"}
FIELDS |= {"continuationToken", "cacheControl"}
_DATA = {"text", "inlineData", "fileData", "functionCall", "functionResponse"}
_DATA |= {"executableCode", "codeExecutionResult", "toolCall", "toolResponse"}
_PART_FIELDS = _DATA | {"thought", "thoughtSignature", "videoMetadata", "mediaResolution"}
_TOOL_FIELDS = {"functionDeclarations", "googleSearch", "codeExecution", "urlContext"}
_CONFIG_FIELDS = {"maxOutputTokens", "candidateCount", "temperature", "stopSequences", "thinkingConfig"}
_CONFIG_FIELDS |= {"responseMimeType", "responseSchema", "responseJsonSchema"}
_USERS_OWN = ("args", "response", "parameters", "parametersJsonSchema", "responseSchema", "labels")
_REPEATED = ("contents", "parts", "tools", "functionDeclarations")


def read_proto(value):
    """As Google's front end reads JSON: names in either case, and one item for a list."""
    if isinstance(value, list):
        return list(map(read_proto, value))
    if not isinstance(value, dict):
        return value
    read = {}
    for spelt, inner in value.items():
        name = re.sub(r"_([a-z])", lambda found: found[1].upper(), spelt)
        refuse_if(name in read, f"Invalid JSON payload received. Repeated map key: '{spelt}' is already set.")
        inner = [inner] if name in _REPEATED and isinstance(inner, dict) else inner
        read[name] = inner if name in _USERS_OWN else read_proto(inner)
    return read


def gemini_blocks(body):
    tools = [each for tool in body.get("tools", []) for each in tool.get("functionDeclarations", [tool])]
    blocks = [Block("tools", "tool", _spell(tool), path=f"tools.{at}") for at, tool in enumerate(tools)]
    turns = [("system", body.get("systemInstruction", {}), "systemInstruction")]
    turns += [(_role(each), each, f"contents.{index}") for index, each in enumerate(body["contents"])]
    for role, content, path in turns:
        own = [block for part in content.get("parts", []) for block in _part(role, part, path)]
        blocks += [replace(block, opens=True) for block in own[:1]] + own[1:]
    return blocks


def _role(content):
    return "assistant" if content.get("role") == "model" else "user"


def _part(role, part, path):
    signature = part.get("thoughtSignature", "").translate(str.maketrans("-_", "+/"))
    if call := part.get("functionCall"):
        return [Block(role, "call", f"{call['name']}({_spell(call.get('args', {}))})", signature, path=path)]
    if result := part.get("functionResponse"):
        texts = [each if isinstance(each, str) else _spell(each) for each in result["response"].values()]
        own = [Block("tool", "text", text, path=path) for text in texts]
        return [Block(role, "result", "", result["name"], path=path), *own]
    if "text" in part:
        return [
            Block(role, "reasoning" if part.get("thought") else "text", part["text"], signature, path=path)
        ]
    if part.get("inlineData", {}).get("mimeType", "").startswith("image/"):
        return [Block(role, "image", "", digest(_spell(part)), path=path)]
    return [Block(role, "other", _spell(part), path=path)]


def _spell(value):
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), sort_keys=True)


def check_fields(holder, known):
    for name in holder.keys() - known:
        refuse_if(True, f'Invalid JSON payload received. Unknown name "{name}": Cannot find field.')


def check_gemini(request):
    body = request.proto
    check_fields(body, FIELDS)
    check_fields(body.get("generationConfig", {}), _CONFIG_FIELDS)
    for tool in body.get("tools", []):
        check_fields(tool, _TOOL_FIELDS)
    refuse_if(not body["contents"], "contents is not specified")
    refuse_if(
        "cachedContent" in body and body.keys() & {"systemInstruction", "tools", "toolConfig"},
        "CachedContent can not be used with GenerateContent request setting system_instruction, tools or "
        "tool_config.",
    )
    for content in [*body["contents"], *filter(None, [body.get("systemInstruction")])]:
        _check_content(content)
    turns = [
        (kind, [part for content in run for part in content["parts"]])
        for kind, run in groupby(body["contents"], _turn_kind)
    ]
    _check_pairs(turns)
    _check_signatures(request, turns)
    token = body.get("continuationToken")
    refuse_if(token and token != continuation_token(request), "The request differs from the one to continue.")


def continuation_token(request):
    return base64.b64encode(digest(*request.blocks)[:9].encode()).decode()


def _check_content(content):
    check_fields(content, {"role", "parts"})
    refuse_if(content.get("role", "user") not in ("user", "model"), "Please use a valid role: user, model.")
    refuse_if(not content.get("parts"), "contents.parts must not be empty.")
    for part in content["parts"]:
        check_fields(part, _PART_FIELDS)
        refuse_if(
            len(part.keys() & _DATA) != 1, "required oneof field 'data' must have one initialized field"
        )
        refuse_if(part == {"text": ""}, "Unable to submit request because it must have a text parameter.")
        for kind, name in (("functionCall", "args"), ("functionResponse", "response")):
            refuse_if(not isinstance(part.get(kind, {}).get(name, {}), dict), f"Invalid value at '{name}'")


def _turn_kind(content):
    is_result = all("functionResponse" in part for part in content["parts"])
    return "result" if is_result else _role(content)


def _check_pairs(turns):
    waiting = []
    for index, (_, parts) in enumerate([*turns, (None, [])]):
        answered = [part["functionResponse"]["name"] for part in parts if "functionResponse" in part]
        refuse_if(
            answered and not waiting,
            "Please ensure that function response turn comes immediately after a function call turn.",
        )
        refuse_if(
            sorted(answered) != sorted(waiting),
            "Please ensure that the number of function response parts is equal to the number of function "
            "call parts of the function call turn.",
        )
        waiting = [part["functionCall"]["name"] for part in parts if "functionCall" in part]
        refuse_if(
            waiting and not index,
            "Please ensure that function call turn comes immediately after a user turn or after a function "
            "response turn.",
        )


def _check_signatures(request, turns):
    """Only the current turn needs them, but none may be another back end's."""
    for signature in (part.get("thoughtSignature", UNSIGNED) for _, parts in turns for part in parts):
        is_own = base64.b64decode(signature, b"-_").startswith(_signer(request))
        refuse_if(not (is_own or signature == UNSIGNED), "Corrupted thought signature.")
    for kind, parts in reversed(turns):
        if kind == "user" or not request.model.signs_calls:
            return
        for part in [part for part in parts if "functionCall" in part][:1]:
            refuse_if(
                "thoughtSignature" not in part,
                "Function call is missing a thought_signature in functionCall parts.",
            )


def _signer(request):
    """Its first bytes are spelt differently in the two base64 alphabets."""
    return b"\xfb\xff\xfe" + digest(request.headers.get("host"))[:6].encode()


def gemini_reply(request, reply):
    usage = request.usage
    parts = [{"text": reply.thinking, "thought": True}] if reply.thinking else []
    parts += [{"text": reply.text}] if reply.text else []
    calls = [{"functionCall": {"name": name, "args": arguments}} for name, arguments in reply.calls]
    if request.model.signs_calls and (calls or reply.thinking is not None):
        signature = base64.b64encode(_signer(request) + secrets.token_bytes(25)).decode()
        (calls[0] if calls else parts[-1])["thoughtSignature"] = signature
    thoughts = len(reply.thinking or "") // 4
    counts = {"promptTokenCount": usage.input, "cachedContentTokenCount": usage.read}
    counts |= {"candidatesTokenCount": usage.output - thoughts, "thoughtsTokenCount": thoughts}
    counts |= {"totalTokenCount": usage.input + usage.output, "serviceTier": request.proto.get("serviceTier")}
    return {
        "candidates": [{"content": {"role": "model", "parts": parts + calls}, "finishReason": "STOP"}],
        "usageMetadata": {name: count for name, count in counts.items() if count},
        "modelVersion": request.model_name,
        "responseId": secrets.token_urlsafe(12),
    }


def gemini_stream(request, reply, halves):
    """The signature of a text comes last, on an empty part. Only the last event has all the usage."""
    (candidate,) = reply["candidates"]
    pieces, parts = [], candidate["content"]["parts"]
    for part in (part for part in parts if "text" in part):
        unsigned = {name: part[name] for name in part if name != "thoughtSignature"}
        pieces += [[unsigned | {"text": half}] for half in halves(part["text"])]
        pieces += [[part | {"text": ""}]] if unsigned != part else []
    pieces += filter(None, [[part for part in parts if "text" not in part]])
    early = {"usageMetadata": {"promptTokenCount": request.usage.input}}
    events = [
        reply | early | {"candidates": [{"content": {"role": "model", "parts": each}}]} for each in pieces
    ]
    events[-1] = reply | {"candidates": [candidate | events[-1]["candidates"][0]]}
    if "alt=sse" in request.path:
        return (f"data: {json.dumps(event)}\r\n\r\n".encode() for event in events)
    openers = ["[", *[",\r\n"] * len(events)]
    texts = [opener + json.dumps(event, indent=2) for opener, event in zip(openers, events, strict=False)]
    return (text.encode() for text in [*texts, "\n]"])
