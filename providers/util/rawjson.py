"""Take JSON apart and put it together as bytes, so that what is not edited keeps its spelling."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import msgspec

from providers.util import jsonscan
from providers.util.jsonscan import Buffer

Path = tuple[str | int, ...]

LARGE_BYTES = 4 << 20  # one pass over more than this would be felt by other streams

_OBJECT = msgspec.json.Decoder(dict[str, msgspec.Raw])
_ARRAY = msgspec.json.Decoder(list[msgspec.Raw])
_ANY = msgspec.json.Decoder(msgspec.Raw)
_SPACE = re.compile(rb"[ \t\r\n]+")
_STRING = re.compile(rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"')
# msgspec refuses lone surrogates, which real clients send. With each `d` made a `c` there are none,
# and all else is as valid as it was, and in the same place.
_NO_SURROGATES = bytes.maketrans(b"dD", b"cC")
_SLICE = 1 << 20


class InvalidJson(ValueError):
    """The bytes are not JSON."""


class WrongShape(ValueError):
    """Valid JSON, but not of the expected type."""


def members(raw: bytes) -> dict[str, bytes]:
    """The values of a large object are not checked."""
    return {key: bytes(value) for key, value in member_views(raw).items()}


def member_views(raw: bytes) -> Mapping[str, Buffer]:
    """`members`, without copying them."""
    if len(raw) <= LARGE_BYTES:
        try:
            views: dict[str, Buffer] = _split(_OBJECT, raw)
            return views
        except InvalidJson:
            validate(raw)
    return {loads(bytes(name)): value for name, value in scan_members(raw)}


def scan_members(raw: Buffer, deepest: int | None = None) -> Iterator[tuple[memoryview, memoryview]]:
    """Each member's name and value as they are spelt, neither of them copied or checked."""
    view, end = memoryview(raw), _after_space(raw, 0)
    if bytes(view[end : end + 1]) != b"{":
        raise WrongShape("Expected `object`")
    for start, end in _children(raw, deepest):
        first = _after_space(raw, start)
        name = _STRING.match(raw, first, min(end, first + LARGE_BYTES))
        if name and view[colon := _after_space(raw, name.end())] == ord(":"):
            yield view[first : name.end()], _without_trailing_space(view[_after_space(raw, colon + 1) : end])
        elif (view[start - 1], first, view[end]) != (ord("{"), end, ord("}")):
            raise InvalidJson(f"expected a name of less than {LARGE_BYTES} bytes and a colon (byte {first})")
    if view[end] != ord("}") or _after_space(raw, end + 1) < len(raw):
        raise InvalidJson(f"expected the end of the object (byte {end})")


def elements(raw: Buffer) -> list[bytes]:
    return list(map(bytes, element_views(raw)))


def element_views(raw: Buffer) -> list[Buffer]:
    """`elements`, without copying them."""
    try:
        views: list[Buffer] = _split(_ARRAY, raw)
    except InvalidJson:
        views, end = _split(_ARRAY, _without_surrogates(raw)), 0
        for index, masked in enumerate(views):
            start = _after_space(raw, _after_space(raw, end) + 1)
            views[index] = bytes(raw[start : (end := start + len(masked))])
    return views


def validate(raw: Buffer) -> None:
    try:
        _split(_ANY, raw)
    except InvalidJson:
        _split(_ANY, _without_surrogates(raw))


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
    return replaced_all(raw, {path: value})


def replaced_all(raw: bytes, values: Mapping[Path, bytes | None]) -> bytes:
    """`replaced` for many paths, which all speak of `raw` as it is now. Each container is split once."""
    if () in values:
        return values[()] or b"null"
    if not values:
        return raw
    by_step: dict[str | int, dict[Path, bytes | None]] = {}
    for path, value in values.items():
        by_step.setdefault(path[0], {})[path[1:]] = value
    is_array = isinstance(next(iter(by_step)), int)
    children: dict[Any, bytes] = dict(enumerate(elements(raw))) if is_array else members(raw)
    for step, inner in by_step.items():
        if () not in inner:
            children[step] = replaced_all(children[step], inner)
        elif (value := inner[()]) is None:
            children.pop(step, None)
        else:
            children[step] = value
    return array(children.values()) if is_array else obj(children)


def replaced_in_strings(raw: bytes, old: str, new: str) -> bytes:
    """In every string that spells `old` without escapes. The others keep their bytes."""
    spelt = old.encode()
    return _STRING.sub(lambda s: dumps(loads(s[0]).replace(old, new)) if spelt in s[0] else s[0], raw)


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


def _split(decoder: msgspec.json.Decoder[Any], raw: Buffer | bytearray) -> Any:
    try:
        return decoder.decode(raw)
    except msgspec.ValidationError as error:
        raise WrongShape(str(error)) from None
    except ValueError as error:
        raise InvalidJson(str(error)) from None


def _children(raw: Buffer, deepest: int | None) -> Iterator[tuple[int, int]]:
    try:
        yield from jsonscan.children(raw, deepest)
    except ValueError as error:
        raise InvalidJson(str(error)) from None


def _after_space(raw: Buffer, at: int) -> int:
    while found := _SPACE.match(raw, at, at + _SLICE):
        at = found.end()
    return at


def _without_trailing_space(view: memoryview) -> memoryview:
    while spaces := len(tail := bytes(view[-256:])) - len(tail.rstrip(b" \t\r\n")):
        view = view[:-spaces]
    return view


def _without_surrogates(raw: Buffer) -> bytearray:
    masked = bytearray()
    for start in range(0, len(raw), _SLICE):
        masked += bytes(raw[start : start + _SLICE]).translate(_NO_SURROGATES)
    return masked
