"""The operator's choices that planners follow."""

from msgspec import Struct


class Policy(Struct, frozen=True, kw_only=True):
    max_bytes: int
    max_percent: float | None
    max_tokens: int | None
    window: int | None
    resume_tokens: int
    long_ttl: bool
    checkpoint_required: bool
