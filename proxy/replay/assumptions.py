"""What a replay takes for granted where the recording is silent, or where the user says otherwise."""

import time
from dataclasses import dataclass

from msgspec.structs import replace

from providers.profiles.catalog import Catalog
from providers.profiles.profile import Lifetime, Profile
from proxy.settings import Settings

_FOREVER = 100 * 365 * 86_400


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

    def profile(self, kind: str, model: str, dialect: str) -> Profile:
        profile = super().profile(kind, model, dialect)
        if not self._assumed.price_tiers:
            profile = replace(profile, rates=profile.rates[:1])
        if not self._assumed.expiry:
            short, long = _endless(profile.lifetime), _endless(profile.long_lifetime)
            profile = replace(profile, lifetime=short, long_lifetime=long)
        return profile


def _endless(lifetime: Lifetime | None) -> Lifetime | None:
    return lifetime and replace(lifetime, seconds=lifetime.seconds + _FOREVER)
