"""Earlier requests, stored along the histories that they carried."""

from collections.abc import Iterator
from itertools import islice

from blake3 import blake3
from msgspec.structs import replace

from planners.context import PlanContext
from planners.conversation.matching import CONTINUED, SIBLINGS, Siblings
from planners.conversation.tails import own_tails, uses_tails
from planners.conversation.turn import TURN_VERSION, Turn
from planners.plan import Plan
from providers.prompt import Segments
from providers.util.hashing import DIGEST_BYTES, digest
from proxy.planning.state import keys
from proxy.planning.state.overlay import StoredFields, StoreOverlay, unpacker
from proxy.store.base import Change, Put

_NEAR = 3
_DEEPEST = 512  # earlier requests looked for, newest first
_LATEST = "turn"
_TAIL_TTL = 86400
_RENEWALS = 8  # how often in its lifetime a conversation's own key is written again

_unpack = unpacker(Turn, TURN_VERSION)


class TurnStore:
    """Stores each turn under the digest of its history, in a field named by its variant."""

    def __init__(self, overlay: StoreOverlay, ttl: float) -> None:
        self._overlay, self._ttl = overlay, ttl

    def keys_along(
        self, tenant: str, messages: Segments, identity: bytes
    ) -> tuple[dict[int, str], list[Turn]]:
        """The keys to read, by length, back to a place where this process has seen requests; and those."""
        places = {len(messages): keys.turns(tenant, messages.digest())}
        for length, history in _earlier_ends(messages):
            places[length] = key = keys.turns(tenant, history)
            if seen := [
                t for t in unpack_siblings(self._overlay.local(key)).values() if t.identity == identity
            ]:
                return places, seen
        return places, []

    async def publish(self, context: PlanContext, turn: Turn) -> None:
        """A turn leads later requests to its new edits, so it is stored before the client gets its reply."""
        turn = replace(turn, asked=self.times_answered(context, turn))
        await self._overlay.write_now(self._put(context, turn))

    def save(self, plan: Plan, turn: Turn) -> None:
        """Store an answered turn, without waiting."""
        context, previous = plan.context, plan.context.match.previous
        changes, period = self._put(context, turn), self._ttl / _RENEWALS
        same = previous and previous.conversation == turn.conversation
        if not (previous and same and previous.time // period == turn.time // period):
            key = keys.conversation(context.tenant, turn.conversation)
            changes.append(Put(key, keys.OWNER, turn.conversation.encode(), self._ttl + period))
        # Write at once if another replica needs this very turn to recognise the conversation.
        urgent = not previous or bool(plan.draft.edits.records and not turn.unique_from)
        self._overlay.write_later(changes, urgent=urgent)

    def save_again(self, key: str, turn: Turn) -> None:
        packed = self._overlay.pack(turn)
        self._overlay.write_later([self._overlay.put(key, turn.variant.hex(), packed, self._ttl, SIBLINGS)])

    async def has_successor(self, key: str, turn: Turn) -> bool:
        """Whether any replica has taken a later request of this turn's conversation."""
        turns, field = unpack_siblings((await self._overlay.read([key]))[0]), turn.variant.hex()
        return any(name in turns and turns[name].time > turn.time for name in (field, field + CONTINUED))

    def latest(self, tenant: str, conversation: str) -> Turn | None:
        """The conversation's newest request that this process has seen."""
        return unpack_latest(self._overlay.local(keys.latest(tenant, conversation)))

    def times_answered(self, context: PlanContext, turn: Turn) -> int:
        """Read again after the reply, since the same request may have been answered meanwhile."""
        key = keys.turns(context.tenant, context.prompt.messages.digest())
        twins = (_unpack(self._overlay.local(key).get(turn.variant.hex())), context.match.parent)
        same = (turn.variant, turn.received.count)
        return max((t.asked for t in twins if t and (t.variant, t.received.count) == same), default=0)

    def _put(self, context: PlanContext, turn: Turn) -> list[Change]:
        """Show a turn to this process, and return the changes that store it."""
        tenant, messages, match = context.tenant, context.prompt.messages, context.match
        overlay = self._overlay
        packed, field = overlay.pack(turn), turn.variant.hex()
        places = [(messages.digest(), field)]
        if settled := messages.newest_exchange:
            origin = match.origin if match.origin_at == settled else field
            places.append((messages.digest(settled), origin + CONTINUED))
        if match.origin and context.rewrote_history:
            places.append((messages.digest(match.origin_at), match.origin + CONTINUED))
        changes: list[Change] = [
            overlay.put(keys.turns(tenant, history), name, packed, self._ttl, SIBLINGS)
            for history, name in places
        ]
        if context.hints.named:
            key = session_key(tenant, turn.identity, turn.template, turn.toolset)
            changes.append(overlay.put(key, _LATEST, packed, self._ttl))
        if uses_tails(context.hints):
            name = f"{field}.{places[0][0].hex()}"
            for tail in own_tails(messages):
                changes.append(
                    overlay.put(keys.tail(tenant, tail), name, packed, min(self._ttl, _TAIL_TTL), SIBLINGS)
                )
        overlay.put_local(keys.latest(tenant, turn.conversation), _LATEST, packed)
        return changes


def unpack_siblings(fields: StoredFields) -> Siblings:
    return {field: turn for field, packed in fields.items() if (turn := _unpack(packed))}


def unpack_latest(fields: StoredFields) -> Turn | None:
    return _unpack(fields.get(_LATEST))


def session_key(tenant: str, identity: bytes, template: bytes, toolset: bytes) -> str:
    """Sub-agents and title calls share their agent's id, but not its instructions and tools."""
    return keys.session(tenant, digest(identity, template, toolset))


def _earlier_ends(messages: Segments) -> Iterator[tuple[int, bytes]]:
    """The length and digest of the history at each earlier request, newest first."""
    starts = messages.exchanges()
    for length in islice(starts, _NEAR):
        yield length, messages.digest(length)
    hasher, digests, done, ends = blake3(), memoryview(messages.digests), 0, []
    for length in reversed(list(islice(starts, _DEEPEST))):
        hasher.update(digests[done * DIGEST_BYTES : length * DIGEST_BYTES])
        ends.append((length, hasher.digest(DIGEST_BYTES)))
        done = length
    yield from reversed(ends)
