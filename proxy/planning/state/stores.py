"""All of planning's stored state, in one place for construction and erasure."""

from collections.abc import Callable

from proxy.planning.state import keys
from proxy.planning.state.background_bills import BackgroundBills
from proxy.planning.state.handovers import Handovers
from proxy.planning.state.ledger import Ledger
from proxy.planning.state.overlay import StoreOverlay, WriteOnce
from proxy.planning.state.response_ids import ResponseIds
from proxy.planning.state.tenant import Secrets
from proxy.planning.state.traffic import TrafficStore
from proxy.planning.state.turns import TurnStore, unpack_siblings
from proxy.settings.planning import PlanningSettings
from proxy.store.base import Change, Delete, Store, tenant_prefix
from proxy.store.write_behind import WriteBehind

_PAGE = 200


class Stores:
    """Each kind of state, over one overlay."""

    def __init__(
        self, settings: PlanningSettings, store: Store, writer: WriteBehind, clock: Callable[[], float]
    ) -> None:
        self.ttl = ttl = settings.ledger_days * 86400
        budget = settings.memory_cache_bytes
        self.overlay = overlay = StoreOverlay(store, writer, budget // 8, clock)
        self.write_once = WriteOnce(overlay, ttl, budget // 24, clock)
        self.turns, self.ledger = TurnStore(overlay, ttl), Ledger(overlay, ttl, budget // 8)
        self.traffic = TrafficStore(overlay, self.write_once, ttl)
        self.response_ids, self.secrets = ResponseIds(overlay, ttl), Secrets()
        self.handovers = Handovers(overlay, self.ledger, ttl, settings.handover)
        self.background_bills = BackgroundBills(overlay, ttl)

    def forget(self, tenant: str) -> None:
        """Drop this process's copies."""
        self.ledger.forget(tenant)
        for cache in (self.overlay, self.write_once):
            cache.forget(tenant_prefix(tenant))

    async def erase_conversation(self, tenant: str, conversation: str) -> None:
        """No index is kept for so rare a task, so this is a scan."""
        store = self.overlay.store
        names = [key async for key in store.scan(keys.ledger_prefix(tenant))]
        for start in range(0, len(names), _PAGE):
            page = names[start : start + _PAGE]
            doomed: list[Change] = []
            for key, fields in zip(page, await store.read(page), strict=True):
                if fields.get(keys.OWNER) == conversation.encode():
                    doomed.append(Delete(key))
                turns = unpack_siblings(fields)
                doomed += [Delete(key, name) for name in turns if turns[name].conversation == conversation]
            await store.write(doomed)
