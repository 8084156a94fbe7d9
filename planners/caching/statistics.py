"""What traffic has shown about all the conversations under one set of instructions."""

from typing import NamedTuple

from msgspec import Struct

from planners.caching.gaps import GapStats
from providers.profiles.prices import rates_for
from providers.profiles.profile import Profile

TRAFFIC_VERSION = 1
RARE_AFTER = 3
_LEAST_EVIDENCE = 4
_MEMORY = 64  # older writes count for half each time this many have been counted
_USUAL_BREAK_EVEN = 0.25


class Tally(Struct, frozen=True, array_like=True):
    """How many prefixes of one kind could have been written, and how many of them a request came back for."""

    offered: float = 0
    reused: float = 0

    def with_offer(self) -> "Tally":
        weight = 0.5 if self.offered >= _MEMORY else 1
        return Tally(self.offered * weight + 1, self.reused * weight)

    def with_reuse(self) -> "Tally":
        return Tally(self.offered, min(self.offered, self.reused + 1))

    @property
    def is_evidence(self) -> bool:
        return self.offered >= _LEAST_EVIDENCE

    def pays(self, profile: Profile, *, default: bool) -> bool:
        """Whether reads repay such writes, or where writing is free, are common."""
        if not self.is_evidence:
            return default
        rates = rates_for(profile, 0)
        surcharge, saving = rates.cache_write - rates.input, rates.cache_write - rates.cache_read
        return self.reused >= self.offered * (surcharge / saving if surcharge > 0 else _USUAL_BREAK_EVEN)


class Reuse(Struct, frozen=True):
    """How often the next request extended a whole prompt, by the state of its conversation."""

    opening: Tally = Tally()
    after_misses: tuple[Tally, ...] = (Tally(),) * 3  # one, two, or more misses in a row

    def tally(self, misses: int | None) -> Tally:
        """None stands for a conversation's first request."""
        return self.opening if misses is None else self.after_misses[min(misses, len(self.after_misses)) - 1]

    def with_tally(self, misses: int | None, tally: Tally) -> "Reuse":
        if misses is None:
            return Reuse(tally, self.after_misses)
        index = min(misses, len(self.after_misses)) - 1
        return Reuse(self.opening, (*self.after_misses[:index], tally, *self.after_misses[index + 1 :]))


class InputShape(NamedTuple):
    """Where an input stops repeating an earlier one, such as between a document and a question."""

    last_line: int
    paragraphs_after: int


class TrafficStats(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Stored for each tenant and template."""

    version: int
    values: bytes  # as first seen
    varying: frozenset[bytes] = frozenset()
    drifting: frozenset[bytes] = frozenset()  # slots seen to change within a conversation
    tally: Tally = Tally()
    after_misses: tuple[Tally, ...] = Reuse().after_misses
    gaps: GapStats = GapStats()
    input_shape: InputShape | None = None
    inputs: Tally = Tally()  # new inputs, and those whose opening came again
    chained: bool = False  # some callers leave their history with the provider
    used: dict[bytes, float] = {}  # when each fixed prefix, as received or as sent, last reached a model
    lone_calls: int = 0  # in a row, up to `RARE_AFTER`: those that came when the cache had forgotten the last

    @property
    def reuse(self) -> Reuse:
        return Reuse(self.tally, self.after_misses)

    @property
    def is_rare(self) -> bool:
        return self.lone_calls >= RARE_AFTER
