"""Spread conversations that would share one busy routing key over several."""

from msgspec.structs import replace

from planners.context import PlanContext
from planners.edits.model import Edits
from providers.util.hashing import digest

_REQUESTS_A_KEY = 15  # a minute; past this, a provider spills a key's traffic to other machines
_MOST_SHARDS = 256


def shards_for(requests_a_minute: int) -> int:
    return min(1 << ((requests_a_minute - 1) // _REQUESTS_A_KEY).bit_length(), _MOST_SHARDS)


def plan(context: PlanContext, edits: Edits) -> Edits:
    if context.shards == 1 or context.match.parent:
        return edits
    return replace(edits, shard=int.from_bytes(digest(context.conversation)) % context.shards)
