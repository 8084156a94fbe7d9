"""Where a rendered prompt stands in its conversation."""

from msgspec import Struct

from planners.edits import Edits
from planners.payoff import Loss, Place


class Bearings(Struct, frozen=True, kw_only=True):
    edits: Edits
    epoch: bytes
    scale: float
    shared: int  # how many of its messages the previous request sent too
    rewrites: bool  # this client replaces the end of its history
    long_ttl: bool
    loss: Loss
    horizon: Place | None  # from here on, what is written is unlikely to be read
