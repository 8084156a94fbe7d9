"""Requests and tokens a minute, counted in the store so that replicas share them.

The window slides: this minute's count, plus the share of the last minute's that is still inside it.
"""

import asyncio
import random
from collections.abc import Callable, Sequence
from typing import NamedTuple

from proxy.store.base import Add, Store, StoreError
from proxy.upstream.refusal import Busy

_BACKGROUND_SHARE = 0.8  # our own calls leave the rest of each allowance to users
_TTL = 180


class Allowance(NamedTuple):
    setting: str
    key: str
    limit: int
    amount: int


class Throttle:
    def __init__(self, store: Store, patience: float, clock: Callable[[], float]) -> None:
        self._store, self._patience, self._clock = store, patience, clock

    async def take(self, allowances: Sequence[Allowance], *, background: bool) -> float:
        """The seconds waited, or `Busy`. Without the store nothing is throttled."""
        waited = 0.0
        while True:
            try:
                wait, setting = await self._try(allowances, _BACKGROUND_SHARE if background else 1.0)
            except StoreError:
                return waited
            if not wait:
                return waited
            if waited + wait > self._patience:
                raise Busy(429, f"prefixd's `{setting}` limit is reached.", setting, wait)
            wait += random.uniform(0, 0.05)
            await asyncio.sleep(wait)
            waited += wait

    async def _try(self, allowances: Sequence[Allowance], share: float) -> tuple[float, str]:
        minute, second = divmod(self._clock(), 60)
        # A call larger than a whole allowance could never go, so it takes all of it instead.
        charges = [Add(f"{a.key}:{minute:.0f}", a.setting, min(a.amount, a.limit), _TTL) for a in allowances]
        earlier = [Add(f"{a.key}:{minute - 1:.0f}", a.setting, 0, _TTL) for a in allowances]
        totals = [int(total or 0) for total in await self._store.write(charges + earlier)]
        waits = [
            (_wait(max(a.limit * share - charge.amount, 0), total - charge.amount, last, second), a.setting)
            for a, charge, total, last in zip(
                allowances, charges, totals, totals[len(charges) :], strict=False
            )
        ]
        if (longest := max(waits))[0]:
            await self._store.write([Add(c.key, c.field, -c.amount, _TTL) for c in charges])
        return longest


def _wait(room: float, current: int, last: int, second: float) -> float:
    """Seconds until what others have used falls to `room`."""
    if current > room:
        return 60 - second + 60 * (1 - room / current)
    if last <= 0:
        return 0.0
    return max(0.0, 60 * (1 - (room - current) / last) - second)
