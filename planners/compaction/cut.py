"""The result of compaction: everything by which the sent history falls short of the client's."""

from typing import Literal

from msgspec import Struct


class Stub(Struct, frozen=True, array_like=True):
    """Text that stands in for one part of one message."""

    index: int
    part: int
    text: str


class Cut(Struct, frozen=True):
    """It replaces any earlier cut. Indexes are into the client's history, without its instructions."""

    start: int
    end: int  # messages from `start` up to here give way to `digest`; equal when there are only stubs
    digest: str
    stubs: tuple[Stub, ...]
    checkpoint: str
    retained: tuple[int, ...] = ()  # messages of that range that later ones need. They go before the digest


class Veto(Struct, frozen=True):
    reason: Literal["too_short", "small_gain", "not_cheaper"]
