"""Spread conversations that would share one busy routing key over several."""

from msgspec.structs import replace

from planners.edits import Edits
from planners.situation import Situation
from providers.hashing import digest


def plan(situation: Situation, edits: Edits) -> Edits:
    if situation.shards == 1 or situation.lineage.parent:
        return edits
    return replace(edits, shard=int.from_bytes(digest(situation.conversation)) % situation.shards)
