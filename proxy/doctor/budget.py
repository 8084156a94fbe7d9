"""What a run may spend. A call is made only if the most that it could cost is still there."""

import math

from providers.profiles.prices import rates_for
from providers.profiles.profile import Profile
from proxy.journal.wording import dollars
from proxy.verify.answers import Cost
from proxy.verify.trials import SpendingLimit


class NotAffordable(Exception):
    """Its message says why, and what would allow the call."""


class Budget:
    """Shared by all the models of a run."""

    def __init__(self, limit: SpendingLimit) -> None:
        self.limit, self.spent, self.calls = limit, Cost(), 0

    def require(self, most: Cost) -> None:
        needed = self.spent + most
        if needed.dollars > (self.limit.dollars or math.inf):
            raise NotAffordable(f"it could cost {dollars(most.dollars)}, which would pass --budget")
        if not self.limit.covers(needed):
            raise NotAffordable(f"it could take {most.tokens:,} tokens, which would pass --budget-tokens")

    def spend(self, cost: Cost) -> None:
        self.spent += cost
        self.calls += 1


def dearest(profile: Profile, input_tokens: int, output_tokens: int, *, is_long_write: bool) -> float:
    """Dollars, if nothing is read from the cache and all is written to it. 0 without a price."""
    if not profile.rates:
        return 0
    rates = rates_for(profile, input_tokens)
    input_rate = max(rates.input, rates.cache_write, rates.cache_write_long * is_long_write)
    return (input_tokens * input_rate + output_tokens * rates.output) / 1e6
