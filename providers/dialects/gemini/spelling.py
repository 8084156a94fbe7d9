"""Google's JSON, in which a name may be in camelCase or snake_case, and one item may stand for a list."""

import re
from collections.abc import Mapping
from functools import cache
from typing import Any

from providers.util import rawjson
from providers.util.rawjson import Path

_CAPITAL, _UNDERSCORED = re.compile(r"[A-Z]"), re.compile(r"_([a-z])")


@cache
def snake_case(name: str) -> str:
    """For our own names only, since it remembers them."""
    return _CAPITAL.sub(lambda found: f"_{found[0].lower()}", name)


def camel_case(name: str) -> str:
    return _UNDERSCORED.sub(lambda found: found[1].upper(), name) if "_" in name else name


def key_in(holder: Mapping[str, object], name: str) -> str:
    """A camelCase name as `holder` spells it."""
    return snake_case(name) if name not in holder and snake_case(name) in holder else name


def member(holder: object, name: str) -> Any:
    return holder.get(name, holder.get(snake_case(name))) if isinstance(holder, dict) else None


def normalised(value: Any, levels: int) -> Any:
    """In camelCase and without nulls, down to where the names are the user's own."""
    if not (levels and isinstance(value, dict)):
        return value
    return {camel_case(key): normalised(each, levels - 1) for key, each in value.items() if each is not None}


def repeated(value: object, path: Path) -> list[tuple[dict[str, Any], Path]]:
    """The objects in a repeated field, each with its path."""
    if isinstance(value, dict):
        return [(value, path)]
    if not (value is None or (isinstance(value, list) and all(isinstance(item, dict) for item in value))):
        raise rawjson.WrongShape("Expected `array` of `object`")
    return [(item, (*path, index)) for index, item in enumerate(value or ())]


def repeated_raw(raw: bytes) -> list[bytes]:
    items = [] if raw == b"null" else [raw] if raw[:1] == b"{" else rawjson.elements(raw)
    if any(item[:1] != b"{" for item in items):
        raise rawjson.WrongShape("Expected `array` of `object`")
    return items
