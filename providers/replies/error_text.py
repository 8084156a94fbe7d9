"""The words of an error, from a body of any shape, without what it echoes of the request."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from providers.util.loose_json import Object, as_object, load

_LABEL_KEYS = {"type", "code", "status", "reason", "error_type", "error_code", "status_code", "__type"}
# Any other key is kept before its value, since some servers list their complaints by field.
_ENVELOPE_KEYS = {"", "error", "errors", "message", "msg", "detail", "details", "metadata", "raw", "param"}
# The user's own text could pass for any error, and the request names all that prefixd added to it.
_ECHO_KEYS = {"input", "request", "flagged_input", "failed_generation", "choices", "delta", "content"}
_IGNORED_KEYS = _ECHO_KEYS | {"id", "request_id", "object", "url", "headers", "created", "sequence_number"}
_PRINTED_ECHO = re.compile(
    r""", \\?['"](?:input|failed_generation)\\?['"]: .*?"""
    r"""(?=\{\\?['"]type\\?['"]: \\?['"]\w+\\?['"], \\?['"]loc|\Z)"""
    r"|input_value=.*?(?=input_type=|\Z)",
    re.DOTALL,
)
_EMBEDDED_JSON = re.compile(r'\[?\{\s*"')
_MOST_VALUES, _DEEPEST = 400, 12
_LONGEST_LABEL, _LONGEST_TEXT, _LONGEST_BODY = 100, 16_000, 1 << 20


class ErrorText(NamedTuple):
    """What an error says."""

    labels: list[str]  # its types and codes, in lower case, the outermost first
    message: str  # all else


def holds_error(value: Object) -> bool:
    """Whether a body or an event that came with status 200 is an error all the same."""
    return bool(
        value.get("error")
        or value.get("error_message")  # Venice
        or "error" in (value.get("object"), value.get("type"))
        or value.get("success") is False  # z.ai
        or as_object(value.get("base_resp")).get("status_code")  # MiniMax
    )


def read_error(value: object) -> ErrorText:
    """`value` is parsed JSON, or the text of a body that is none."""
    labels, texts = [], []
    for key, text in islice(_leaves(value, "", _DEEPEST), _MOST_VALUES):
        if key in _LABEL_KEYS and len(text) <= _LONGEST_LABEL and not (key == "reason" and " " in text):
            labels.append(text.lower())
        elif text:
            texts.append(_shortened(text if key in _ENVELOPE_KEYS else f"{key}: {text}", _LONGEST_TEXT))
    return ErrorText(labels, _shortened("\n".join(texts), _LONGEST_TEXT))


def _leaves(value: object, key: str, levels: int) -> Iterator[tuple[str, str]]:
    if not levels:
        return
    if isinstance(value, dict):
        for name, inner in islice(value.items(), _MOST_VALUES):
            if name.lower() not in _IGNORED_KEYS and not (name == "body" and _is_request(inner)):
                yield from _leaves(inner, name.lower(), levels - 1)
    elif isinstance(value, list):
        for inner in value[:_MOST_VALUES]:
            yield from _leaves(inner, key, levels - 1)
    elif isinstance(value, str):
        yield from _text_leaves(_shortened(value, _LONGEST_BODY), key, levels)
    elif isinstance(value, int) and not isinstance(value, bool):
        yield key, str(value)


def _is_request(body: object) -> bool:
    """A validator's `body` is the request, and a gateway's is the error that it was given."""
    return "model" in body if isinstance(body, dict) else isinstance(body, str) and '"model"' in body


def _text_leaves(text: str, key: str, levels: int) -> Iterator[tuple[str, str]]:
    """A gateway quotes the error of the server behind it as JSON inside its own."""
    if found := _EMBEDDED_JSON.search(text):
        start, end = found.start(), text.rfind("]" if found[0][0] == "[" else "}") + 1
        if inner := load(text[start:end].encode(errors="replace")):
            yield from _leaves(inner, "", levels - 1)
            text = text[:start] + text[end:]
    yield key, _PRINTED_ECHO.sub("", text).strip()


def _shortened(text: str, length: int) -> str:
    """A traceback's cause is at its end, and a message's at its start."""
    return text if len(text) <= length else f"{text[: length // 2]}\n{text[-length // 2 + 1 :]}"
