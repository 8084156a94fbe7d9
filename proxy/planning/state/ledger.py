"""The edits of every conversation, as chains of entries that never change once written.

An entry's id is its slot, where the first writer wins, and a digest of its content.
"""

from collections.abc import Iterable

from msgspec.structs import replace

from planners.context import PlanContext
from planners.conversation.turn import SHORT, Turn
from planners.draft import Draft
from planners.edits import ledger_format
from planners.edits.ledger_format import Head
from planners.edits.model import NO_EDITS, Edits
from providers.util.hashing import digest, digest_bytes
from providers.util.lru import Lru
from proxy.planning.state import keys
from proxy.planning.state.overlay import StoreOverlay
from proxy.store.provisional import ProvisionalWrites

_FIELD = "entry"
_RECORD_BYTES = 16  # the records themselves are shared with the head before


class Ledger:
    """Reads and writes entries, and caches what they add up to.

    `generation` changes when the store is flushed, which shows that a cached head has lost its entries.
    """

    def __init__(self, overlay: StoreOverlay, ttl: float, max_bytes: int) -> None:
        self._overlay = overlay
        # A chain starts afresh after `_max_age`, so its oldest entry outlives every turn that names it.
        self._max_age, self._ttl = ttl / 2, ttl * 1.5
        self._heads: Lru[tuple[str, str], tuple[Head, str]] = Lru(max_bytes)

    async def load_head(self, tenant: str, head_id: str, generation: str, seen: Iterable[Turn]) -> Head:
        """No edits at all if any entry is lost, since the rest make sense only with it."""
        if not head_id:
            return Head()
        if known := self._heads.get((tenant, head_id)):
            return known[0] if known[1] == generation else replace(known[0], since=0)
        head, size = await self.read_head(tenant, head_id, seen)
        return self._cache(tenant, head, generation, size) if head.id else head

    async def read_head(self, tenant: str, head_id: str, seen: Iterable[Turn] = ()) -> tuple[Head, int]:
        """With the bytes that had to be read for it. It is not cached."""
        copies = {turn.head: turn.entry for turn in seen if turn.entry}
        chain, wanted, size, known = [], head_id, 0, None
        try:
            while wanted and not (known := self._heads.get((tenant, wanted))):
                raw = copies.get(wanted) or await self._fetch(tenant, wanted)
                chain.append((wanted, ledger_format.decode(raw)))
                wanted, size = chain[-1][1].parent, size + len(raw)
            head = known[0] if known else Head()
            for entry_id, entry in reversed(chain):
                head = ledger_format.apply(head, entry_id, entry)
        except ValueError:
            return Head(), 0
        return head, size

    def needs_entry(self, context: PlanContext, edits: Edits) -> bool:
        """False if there are no edits, or the head holds them and will last."""
        head = context.head
        return edits != NO_EDITS and (edits != head.edits or context.now - head.since >= self._max_age)

    async def commit(
        self, context: PlanContext, draft: Draft, generation: str, writes: ProvisionalWrites
    ) -> tuple[Head, bytes]:
        """Store a draft's edits. Returns the new head and its entry, which may be another writer's."""
        slot, owner = _slot(context, draft), {keys.OWNER: context.conversation.encode()}
        offer = ledger_format.entry_for(context.head, draft.edits, context.now, self._max_age)
        raw = ledger_format.encode(offer)
        raw = await writes.claim(keys.entry(context.tenant, slot), _FIELD, raw, self._ttl, **owner) or raw
        entry = ledger_format.decode(raw)
        head = ledger_format.apply(context.head if entry.parent else Head(), _entry_id(slot, raw), entry)
        return self._cache(context.tenant, head, generation, len(raw)), raw

    def forget(self, tenant: str) -> None:
        self._heads.discard_where(lambda key: key[0] == tenant)

    async def _fetch(self, tenant: str, wanted: str) -> bytes:
        slot = wanted.partition(".")[0]
        raw = (await self._overlay.read([keys.entry(tenant, slot)]))[0].get(_FIELD, b"")
        return raw if _entry_id(slot, raw) == wanted else b""

    def _cache(self, tenant: str, head: Head, generation: str, size: int) -> Head:
        edits = head.edits
        # What it shares with its parent is counted again, because the parent may be evicted first.
        shared = sum(map(len, edits.tools)) + (len(edits.compaction.cut.digest) if edits.compaction else 0)
        size = max(2 * size, shared) + _RECORD_BYTES * len(edits.records)
        self._heads.put((tenant, head.id), (head, generation), size)
        return head


def _slot(context: PlanContext, draft: Draft) -> str:
    """The key of a new entry. Requests get the same one when either's edits would serve the other."""
    hints, compaction, result = context.hints, draft.edits.compaction, draft.guard.compaction
    circumstances = [context.upstream, context.model, hints.mode, str((hints.caching, context.match.proven))]
    # Whoever adopts an entry must have saved, and so holds, the checkpoint that it names.
    saved = [compaction.cut.checkpoint] if compaction and result in ("done", "adopted") else []
    request = (context.prompt.messages.digest(), context.variant, context.head.id)
    return digest(*request, *circumstances, result, *saved, *context.retry.remedies).hex()


def _entry_id(slot: str, raw: bytes) -> str:
    return f"{slot}.{digest_bytes(raw)[:SHORT].hex()}"
