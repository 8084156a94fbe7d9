"""Token counts of one call, by how each token is billed."""

from typing import Literal

from msgspec import Struct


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
