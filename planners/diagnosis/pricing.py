"""What a call's input would have cost, had it used the cache otherwise. Tokens are the provider's."""

from typing import NamedTuple

from providers.profiles.prices import Charge, rates_for
from providers.profiles.profile import Profile


class CacheUse(NamedTuple):
    """The input that is read, and that is written after it. The rest is plain."""

    read: float = 0
    written: float = 0
    resent: float = 0  # read too, and no part of the client's own prompt

    def reading(self, tokens: float) -> "CacheUse":
        """With at least that much read, and the write ending where it did."""
        return CacheUse(tokens, max(0, self.read + self.written - tokens)) if tokens > self.read else self


class Prices:
    """For one call."""

    def __init__(self, profile: Profile, charge: Charge) -> None:
        self.profile, self._charge = profile, charge
        self.usage = usage = charge.prompt_usage
        self.rates = rates = rates_for(profile, usage.input)
        self._write = rates.cache_write_long if usage.cache_write_long else rates.cache_write

    def reported_use(self, expected: float) -> CacheUse:
        """Where a server does not report its hits, the `expected` one is taken to have come."""
        profile, usage = self.profile, self.usage
        is_told = usage.source == "provider" and (profile.reports_cache or profile.cache != "automatic")
        read = usage.cache_read if is_told else usage.cache_read or self.readable(expected)
        return CacheUse(read, usage.cache_write)

    def readable(self, tokens: float) -> int:
        """How much of a prefix this long the provider would read."""
        floored = (
            round(min(tokens, self.usage.input)) // self.profile.block_tokens * self.profile.block_tokens
        )
        return floored if floored >= self.profile.min_tokens else 0

    def saving(self, before: CacheUse, after: CacheUse) -> float:
        """In plain input tokens, so that it needs no price."""
        return (self._discount(after) - self._discount(before)) / (self.rates.input or 1)

    def dollars(self, plain_tokens: float) -> float | None:
        return (
            None
            if self._charge.dollars is None
            else plain_tokens * self.rates.input * self._charge.factor / 1e6
        )

    def _discount(self, use: CacheUse) -> float:
        plain, read = self.rates.input, self.rates.cache_read
        return use.read * (plain - read) - use.written * (self._write - plain) - use.resent * read
