"""From a kind of upstream, a model and a dialect to a profile."""

import tomllib
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from functools import lru_cache
from importlib.resources import files
from typing import Any, Literal
from urllib.parse import urlsplit

from msgspec.structs import replace

from providers.profiles.price_list import find_listing, is_listed
from providers.profiles.prices import Charge, charge_for
from providers.profiles.profile import Profile
from providers.profiles.rules import Rule, read_rule
from providers.replies.reply import Reply
from providers.replies.usage import Usage

# Model names come from clients, so both their length and their number are bounded.
_LONGEST_NAME = 256
_REMEMBERED_PROFILES = 1024
_DESCRIBING = {"cache", "rates"}  # an operator who sets one of these knows the model


def _data(name: str) -> dict[str, Any]:
    return tomllib.loads(files("providers").joinpath("data", f"{name}.toml").read_text("utf-8"))


_HOSTS: dict[str, list[str]] = _data("hosts")
KINDS: tuple[str, ...] = tuple(_HOSTS)
_BUILT_IN = [
    read_rule(table, KINDS) for name in ("upstreams", "gpt", "claude") for table in _data(name)["profiles"]
]


def kind_of(url: str) -> str:
    host = (urlsplit(url).hostname or "").rstrip(".")
    matching = (kind for kind, globs in _HOSTS.items() if any(fnmatchcase(host, glob) for glob in globs))
    return next(matching, "generic")


class Catalog:
    """The built-in rules, then the operator's. A later rule wins, field by field."""

    def __init__(self, overrides: Sequence[Mapping[str, Any]], clock: Callable[[], float]) -> None:
        self._overrides = [_read_override(number, table) for number, table in enumerate(overrides, 1)]
        self._clock = clock
        self._remembered = lru_cache(_REMEMBERED_PROFILES)(self._build)

    def profile(self, kind: str, model: str, dialect: str, serves: str = "") -> Profile:
        """`serves` is the model that has been seen to answer under the name `model`."""
        return self._remembered(kind, model[:_LONGEST_NAME], dialect, serves)

    def charge(
        self, kind: str, model: str, dialect: str, reply: Reply, usage: Usage, asked: Profile | None = None
    ) -> Charge:
        """`asked` is the profile that the call was planned for, if more was known than the name."""
        asked = asked or self.profile(kind, model, dialect)
        return charge_for(
            reply, usage, asked, lambda name: asked if name == model else self.profile(kind, name, dialect)
        )

    def _build(self, kind: str, model: str, dialect: str, serves: str) -> Profile:
        model = model.lower()
        own = [rule for rule in self._overrides if rule.covers(kind, model, dialect)]
        base = next((rule.like for rule in reversed(own) if rule.like), serves.lower() or model)
        rules = [rule for rule in (*_BUILT_IN, *self._overrides) if rule.covers(kind, base, dialect)] + own
        fields = {key: value for rule in rules for key, value in rule.fields.items()}
        is_described = any(rule.like or "rates" in rule.fields for rule in own)
        fields["learns_model"] = not is_described and fields.get("learns_model", False)
        profile = Profile(**fields)
        today = datetime.fromtimestamp(self._clock(), UTC).date()
        # A listed model without a price for reads has no discount, unless a rule knows of one.
        listing = find_listing(kind, base, replace(profile, read=fields.get("read", 1.0)), today)
        if listing is None:
            return replace(profile, unknown=fields.get("unknown", _find_unknown(kind, rules, own)))
        return replace(
            profile,
            window=fields.get("window", profile.usable(listing.window)),
            rates=fields.get("rates", listing.rates),
        )


def _find_unknown(kind: str, rules: Sequence[Rule], own: Sequence[Rule]) -> Literal["", "upstream", "model"]:
    """For a model that the price list lacks. A self-hosted server treats all models alike."""
    if any(rule.like or _DESCRIBING & rule.fields.keys() for rule in own):
        return ""
    if kind == "generic":
        return "upstream"
    return "model" if is_listed(kind) and not any(rule.models for rule in rules) else ""


def _read_override(number: int, table: Mapping[str, Any]) -> Rule:
    try:
        return read_rule(table, KINDS)
    except ValueError as error:
        raise ValueError(f"profiles, entry {number}: {error}") from None
