"""The types of part in Gemini's contents, and what each is read into.

A call's id is optional, and clients put one on the call or on its response alone. So both go by the
function's name, as Gemini itself pairs them. What shows that prefixd relayed a reply is its signature.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

from msgspec.structs import replace

from providers.content import Part
from providers.dialects.gemini.signatures import signature_of
from providers.dialects.gemini.spelling import key_in, member, normalised, repeated
from providers.parsing import media
from providers.parsing.parts import Fields, Located, as_one_block, clipped_object, reasoning, string, unknown
from providers.util.loose_json import Object, as_object, as_text
from providers.util.rawjson import Path, dumps

# They describe a part, and are none themselves.
_ANNOTATIONS = frozenset(
    {"thought", "thoughtSignature", "partMetadata", "mediaResolution", "mediaProcessing", "videoMetadata"}
    | {"audioMetadata", "imageMetadata", "documentMetadata", "spreadsheetMetadata", "speechMetadata"}
)
_CODE = "code_execution"  # stands for the id that it has only on the Gemini API


def is_content(value: Object) -> bool:
    """A message. A segment of the instructions is a single part."""
    return "parts" in value or "role" in value


def parts_in(value: Object) -> list[tuple[Object, Path]]:
    return repeated(value.get("parts"), ("parts",)) if is_content(value) else [(value, ())]


def locate_parts(value: Object) -> Iterator[Located]:
    for part, path in parts_in(value):
        signature, is_thought = signature_of(part), part.get("thought") is True
        if signature or is_thought:
            yield Located(reasoning(as_text(part.get("text")) if is_thought else "", signature))
        if (kind := next((key for key in _FUNCTIONS if member(part, key) is not None), None)) is not None:
            function = as_object(part[key := key_in(part, kind)])
            yield from _FUNCTIONS[kind](function, (*path, key), string(function.get("name")))
        elif text := string(part.get("text")):
            if not is_thought:
                yield Located(Part("text", text), (*path, "text"))
        else:  # a stub for a signed part would take its signature along
            yield from _other(part, path, "", fixed=bool(signature))


def lone_text(response: object) -> str | None:
    """The key of a response that is one string, as most are: `{"output": "…"}`."""
    keys = list(fields := as_object(response))
    return keys[0] if len(keys) == 1 and isinstance(fields[keys[0]], str) else None


def _call(call: Object, path: Path, ref: str) -> Iterable[Located]:
    arguments = dumps(call.get("args") or {}).decode()
    part = Part("call", arguments, ref, string(call.get("name")), fixed=not call.get("args"))
    return [Located(part, (*path, "args"), clipped_object)]


def _response(result: Object, path: Path, ref: str) -> Iterator[Located]:
    response = result.get("response")
    like = Part("result", "", ref, failed=bool(as_object(response).get("error")), fixed=not response)
    if (key := lone_text(response)) is not None:
        part = replace(like, text=as_object(response)[key])
        yield Located(part, (*path, "response", key), identity=replace(part, name=key))
    else:  # its keys have no order, and stores give them back in another
        part = replace(like, text=dumps(response or {}, sort_keys=True).decode())
        yield Located(part, (*path, "response"), clipped_object)
    for attachment, place in repeated(result.get("parts"), (*path, "parts")):
        yield from _other(attachment, place, ref, fixed=True)  # it may hold media only


def _other(part: Object, path: Path, ref: str, fixed: bool) -> Iterator[Located]:
    spelt = normalised(part, 2)
    spelt = {key: value for key, value in spelt.items() if key not in ("text", "thoughtSignature")}
    if _ANNOTATIONS.issuperset(spelt):
        return
    kind = next((key for key in _READERS if key in spelt), None)
    found = _READERS[kind](part, path, ref) if kind else [unknown(spelt, ref)]
    for located in as_one_block(spelt, ref, found):
        is_stuck = fixed and located.path == path
        yield located._replace(part=replace(located.part, fixed=True)) if is_stuck else located


def _media(kind: str, part: Object, path: Path, ref: str) -> Iterable[Located]:
    holder = as_object(part[key := key_in(part, kind)])
    data, name = as_text(holder.get("data")), as_text(member(holder, "displayName"))
    source, media_type = (
        data or as_text(member(holder, "fileUri")),
        as_text(member(holder, "mimeType")).lower(),
    )
    if text := media.text_file(data, ref, name, (*path, key, "data"), media_type):
        return [text]
    attachment = media.file(source, ref, name, media_type)
    return [Located(attachment, path, lambda stub: dumps({"text": stub}))]


def _hosted(kind: str, like: Part, fields: Fields, part: Object, path: Path, ref: str) -> Iterator[Located]:
    """A call or a result of a tool that Google runs."""
    holder = as_object(part[key := key_in(part, kind)])
    tool = as_text(member(holder, "toolName") or member(holder, "toolType")) or _CODE
    failed = holder.get("outcome") in ("OUTCOME_FAILED", "OUTCOME_DEADLINE_EXCEEDED")
    like = replace(like, ref=as_text(holder.get("id")) or tool, hosted=True, failed=failed)
    return fields.locate(holder, (*path, key), replace(like, name=tool) if like.kind == "call" else like)


def _transcription(part: Object, path: Path, ref: str) -> Iterator[Located]:
    key = key_in(part, "audioTranscription")
    return Fields(("text",)).locate(part[key], (*path, key), Part("document"))


_Reader = Callable[[Object, Path, str], Iterable[Located]]
_FUNCTIONS: dict[str, _Reader] = {"functionCall": _call, "functionResponse": _response}
_READERS: dict[str, _Reader] = {
    "inlineData": partial(_media, "inlineData"),
    "fileData": partial(_media, "fileData"),
    "executableCode": partial(_hosted, "executableCode", Part("call"), Fields(("code",))),
    "codeExecutionResult": partial(_hosted, "codeExecutionResult", Part("result"), Fields(("output",))),
    "toolCall": partial(_hosted, "toolCall", Part("call"), Fields(facts=("args",))),
    "toolResponse": partial(_hosted, "toolResponse", Part("result"), Fields(facts=("response",))),
    "audioTranscription": _transcription,
}
