"""Gemini's `generateContent` requests, on the Gemini API and on Vertex AI."""

from collections.abc import Iterator
from typing import Any

from providers.content import Role
from providers.dialect import Dialect, Fields, Options, Tool, raws
from providers.dialects.gemini import tools
from providers.dialects.gemini.parts import is_content, locate_parts, lone_text, parts_in
from providers.dialects.gemini.replies import REPLIES
from providers.dialects.gemini.signatures import PLACEHOLDER, signature_of
from providers.dialects.gemini.spelling import key_in, member, normalised, repeated_raw
from providers.parsing.parts import Located
from providers.prompt import Prompt
from providers.util import rawjson
from providers.util.loose_json import Object, as_count, as_object, as_objects, load
from providers.util.rawjson import Path, dumps

_INSTRUCTIONS, _CONFIG, _SIGNATURE = "systemInstruction", "generationConfig", "thoughtSignature"
_FORMATS = ("responseMimeType", "responseSchema", "responseJsonSchema", "responseFormat")
_IN_THE_PREFIX = ("responseSchema", "responseJsonSchema", "responseFormat", "mediaResolution")
_NOTE = "prefixd"  # the member of a function's response that holds what we add to it


class Gemini(Dialect):
    name = "gemini"
    path = "/generateContent"
    count_path = "/generateContent/countTokens"
    counted_paths = (("generateContentRequest",), ("generate_content_request",))
    replies = REPLIES
    history_key = "contents"
    lane_keys = frozenset({"contents", _INSTRUCTIONS, "system_instruction", "tools"})
    pairs_by_name = True

    def role(self, value: Any) -> Role:
        if not is_content(value):
            return "system"
        if any(member(part, "functionResponse") is not None for part, _ in parts_in(value)):
            return "tool"
        return "assistant" if value.get("role") in ("model", "MODEL") else "user"

    def locate(self, value: Any) -> Iterator[Located]:
        return locate_parts(value)

    def history_items(self, raw: bytes) -> list[bytes]:
        return repeated_raw(raw)

    def tool_items(self, fields: dict[str, bytes]) -> list[bytes]:
        return tools.split_tools(fields.get("tools", b"null"))

    def read_tool(self, value: Any) -> Tool:
        return tools.read_tool(value)

    def system_items(self, fields: dict[str, bytes]) -> tuple[list[bytes], list[bytes]]:
        content = fields.get(key_in(fields, _INSTRUCTIONS), b"null")
        return [], [] if content == b"null" else repeated_raw(rawjson.members(content).get("parts", b"null"))

    def read_options(self, fields: dict[str, bytes]) -> Options:
        choices = as_count(member(_field(fields, _CONFIG), "candidateCount"))
        return Options(choices=choices or 1, caching=member(_field(fields, "cacheControl"), "mode") != "OFF")

    def output_limit(self, prompt: Prompt) -> int:
        return as_count(member(_field(prompt.fields, _CONFIG), "maxOutputTokens")) or 0

    def prefix_settings(self, prompt: Prompt, with_tool_choice: bool) -> Object:
        config = _field(prompt.fields, _CONFIG)
        choice = normalised(_field(prompt.fields, "toolConfig"), 2) if with_tool_choice else None
        return {key: member(config, key) for key in _IN_THE_PREFIX} | {"toolConfig": choice}

    def held_history(self, fields: dict[str, bytes]) -> bytes:
        """Many conversations may share one cache, so its name stands for none of them."""
        return b"true" if _field(fields, "cachedContent") else b""

    def continues_call(self, prompt: Prompt) -> bool:
        return bool(_field(prompt.fields, "continuationToken"))

    def reply_items(self, answer: Object) -> list[Object]:
        contents = (as_object(each.get("content")) for each in as_objects(answer.get("candidates"))[:1])
        return [{"role": "model", "parts": as_objects(content.get("parts"))} for content in contents]

    def write(self, prompt: Prompt) -> bytes:
        """A lane that is as the client sent it keeps the client's form."""
        own, contents = prompt.fields, raws(prompt.messages)
        fields: Fields = {**own} if contents == [own.get("contents")] else {**own, "contents": contents}
        if (system := raws(prompt.system)) != self.system_items(own)[1]:
            key = key_in(own, _INSTRUCTIONS)
            fields[key] = rawjson.replaced(own[key], ("parts",), rawjson.array(system))
            if not system:
                del fields[key]
        if (listed := raws(prompt.tools)) != self.tool_items(own):
            fields["tools"] = tools.join_tools(listed)
        return rawjson.obj(fields)

    def ask(self, model: str, instructions: str, text: str, max_tokens: int) -> bytes:
        question = {_INSTRUCTIONS: {"parts": [{"text": instructions}]}, "contents": [_content("user", text)]}
        return dumps(question | {_CONFIG: {"maxOutputTokens": max_tokens}})

    def text_message(self, role: Role, text: str) -> bytes:
        return dumps(_content("model" if role == "assistant" else "user", text))

    def joined(self, first: bytes, second: bytes, *, like_second: bool = False) -> bytes:
        ours, theirs = (repeated_raw(rawjson.members(raw).get("parts", b"null")) for raw in (first, second))
        return rawjson.replaced(first, ("parts",), rawjson.array(ours + theirs))

    def folded(self, results: bytes, message: bytes) -> bytes:
        """A part of text would open a new turn, even in the same message."""
        text, parts = "".join(part.text for part in self.parts(message)), parts_in(rawjson.loads(results))
        part, path = next(each for each in reversed(parts) if member(each[0], "functionResponse") is not None)
        response = member(part[key := key_in(part, "functionResponse")], "response")
        if not (response and isinstance(response, dict)):
            return self.joined(results, message)
        place = _NOTE if (lone := lone_text(response)) is None else lone
        if not isinstance(before := response.get(place, ""), str):
            return self.joined(results, message)
        note = f"{before}\n\n{text}" if before else text
        return rawjson.replaced(results, (*path, key, "response", place), dumps(note))

    def without_reasoning(self, raw: bytes) -> bytes:
        """A part that holds nothing but its signature would be refused without any."""
        edits: dict[Path, bytes | None] = {}
        for part, path in parts_in(rawjson.loads(raw)):
            if signature_of(part):
                key = key_in(part, _SIGNATURE)
                has_content = any(value for name, value in part.items() if name not in (key, "thought"))
                edits[(*path, key)] = None if has_content else dumps(PLACEHOLDER)
        return rawjson.replaced_all(raw, edits)

    def with_unsigned_calls(self, raw: bytes) -> bytes:
        for part, path in parts_in(rawjson.loads(raw)):
            if member(part, "functionCall") is not None:
                return rawjson.replaced(raw, (*path, key_in(part, _SIGNATURE)), dumps(PLACEHOLDER))
        return raw

    def with_output_limit(self, prompt: Prompt, tokens: int) -> Prompt:
        return _configured(prompt, {"maxOutputTokens": dumps(tokens)})

    def side_call(self, prompt: Prompt, max_tokens: int) -> Prompt:
        thinking = member(_field(prompt.fields, _CONFIG), "thinkingConfig")
        limit = max_tokens + (as_count(member(thinking, "thinkingBudget")) or 0)
        prompt = _configured(_single(prompt), dict.fromkeys((*_FORMATS, "stopSequences")))
        return self.with_output_limit(prompt, limit)

    def trial_call(self, prompt: Prompt, max_tokens: int) -> Prompt:
        return super().trial_call(_single(prompt), max_tokens)


def _field(fields: dict[str, bytes], name: str) -> Any:
    raw = fields.get(key_in(fields, name))
    return raw and load(raw)


def _configured(prompt: Prompt, options: dict[str, bytes | None]) -> Prompt:
    config = as_object(_field(prompt.fields, _CONFIG))
    spelt = {key_in(config, name): value for name, value in options.items()}
    return prompt.with_members(key_in(prompt.fields, _CONFIG), spelt)


def _single(prompt: Prompt) -> Prompt:
    """Asks for one new answer."""
    prompt = prompt.with_field(key_in(prompt.fields, "continuationToken"), None)
    return _configured(prompt, {"candidateCount": None})


def _content(role: str, text: str) -> Object:
    return {"role": role, "parts": [{"text": text}]}
