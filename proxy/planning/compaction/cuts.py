"""Work out a cut off the event loop, and save the history before the cut may be used."""

import asyncio
from collections.abc import Hashable
from functools import partial

from planners.compaction import proposal
from planners.compaction.cut import Veto
from planners.compaction.triggers import Limits
from planners.context import PlanContext
from planners.draft import Draft
from planners.edits.model import Compaction
from providers.dialect import raws
from providers.prompt import History, Prompt
from providers.util import rawjson
from proxy.checkpoints import Checkpoint, Checkpointer
from proxy.checkpoints.record import UnreadableArchive
from proxy.offload import offload
from proxy.planning.call import Call
from proxy.store.base import StoreError
from proxy.tasks import Tasks


class Cuts:
    """Proposes and saves cuts. Requests that need the same work at the same time share one task."""

    def __init__(self, checkpointer: Checkpointer) -> None:
        self._checkpointer = checkpointer
        self.tasks = Tasks[Hashable]()

    async def propose(
        self, call: Call, context: PlanContext, draft: Draft, limits: Limits, reason: str
    ) -> Compaction | Veto:
        name = (proposal.checkpoint_id(context), context.head.id, limits, reason)
        work = partial(proposal.propose, context, draft, limits, reason)
        shared = self.tasks.start(name, lambda: offload(call.request.parsed.weight, context.tenant, work))
        return await asyncio.shield(shared)

    async def save(
        self, call: Call, context: PlanContext, draft: Draft, cut: Compaction, reason: str
    ) -> Compaction:
        """The compaction with the notes of checkpoint providers. Raises `NotSaved`."""
        checkpoint = _checkpoint(context, draft.edits.compaction, reason)
        async with self._checkpointer.holding(checkpoint, call.writes):
            saving = self.tasks.start(checkpoint.id, lambda: self._checkpointer.save(checkpoint))
            return proposal.add_summary(cut, await asyncio.shield(saving))

    async def is_archived(self, tenant: str, compaction: Compaction) -> bool:
        try:
            return await self._checkpointer.archive.get(tenant, compaction.cut.checkpoint) is not None
        except (StoreError, UnreadableArchive):
            return False


def _checkpoint(context: PlanContext, earlier: Compaction | None, reason: str) -> Checkpoint:
    prompt, name = context.prompt, proposal.checkpoint_id(context)
    if earlier and earlier.cut.checkpoint == name:
        earlier = None  # a second cut of the very same history
    return Checkpoint(
        id=name,
        tenant=context.tenant,
        conversation=context.conversation,
        project=context.hints.project,
        dialect=prompt.dialect.name,
        model=context.model,
        reason=reason,
        time=context.now,
        previous=earlier.cut.checkpoint if earlier else "",
        start=earlier.archived if earlier else 0,
        head=_head(prompt),
        raw=[segment.raw for segment in prompt.messages],
        messages=History(prompt.dialect, prompt.messages),
    )


def _head(prompt: Prompt) -> bytes:
    """The request without its messages. Instructions that led the history stay in their list."""
    fields = dict(prompt.fields)
    leading = [segment for segment in prompt.system if segment.raw[:1] == b"{"]
    if prompt.dialect.opening_length(leading):
        fields[prompt.dialect.history_key] = rawjson.array(raws(leading))
    else:
        del fields[prompt.dialect.history_key]
    return rawjson.obj(fields)
