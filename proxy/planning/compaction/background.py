"""Prepare a compaction in the background as a limit nears, for a later request to swap in."""

import logging
from collections.abc import Callable
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from planners.compaction import triggers
from planners.compaction.cut import Veto
from planners.compaction.proposal import PreparedCut, is_usable, prepare_for_later
from planners.context import PlanContext
from planners.draft import Draft
from planners.edits.model import Compaction
from planners.plan import Plan
from providers.util import rawjson
from proxy.checkpoints import NotSaved
from proxy.errors import CallFailed
from proxy.planning.call import Call, Stage
from proxy.planning.compaction.cuts import Cuts
from proxy.planning.compaction.summariser import Summariser
from proxy.planning.state import keys
from proxy.planning.state.stores import Stores
from proxy.store.base import Conflict, Expect, Put, StoreError
from proxy.store.lease import Lease
from proxy.tasks import Tasks

log = logging.getLogger(__name__)

_FIELD, _JOB_FIELD = "prepared", "preparing"
_MOST_JOBS = 64


class BackgroundCompaction:
    """Runs one job a conversation. Its report is already out, so failures go to `count_failure`."""

    def __init__(
        self, stores: Stores, cuts: Cuts, summariser: Summariser, count_failure: Callable[[str], None]
    ) -> None:
        self._overlay, self._ttl, self._cuts, self._summariser = stores.overlay, stores.ttl, cuts, summariser
        self._count_failure = count_failure
        self.tasks = Tasks[tuple[str, str]]()  # by tenant and conversation

    def adds_summary(self, context: PlanContext, draft: Draft) -> bool:
        return triggers.expects_next_turn(context) and self._summariser.can_serve(context, draft)

    def consider(self, call: Call, plan: Plan, tokens: int, size: int) -> None:
        """Start a job if a limit is near. `tokens` includes the reply; `size` is that of the body sent."""
        context, draft = plan.context, plan.draft
        with_summary = self._summariser.can_serve(context, draft)
        reason = triggers.find_coming_reason(context, draft, tokens, size, with_summary)
        if reason and len(self.tasks) < _MOST_JOBS:
            self.tasks.start((context.tenant, context.conversation), lambda: self._run(call, plan, reason))

    async def load_prepared(self, context: PlanContext, draft: Draft) -> Compaction | None:
        """What was prepared, unless the history has changed under it or its checkpoint is gone."""
        (stored,) = await self._overlay.read([keys.conversation(context.tenant, context.conversation)])
        try:
            prepared = msgspec.convert(rawjson.loads(stored.get(_FIELD, b"")), PreparedCut)
        except ValueError:
            return None
        cut, usable = prepared.compaction, is_usable(prepared, context, draft)
        return cut if usable and await self._cuts.is_archived(context.tenant, cut) else None

    async def _run(self, call: Call, plan: Plan, reason: str) -> None:
        context = plan.context
        lease = Lease(self._overlay.store, keys.lease(context.tenant, "compaction", context.conversation))
        with Stage("preparation", [], call.plan_id):
            with suppress(StoreError, NotSaved, Conflict):
                async with lease.hold() as won:
                    if won and not await self.load_prepared(context, plan.draft):
                        await self._prepare(call, plan, reason, lease.holder)
            return
        self._count_failure("preparation")

    async def _prepare(self, call: Call, plan: Plan, reason: str, holder: bytes) -> None:
        context, draft, store = replace(plan.context, head=plan.head), plan.draft, self._overlay.store
        proposed = await self._cuts.propose(call, context, draft, triggers.find_limits(context), reason)
        if isinstance(proposed, Veto):
            return
        key = keys.conversation(context.tenant, context.conversation)
        owner = Put(key, keys.OWNER, context.conversation.encode(), self._ttl)
        await store.write([owner, Put(key, _JOB_FIELD, holder, self._ttl)])
        compaction = await self._cuts.save(call, context, draft, proposed, reason)
        try:
            compaction = await self._summariser.add_summary(call, plan, compaction)
        except (CallFailed, TimeoutError) as error:
            why = str(error) or "out of time"
            log.warning("the digest after plan %s has no summary: %s", call.plan_id, why)
            self._count_failure("summary")
        prepared = rawjson.dumps(msgspec.to_builtins(prepare_for_later(context, draft, compaction)))
        # A conversation that any replica erased meanwhile must not get its text back.
        await store.write([Expect(key, _JOB_FIELD, holder), Put(key, _FIELD, prepared, self._ttl)])
