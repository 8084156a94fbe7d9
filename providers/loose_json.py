"""Reading JSON that a provider wrote, where any field may be missing or of another type."""

import json
from typing import Any

import msgspec

Object = dict[str, Any]

_decode = msgspec.json.Decoder().decode
_LARGEST_COUNT = 10**12


def load(data: bytes) -> Any:
    """None when it is not JSON."""
    try:
        try:
            return _decode(data)
        except (msgspec.DecodeError, UnicodeDecodeError):  # msgspec refuses lone surrogates
            return json.loads(data.decode("utf-8-sig", "replace"))
    except (ValueError, RecursionError):
        return None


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
