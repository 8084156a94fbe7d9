"""Reading JSON that a provider wrote, where any field may be missing or of another type."""

import json
from itertools import islice
from typing import Any

import msgspec

from providers.util import rawjson
from providers.util.jsonscan import ALWAYS_PARSABLE_BYTES, Buffer, is_parsable

Object = dict[str, Any]

_decode = msgspec.json.Decoder().decode
_LARGEST_COUNT = 10**12
_MOST_MEMBERS = 100
_SMALL_BYTES = 4096


def load(data: bytes) -> Any:
    """None when it is not JSON. Of what is too complex to parse, only the small outer members are read."""
    try:
        if len(data) > ALWAYS_PARSABLE_BYTES and not is_parsable(data):
            return _load_outer_members(data, 2)
        try:
            return _decode(data)
        except (msgspec.DecodeError, UnicodeDecodeError):  # msgspec refuses lone surrogates
            return json.loads(data.decode("utf-8-sig", "replace"))
    except (ValueError, RecursionError):
        return None


def _load_outer_members(data: Buffer, levels: int) -> Object:
    """Usage lies one level down in a reply, and two in the last event of a stream."""
    pruned: Object = {}
    for name, value in islice(rawjson.scan_members(data), _MOST_MEMBERS):
        key = as_text(load(bytes(name[:_SMALL_BYTES])))
        if len(value) <= _SMALL_BYTES:
            pruned[key] = load(bytes(value))
        elif value[0] == ord("["):
            pruned[key] = [None]  # not empty, but with nothing to read
        elif value[0] == ord("{") and levels > 1:
            pruned[key] = _load_outer_members(value, levels - 1)
    return pruned


def as_object(value: object) -> Object:
    return value if isinstance(value, dict) else {}


def as_objects(value: object) -> list[Object]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def as_text(value: object) -> str:
    return value if isinstance(value, str) else ""


def as_count(value: object) -> int | None:
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    return int(value) if 0 <= value <= _LARGEST_COUNT else None
