"""What a replay takes for granted where the recording is silent, or where the user says otherwise."""

import re
import time
from collections.abc import Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from providers.profiles.catalog import Catalog
from providers.profiles.prices import rates_for
from providers.profiles.profile import Lifetime, Profile
from proxy.settings import Settings

_FOREVER = 100 * 365 * 86_400
_VERSIONED = re.compile(r"(\D+-)(\d)(?:[-.](\d))?(?!\d)(.*?)(?:-\d{8}|-\d{4}-\d\d-\d\d)?")


@dataclass(frozen=True, slots=True)
class Assumptions:
    model: str | None = None
    dialect: str | None = None
    kind: str | None = None
    markers: bool = True  # the client of a recorded conversation places its own cache markers
    gap: float = 10.0  # seconds between calls that have no time
    bytes_per_token: float = 4.0
    expiry: bool = True
    price_tiers: bool = True
    output: bool = True  # it is billed


class AssumedCatalog(Catalog):
    """The planners and the simulated provider read the same one, so neither knows more than the other."""

    def __init__(self, settings: Settings, assumed: Assumptions) -> None:
        super().__init__(settings.profiles, time.time)
        self._assumed = assumed

    def _build(self, kind: str, model: str, dialect: str, serves: str) -> Profile:
        profile = self._listed(kind, model, dialect, serves)
        if not self._assumed.price_tiers:
            profile = replace(profile, rates=profile.rates[:1])
        if not self._assumed.expiry:
            short, long = _endless(profile.lifetime), _endless(profile.long_lifetime)
            profile = replace(profile, lifetime=short, long_lifetime=long)
        return profile

    def _listed(self, kind: str, model: str, dialect: str, serves: str) -> Profile:
        return super()._build(kind, model, dialect, serves)


class PricedCatalog(AssumedCatalog):
    """Every model has a price: its own, that of its latest listed version, or $1 a million input tokens."""

    def __init__(self, settings: Settings, assumed: Assumptions) -> None:
        super().__init__(settings, assumed)
        self.priced_as: dict[str, str] = {}  # by each model without its own; empty for $1

    def _listed(self, kind: str, model: str, dialect: str, serves: str) -> Profile:
        profile = super()._listed(kind, model, dialect, serves)
        if profile.rates:
            return profile
        for name in _earlier_versions(model):
            if rates := super()._listed(kind, name, dialect, "").rates:
                self.priced_as[model] = name
                return replace(profile, rates=rates)
        self.priced_as[model] = ""
        return replace(profile, rates=(rates_for(profile, 0),))


def _earlier_versions(model: str) -> Iterator[str]:
    if found := _VERSIONED.fullmatch(model):
        family, major, minor, rest = found.groups()
        point = "-" if "claude" in family else "."
        for version in range(int(major + (minor or "0")) - 1, 9, -1):
            yield f"{family}{version // 10}{f'{point}{version % 10}' if version % 10 else ''}{rest}"


def _endless(lifetime: Lifetime | None) -> Lifetime | None:
    return lifetime and replace(lifetime, seconds=lifetime.seconds + _FOREVER)
