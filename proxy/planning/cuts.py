"""Work out a cut off the event loop, and save the history before the cut may be used."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from typing import Any, TypeVar

from planners import cutting
from planners.compaction.cut import Veto
from planners.edits import Compaction
from planners.guards import Limits
from providers import rawjson
from providers.dialect import raws
from providers.prompt import History, Prompt
from proxy.checkpoints import Checkpoint, Checkpointer
from proxy.checkpoints.record import Unreadable
from proxy.offload import offload
from proxy.planning.plan import FullPlan
from proxy.store.base import StoreError

T = TypeVar("T")


class Cuts:
    """Requests that need the same work at the same time share one job."""

    def __init__(self, checkpointer: Checkpointer) -> None:
        self._checkpointer = checkpointer
        self._jobs: dict[Hashable, asyncio.Future[Any]] = {}

    async def proposed(self, plan: FullPlan, limits: Limits, reason: str) -> Compaction | Veto:
        situation, edits, scale = plan.situation, plan.edits, plan.scale
        weight = plan.request.received.weight
        return await self._shared(
            (cutting.checkpoint_id(situation), plan.head.id, limits, reason),
            lambda: offload(
                weight, situation.tenant, cutting.propose, situation, edits, limits, reason, scale
            ),
        )

    async def saved(self, plan: FullPlan, compaction: Compaction, reason: str) -> Compaction:
        """The compaction with the notes of checkpoint providers. Raises `NotSaved`."""
        checkpoint = _checkpoint(plan, reason)
        async with self._checkpointer.holding(checkpoint, plan.writes):
            saved = await self._shared(checkpoint.id, lambda: self._checkpointer.save(checkpoint))
        return cutting.summarised(compaction, saved.notes)

    async def is_archived(self, tenant: str, compaction: Compaction) -> bool:
        try:
            return await self._checkpointer.archive.get(tenant, compaction.cut.checkpoint) is not None
        except (StoreError, Unreadable):
            return False

    async def close(self) -> None:
        jobs = list(self._jobs.values())
        for job in jobs:
            job.cancel()
        await asyncio.gather(*jobs, return_exceptions=True)

    async def _shared(self, name: Hashable, work: Callable[[], Awaitable[T]]) -> T:
        if name not in self._jobs:
            self._jobs[name] = asyncio.ensure_future(work())
            self._jobs[name].add_done_callback(lambda _: self._jobs.pop(name))
        result: T = await asyncio.shield(self._jobs[name])
        return result


def _checkpoint(plan: FullPlan, reason: str) -> Checkpoint:
    situation, earlier = plan.situation, plan.edits.compaction
    prompt, name = situation.prompt, cutting.checkpoint_id(situation)
    if earlier and earlier.cut.checkpoint == name:
        earlier = None  # a second cut of the very same history
    return Checkpoint(
        id=name,
        tenant=situation.tenant,
        conversation=situation.conversation,
        project=situation.hints.project,
        dialect=prompt.dialect.name,
        model=situation.model,
        reason=reason,
        time=situation.now,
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
