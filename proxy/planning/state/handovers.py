"""Finds a conversation under the tenant of an earlier credential. `planners.conversation.handover` decides.

An answered request leaves its tenant's id under a name that only its history gives. That is the one planning
key outside a tenant's own, and it holds no text.
"""

from msgspec import Struct

from planners.conversation import handover
from planners.conversation.matching import Match, MatchQuery, find_match
from planners.conversation.turn import Turn
from planners.edits.ledger_format import Head
from planners.plan import Plan
from providers.endpoints.credentials import may_expire
from providers.parsing.segmenter import Segmenter
from proxy.planning.parsing import ParsedRequest
from proxy.planning.state import keys
from proxy.planning.state.ledger import Ledger
from proxy.planning.state.overlay import StoreOverlay
from proxy.planning.state.tenant import stored_secret
from proxy.planning.state.traffic import REPEATS_IDS
from proxy.planning.state.turns import unpack_siblings
from proxy.store.base import Delete
from proxy.store.tenants import is_credential_hash

_MOST_TENANTS = 3  # under one name, and searched for one request
_MOST_SECONDS = 7 * 86400
_PAGE = 200


class _Seen(Struct, frozen=True):
    version: int = 1


class Handovers:
    """Idle for named tenants, and for API keys that do not expire."""

    def __init__(self, overlay: StoreOverlay, ledger: Ledger, ttl: float, is_on: bool) -> None:
        self._overlay, self._ledger, self._ttl, self._is_on = overlay, ledger, min(ttl, _MOST_SECONDS), is_on

    def applies_to(self, request: ParsedRequest) -> bool:
        return self._is_on and may_expire(request.headers) and is_credential_hash(request.tenant)

    def save(self, request: ParsedRequest, plan: Plan, turn: Turn) -> None:
        if not (turn.unique_from or turn.reply_ids) or not self.applies_to(request):
            return
        overlay, context = self._overlay, plan.context
        names, seen = handover.leave_proofs(context.prompt.messages, turn), overlay.pack(_Seen())
        puts = [
            overlay.put(keys.handover(name), context.tenant, seen, self._ttl, _MOST_TENANTS) for name in names
        ]
        overlay.write_later(puts, urgent=context.match.handed_over)

    async def find(
        self, request: ParsedRequest, query: MatchQuery, own: Match, segmenter: Segmenter
    ) -> tuple[Match, Head] | None:
        """A better match than the tenant's `own`, and its edits, which are yet to be stored."""
        histories, names = await request.compute(handover.list_proofs, query)
        best, found = own, None
        for tenant in await self._list_tenants(names, request.tenant):
            places = [keys.turns(tenant, history) for history in histories.values()]
            wanted = [keys.tenant_state(tenant), keys.model(tenant, request.model), *places]
            state, model, *stored = await self._overlay.read(wanted)
            turns = [(at, unpack_siblings(fields)) for at, fields in zip(histories, stored, strict=True)]
            match = await request.compute(find_match, query, turns, None)
            if REPEATS_IDS not in model and handover.is_better(match, best):
                best, found = match, (tenant, stored_secret(state))
        if not (found and (parent := best.parent)):
            return None
        tenant, secret = found
        head = await self._ledger.load_head(tenant, parent.head, secret, [parent])
        given = (query.prompt, best.shared_messages, parent.template == query.template, segmenter)
        edits = await request.compute(handover.portable_edits, head.edits, *given)
        return handover.hand_over(best, tenant), Head(edits=edits)

    async def erase_tenant(self, tenant: str) -> None:
        """No index is kept for so rare a task, so this is a scan."""
        store = self._overlay.store
        names = [key async for key in store.scan(keys.HANDOVERS)] if is_credential_hash(tenant) else []
        for start in range(0, len(names), _PAGE):
            page = names[start : start + _PAGE]
            stored = zip(page, await store.read(page), strict=True)
            await store.write([Delete(key, tenant) for key, fields in stored if tenant in fields])

    async def _list_tenants(self, names: list[bytes], own: str) -> list[str]:
        """The latest first: a stored value starts with its time."""
        stored = await self._overlay.read([*map(keys.handover, names)])
        seen = sorted(
            ((value, tenant) for fields in stored for tenant, value in fields.items()), reverse=True
        )
        return [*dict.fromkeys(tenant for _, tenant in seen if tenant != own)][:_MOST_TENANTS]
