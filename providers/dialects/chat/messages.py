"""The members of a Chat Completions message, and the parts that each is read into."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from providers.content import Part
from providers.dialects.openai_content import clipped_arguments, locate_content, text_writer
from providers.parsing import media
from providers.parsing.parts import Fields, Located, as_one_block, find, reasoning, sealed, string
from providers.util.loose_json import as_object, as_text
from providers.util.rawjson import Path, dumps

Message = dict[str, Any]

# Where gateways carry signed reasoning: OpenRouter's list, then LiteLLM's two.
_SIGNED_LISTS = ("reasoning_details", "thinking_blocks", "provider_specific_fields.thinking_blocks")
_EXTRAS = ("extra_content", "tool_calls.*.extra_content")  # Gemini's signatures

# A result without a call id: OpenAI's first form, and those of the Llama and GLM templates.
_RESULT_ROLES = ("function", "ipython", "observation")
_LEGACY_CALL = "function_call"  # stands for the id that such a call and its result lack
_TEXT_PART = text_writer("text")


def locate_message(message: Message) -> Iterator[Located]:
    role = message.get("role")
    call_id = string(message.get("tool_call_id")) if role == "tool" else None
    content = locate_content(message.get("content"), ("content",), _TEXT_PART, call_id)
    yield from _legacy_result(content) if role in _RESULT_ROLES else content
    for index, call in enumerate(message.get("tool_calls") or ()):
        holder, key = ("custom", "input") if call.get("type") == "custom" else ("function", "arguments")
        spec = call.get(holder) or {}
        part = Part("call", string(spec.get(key)), string(call.get("id")), string(spec.get("name")))
        yield Located(
            part, ("tool_calls", index, holder, key), dumps if key == "input" else clipped_arguments
        )
    if call := message.get("function_call"):
        yield from as_one_block(call, "", [_legacy_call(as_object(call))])
    if refusal := message.get("refusal"):
        yield from as_one_block(refusal, "", Fields(("refusal",)).locate(message, (), Part("text")))
    if audio := message.get("audio"):  # an earlier reply, which the provider holds
        yield from as_one_block(audio, "", [Located(replace(media.recording("audio", ""), fixed=True))])
    # Last and not hashed, since clients stop echoing it without meaning anything by that.
    yield from (Located(part, inner=True) for part in _reasoning(message))


def signed_reasoning(message: Message) -> list[Path]:
    """All that has to go with it. `reasoning_content` stays: DeepSeek refuses turns that lack it."""
    paths = [path for key in (*_SIGNED_LISTS, *_EXTRAS) for _, path in find(message, key)]
    paths += [path[:-1] for _, path in find(message, "content.*.signature")]
    return [*paths, ("reasoning",)] if ("reasoning_details",) in paths else paths


def _legacy_call(call: Message) -> Located:
    arguments, name = string(call.get("arguments")), string(call.get("name"))
    part = Part("call", arguments, _LEGACY_CALL, name, fixed=not arguments)
    return Located(part, ("function_call", "arguments"), clipped_arguments)


def _legacy_result(content: Iterator[Located]) -> Iterator[Located]:
    yield Located(Part("result", "", _LEGACY_CALL, fixed=True), inner=True)  # the content may be null
    for located in content:
        kind = "result" if located.part.kind == "text" else located.part.kind
        part = replace(located.part, kind=kind, ref=_LEGACY_CALL)
        yield located._replace(part=part, identity=located.identity or located.part)


def _reasoning(message: Message) -> Iterator[Part]:
    if message.get("role") != "assistant":
        return
    plain = string(message.get("reasoning_content") or message.get("reasoning") or None)
    if plain:
        yield reasoning(plain, "")
    for entry in (as_object(entry) for key in _SIGNED_LISTS for entry, _ in find(message, f"{key}.*")):
        text = "" if plain else as_text(entry.get("text") or entry.get("thinking") or entry.get("summary"))
        part = reasoning(text, as_text(entry.get("signature") or entry.get("data")))
        yield sealed(part, entry["data"]) if entry.get("data") else part
    for extra in _EXTRAS:
        for signature, _ in find(message, f"{extra}.google.thought_signature"):
            yield reasoning("", as_text(signature))
