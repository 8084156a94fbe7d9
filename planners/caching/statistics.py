"""What traffic has shown about all the conversations under one set of instructions."""

from msgspec import Struct

_LEAST_EVIDENCE = 5
_MEMORY = 64  # older conversations count for half each time this many have opened
# Writing a tail costs 0.25 of its price and saves 0.9 if it is read, so it pays from about one in four.
_WORTH_WRITING = 0.25
RARE_AFTER = 3


class Tally(Struct, frozen=True, array_like=True):
    """How many conversations opened, and how many of them had a second request."""

    opened: float = 0
    continued: float = 0

    def with_opening(self) -> "Tally":
        weight = 0.5 if self.opened >= _MEMORY else 1
        return Tally(self.opened * weight + 1, self.continued * weight)

    def with_continuation(self) -> "Tally":
        return Tally(self.opened, min(self.opened, self.continued + 1))

    @property
    def is_evidence(self) -> bool:
        return self.opened >= _LEAST_EVIDENCE

    @property
    def one_shot(self) -> bool:
        return self.is_evidence and self.continued < self.opened * _WORTH_WRITING


class TrafficStats(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Stored for each tenant and template."""

    version: int
    values: bytes  # as first seen
    varying: frozenset[bytes] = frozenset()
    drifting: frozenset[bytes] = frozenset()  # slots seen to change within a conversation
    tally: Tally = Tally()
    chained: bool = False  # some callers leave their history with the provider
    used: dict[bytes, float] = {}  # when each fixed prefix, as received or as sent, last reached a model
    lone_calls: int = 0  # in a row, up to `RARE_AFTER`: those that came when the cache had forgotten the last

    @property
    def is_rare(self) -> bool:
        return self.lone_calls >= RARE_AFTER


TRAFFIC_VERSION = 1
