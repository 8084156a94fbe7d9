"""Token counts of one call, by how each token is billed."""

from collections.abc import Iterable
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import astuple


class Usage(Struct, frozen=True, gc=False, omit_defaults=True):
    plain: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cache_write_long: int = 0  # the share of `cache_write` kept for the longer lifetime
    output: int = 0
    reasoning: int = 0  # the share of `output` spent on reasoning
    source: Literal["provider", "estimated", "mixed", "pending"] = "provider"

    @property
    def input(self) -> int:
        return self.plain + self.cache_read + self.cache_write


class Pass(Struct, frozen=True):
    """One run of a model within a call. Each is billed by itself."""

    usage: Usage
    model: str = ""  # empty for the one that was asked for
    tiers: tuple[str, ...] = ()  # the service tier, speed and region, as the provider names them
    kind: Literal["reply", "compaction", "advice"] = "reply"
    free: bool = False


def sum_usage(passes: Iterable[Pass]) -> Usage:
    counts = (astuple(each.usage)[:-1] for each in passes)
    sums: list[Any] = [sum(column) for column in zip(*counts, strict=True)]
    return Usage(*sums)
