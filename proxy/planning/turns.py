"""Earlier requests, stored along the histories that they carried."""

from collections.abc import Iterator
from itertools import islice

from blake3 import blake3

from planners.recognition import CONTINUED, SIBLINGS, Siblings
from planners.situation import Situation
from planners.turn import TURN_VERSION, Turn
from providers.hashing import DIGEST_BYTES, digest
from providers.prompt import Run
from proxy.planning import keys
from proxy.planning.mirror import Fields, Mirror, unpacker
from proxy.store.base import Change

_NEAR = 3
_DEEPEST = 512  # earlier requests looked for, newest first
_SESSION_FIELD = "turn"

unpack_turn = unpacker(Turn, TURN_VERSION)


class Turns:
    def __init__(self, mirror: Mirror, ttl: float) -> None:
        self._mirror, self._ttl = mirror, ttl

    def places(self, tenant: str, messages: Run, identity: bytes) -> dict[int, str]:
        """The keys to read, by length: back to a request that this process has seen, longest first."""
        places = {len(messages): keys.turns(tenant, messages.digest())}
        for length, history in _earlier_ends(messages):
            places[length] = key = keys.turns(tenant, history)
            if any(turn.identity == identity for turn in siblings(self._mirror.local(key)).values()):
                break
        return places

    def stored(self, situation: Situation, turn: Turn) -> list[Change]:
        tenant, messages, put = situation.tenant, situation.prompt.messages, self._mirror.put
        packed, field, lineage = self._mirror.pack(turn), field_of(turn), situation.lineage
        changes: list[Change] = [
            put(keys.turns(tenant, messages.digest()), field, packed, self._ttl, SIBLINGS)
        ]
        if turn.received.settled:
            key = keys.turns(tenant, turn.received.settled_digest)
            origin = lineage.origin if lineage.origin_at == turn.received.settled else field
            changes.append(put(key, origin + CONTINUED, packed, self._ttl, SIBLINGS))
        if lineage.origin and situation.rewrote_history:
            key = keys.turns(tenant, messages.digest(lineage.origin_at))
            changes.append(put(key, lineage.origin + CONTINUED, packed, self._ttl, SIBLINGS))
        if situation.hints.named:
            key = session_key(tenant, turn.identity, turn.template, turn.toolset)
            changes.append(put(key, _SESSION_FIELD, packed, self._ttl))
        put(
            keys.latest(tenant, turn.conversation), _SESSION_FIELD, packed, self._ttl
        )  # for this process alone
        return changes

    def latest(self, tenant: str, conversation: str) -> Turn | None:
        return last_of_session(self._mirror.local(keys.latest(tenant, conversation)))

    def times_answered(self, situation: Situation, turn: Turn) -> int:
        """Read again after the reply, since a twin may have been answered meanwhile."""
        key = keys.turns(situation.tenant, situation.prompt.messages.digest())
        twins = (unpack_turn(self._mirror.local(key).get(field_of(turn))), situation.lineage.parent)
        count = turn.received.count
        return max(
            (t.asked for t in twins if t and (t.variant, t.received.count) == (turn.variant, count)),
            default=0,
        )


def field_of(turn: Turn) -> str:
    return turn.variant.hex()


def siblings(fields: Fields) -> Siblings:
    return {field: turn for field, packed in fields.items() if (turn := unpack_turn(packed))}


def session_key(tenant: str, identity: bytes, template: bytes, toolset: bytes) -> str:
    """Sub-agents and title calls share their agent's id, but not its instructions and tools."""
    return keys.session(tenant, digest(identity, template, toolset))


def last_of_session(fields: Fields) -> Turn | None:
    return unpack_turn(fields.get(_SESSION_FIELD))


def _earlier_ends(messages: Run) -> Iterator[tuple[int, bytes]]:
    """Past the nearest few, one pass over the history names them all."""
    starts = messages.exchanges()
    for length in islice(starts, _NEAR):
        yield length, messages.digest(length)
    hasher, trace, done, ends = blake3(), memoryview(messages.trace), 0, []
    for length in reversed(list(islice(starts, _DEEPEST))):
        hasher.update(trace[done * DIGEST_BYTES : length * DIGEST_BYTES])
        ends.append((length, hasher.digest(DIGEST_BYTES)))
        done = length
    yield from reversed(ends)
