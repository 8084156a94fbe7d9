"""The rules that profiles are built from: which calls each one covers, and what it sets."""

import math
import re
from collections.abc import Collection, Mapping
from fnmatch import fnmatchcase
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from providers.profiles.profile import Profile

DIALECTS = ("chat", "responses", "messages", "converse", "gemini")

# 5.6 in gpt-5.6-sol and 4.5 in claude-opus-4-5, but no minor version in claude-opus-4-20250514.
_VERSION = re.compile(r"(\d+)(?:[.-](\d\d?)(?![\da-z]))?", re.ASCII)
_BEDROCK_PREFIX = re.compile(r"^(?:[a-z-]+\.)?openai\.")
_SIBLING_KINDS = {"vertex": "gemini", "mantle": "bedrock"}  # a rule for the second covers the first too
_HIGHEST_MAJOR = 29  # Azure writes GPT-3.5 as gpt-35
_LIFETIMES = ("lifetime", "long_lifetime")
_AT_LEAST_ONE = ("window", "block_tokens", "seconds")


class _Heading(Struct):
    """The keys of a rule that are not a profile's fields."""

    kind: str | list[str] = []
    model: str | list[str] = []
    dialect: str | list[str] = []
    since: Annotated[str, Meta(pattern=r"^[0-9]{1,2}(\.[0-9]{1,2})?$")] | None = None
    like: Annotated[str, Meta(min_length=1)] | None = None


class Rule(Struct, frozen=True):
    """One `[[profiles]]` table: the calls that it covers, and the fields that it sets."""

    kinds: tuple[str, ...]
    models: tuple[str, ...]
    dialects: tuple[str, ...]
    since: tuple[int, int]
    like: str | None
    fields: dict[str, Any]

    def covers(self, kind: str, model: str, dialect: str) -> bool:
        """An empty list covers everything. A glob may leave out a `vendor/` or `us.openai.` prefix."""
        is_other_kind = self.kinds and kind not in self.kinds and _SIBLING_KINDS.get(kind) not in self.kinds
        if is_other_kind or (self.dialects and dialect not in self.dialects):
            return False
        name = _BEDROCK_PREFIX.sub("", model.rpartition("/")[2])
        named = any(fnmatchcase(model, glob) or fnmatchcase(name, glob) for glob in self.models)
        return (named or not self.models) and _version(name) >= self.since


def read_rule(table: Mapping[str, Any], kinds: Collection[str]) -> Rule:
    """Raises ValueError with the key that is wrong."""
    try:
        heading = msgspec.convert(table, _Heading)
        given = {key: value for key, value in table.items() if key not in _Heading.__struct_fields__}
        given |= {key: None for key in _LIFETIMES if given.get(key) is False}  # TOML has no null
        profile = msgspec.convert(given, Profile)
    except msgspec.ValidationError as error:
        raise ValueError(str(error).replace("$.", "")) from None
    _check_numbers("", given)
    fields = {key: getattr(profile, key) for key in given}
    if profile.rates:
        fields["rates"] = tuple(sorted(profile.rates, key=lambda rates: rates.above))
    return Rule(
        kinds=_choices("kind", heading.kind, kinds),
        models=_names(heading.model),
        dialects=_choices("dialect", heading.dialect, DIALECTS),
        since=_version(heading.since or ""),
        like=heading.like and heading.like.lower(),
        fields=fields,
    )


def _version(name: str) -> tuple[int, int]:
    found = _VERSION.search(name)
    if found is None or int(found[1]) > _HIGHEST_MAJOR:
        return 0, 0
    return int(found[1]), int(found[2] or 0)


def _names(value: str | list[str]) -> tuple[str, ...]:
    return tuple(name.lower() for name in ([value] if isinstance(value, str) else value))


def _choices(key: str, value: str | list[str], allowed: Collection[str]) -> tuple[str, ...]:
    names = _names(value)
    for name in names:
        if name not in allowed:
            raise ValueError(f"`{key}` is {name!r}; expected one of {', '.join(allowed)}")
    return names


def _check_numbers(key: str, value: object) -> None:
    if isinstance(value, Mapping):
        for inner_key, inner in value.items():
            _check_numbers(inner_key, inner)
    elif isinstance(value, list | tuple):
        for inner in value:
            _check_numbers(key, inner)
    elif isinstance(value, int | float):
        least = 1 if key in _AT_LEAST_ONE else 0
        if not least <= value < math.inf:
            raise ValueError(f"`{key}` is {value}; expected a finite number of at least {least}")
