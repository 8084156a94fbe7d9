"""Prices and windows from the data bundled with genai-prices. Its updater is never started."""

from __future__ import annotations

from datetime import date
from functools import cache
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from providers.profiles.profile import Profile, Rates

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice, Provider

# A self-hosted or unknown server is absent: a model's name says nothing of its price or window there.
_SELLERS = {
    "openai": "openai",
    "anthropic": "anthropic",
    "azure": "azure",
    "openrouter": "openrouter",
    "bedrock": "aws",
    "mantle": "aws",
    "vertex": "google",
    "gemini": "google",
    "deepseek": "deepseek",
    "groq": "groq",
    "mistral": "mistral",
    "xai": "x-ai",
}
_PRICE_KEYS = ("input_mtok", "cache_read_mtok", "cache_write_mtok", "cache_write_1h_mtok", "output_mtok")


class Listing(Struct, frozen=True):
    """What the price list says of one model."""

    window: int | None  # the whole window, output included
    rates: tuple[Rates, ...]


def warm_up() -> None:
    """Load the list, which is slow enough to be worth a background thread at start-up."""
    _sellers()


def is_listed(kind: str) -> bool:
    return kind in _SELLERS


def find_listing(kind: str, model: str, profile: Profile, today: date) -> Listing | None:
    """The profile's multiples price the cache reads and writes that the list leaves out."""
    if kind not in _SELLERS:
        return None
    sellers = _sellers()
    name = model.rpartition("/")[2] if _SELLERS[kind] in ("google", "aws") else model  # models/…, or an ARN
    found = sellers[_SELLERS[kind]].find_model(name, all_providers=list(sellers.values()))
    if found is None:
        return None
    return Listing(found.context_window, _tiers(_price_on(found, today), profile))


@cache
def _sellers() -> dict[str, Provider]:
    from genai_prices.data_snapshot import get_snapshot

    return {seller.id: seller for seller in get_snapshot().providers}


def _price_on(model: ModelInfo, today: date) -> ModelPrice:
    """Where the price depends on the hour, the last one listed is that of the peak."""
    if not isinstance(model.prices, list):
        return model.prices
    begun = (
        entry for entry in reversed(model.prices) if getattr(entry.constraint, "start_date", today) <= today
    )
    return next(begun, model.prices[0]).prices


def _tiers(price: ModelPrice, profile: Profile) -> tuple[Rates, ...]:
    listed = [getattr(price, key, None) for key in _PRICE_KEYS]
    if listed[0] is None:
        return ()
    starts = {0} | {tier.start for rate in listed for tier in getattr(rate, "tiers", ())}
    return tuple(_rates(listed, above, profile) for above in sorted(starts))


def _rates(listed: list[Any], above: int, profile: Profile) -> Rates:
    plain, read, write, write_long, output = (_dollars(rate, above) for rate in listed)
    plain = plain or 0.0
    write = write or plain * (profile.lifetime.write if profile.lifetime else 1.0)
    write_long = write_long or (plain * profile.long_lifetime.write if profile.long_lifetime else write)
    read = plain * profile.read if read is None else read
    return Rates(plain, read, write, write_long, output or 0.0, above)


def _dollars(rate: Any, above: int) -> float | None:
    if rate is None:
        return None
    reached = [tier.price for tier in getattr(rate, "tiers", ()) if tier.start <= above]
    return float(reached[-1] if reached else getattr(rate, "base", rate))
