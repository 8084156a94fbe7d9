"""Take JSON apart and put it together as bytes, so that what is not edited keeps its spelling."""

import json
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import msgspec

Path = tuple[str | int, ...]

LARGE_BYTES = 4 << 20  # one pass over more than this would be felt by other streams

_OBJECT = msgspec.json.Decoder(dict[str, msgspec.Raw])
_ARRAY = msgspec.json.Decoder(list[msgspec.Raw])
# msgspec refuses lone surrogates, which real clients send. While it splits, each `\ud` hides as this.
_HIDDEN = b"\\u0000prefixd-6c1f0b9e7d24a853-"


class InvalidJson(ValueError):
    pass


class WrongShape(ValueError):
    """Valid JSON, but not of the expected type."""


def members(raw: bytes) -> dict[str, bytes]:
    try:
        return {key: bytes(value) for key, value in _split(_OBJECT, raw).items()}
    except InvalidJson:
        hidden = _split(_OBJECT, _hide(raw))
        return {loads(_reveal(dumps(key))): _reveal(bytes(value)) for key, value in hidden.items()}


def elements(raw: bytes) -> list[bytes]:
    try:
        return [bytes(value) for value in _split(_ARRAY, raw)]
    except InvalidJson:
        return [_reveal(bytes(value)) for value in _split(_ARRAY, _hide(bytes(raw)))]


def members_and_elements(
    raw: bytes, key: str, between: Callable[[], None]
) -> tuple[dict[str, bytes], list[bytes] | None]:
    """If `key` holds an array, it is split without first being copied, and left empty among the members."""
    try:
        views = _split(_OBJECT, raw)
    except InvalidJson:
        fields = members(raw)
        return (fields | {key: b""}, elements(fields[key])) if fields[key][:1] == b"[" else (fields, None)
    between()
    is_array = memoryview(views[key])[0] == ord("[")
    fields = {name: b"" if is_array and name == key else bytes(view) for name, view in views.items()}
    return fields, elements(views[key]) if is_array else None


def obj(fields: Mapping[str, bytes | list[bytes]]) -> bytes:
    """A list stands for an array of its items, which are then copied only once."""
    pieces = [b"{"]
    for key, value in fields.items():
        pieces += (dumps(key), b":")
        pieces += _array_pieces(value) if isinstance(value, list) else [value]
        pieces.append(b",")
    pieces[-1] = b"}" if fields else b"{}"
    return b"".join(pieces)


def array(items: Iterable[bytes]) -> bytes:
    return b"".join(_array_pieces(list(items)))


def at(raw: bytes, path: Path) -> bytes:
    for step in path:
        raw = elements(raw)[step] if isinstance(step, int) else members(raw)[step]
    return raw


def replaced(raw: bytes, path: Path, value: bytes | None) -> bytes:
    """Set what `path` leads to, or with None remove it. Its last key may be new."""
    if not path:
        return value or b"null"
    step, rest = path[0], path[1:]
    children: Any = elements(raw) if isinstance(step, int) else members(raw)
    if rest:
        children[step] = replaced(children[step], rest, value)
    elif value is not None:
        children[step] = value
    elif isinstance(step, int) or step in children:
        del children[step]
    return array(children) if isinstance(step, int) else obj(children)


def loads(raw: bytes) -> Any:
    try:
        return msgspec.json.decode(raw)
    except ValueError:  # lone surrogates, or numbers past a float's range
        try:
            return json.loads(raw)
        except ValueError as error:
            raise InvalidJson(str(error)) from None


def dumps(value: Any, *, sort_keys: bool = False) -> bytes:
    try:
        return msgspec.json.encode(value, order="sorted" if sort_keys else None)
    except UnicodeEncodeError:
        return json.dumps(value, separators=(",", ":"), sort_keys=sort_keys).encode()


def deeper_than(value: Any, limit: int) -> bool:
    level = [value]
    for _ in range(limit + 1):
        containers = [item for item in level if isinstance(item, dict | list)]
        if not containers:
            return False
        level = [
            inner for item in containers for inner in (item.values() if isinstance(item, dict) else item)
        ]
    return True


def _array_pieces(items: list[bytes]) -> list[bytes]:
    pieces = [b","] * (2 * len(items) or 1)
    pieces[0], pieces[1::2] = b"[", items
    return [*pieces, b"]"]


def _split(decoder: msgspec.json.Decoder[Any], raw: bytes) -> Any:
    try:
        return decoder.decode(raw)
    except msgspec.ValidationError as error:
        raise WrongShape(str(error)) from None
    except ValueError as error:
        raise InvalidJson(str(error)) from None


def _hide(raw: bytes) -> bytes:
    return raw.replace(b"\\ud", _HIDDEN + b"d").replace(b"\\uD", _HIDDEN + b"D")


def _reveal(raw: bytes) -> bytes:
    return raw.replace(_HIDDEN, b"\\u")
