"""Step 3 of the ladder: a model's summary, or the provider's own compaction. The digest stands without."""

import asyncio
import logging
from contextlib import suppress

from planners import cutting, summaries
from planners.edits import Compaction
from proxy.planning.contract import BackgroundModel, CallFailed
from proxy.planning.plan import FullPlan
from proxy.planning.side_calls import SideCalls, side_call
from proxy.settings.planning import PlanningSettings

log = logging.getLogger(__name__)

JOB = "summary"
_FIRST_CHUNK_CHARS, _LEAST_CHUNK_CHARS = 96_000, 3000


class Summariser:
    def __init__(
        self, settings: PlanningSettings, calls: SideCalls, background: BackgroundModel | None
    ) -> None:
        self._kind, self._chars = settings.summariser, settings.summary_chars
        self._calls, self._background = calls, background
        self._chunk_chars = _FIRST_CHUNK_CHARS
        self.timeout = settings.summary_timeout
        if self._kind == "background" and background is None:
            log.warning("`summariser` does nothing: no background model and key are configured.")

    def can_serve(self, plan: FullPlan) -> bool:
        if self._kind == "native":
            # The provider would fold records into its summary, where no later revision could end them.
            return plan.situation.profile.native_compaction and not (
                plan.edits.records or plan.edits.tool_changes
            )
        return self._kind == "own" or (self._kind == "background" and self._background is not None)

    async def improved(self, plan: FullPlan, compaction: Compaction) -> Compaction:
        """Raises `CallFailed` or `TimeoutError`."""
        if not (compaction.cut.digest and self.can_serve(plan)):
            return compaction
        async with asyncio.timeout(self.timeout):
            if self._kind == "native":
                return await self._native(plan)
            summary = await (self._own(plan) if self._kind == "own" else self._in_chunks(plan))
        return cutting.summarised(compaction, summary[: self._chars])

    async def _own(self, plan: FullPlan) -> str:
        prompt = summaries.on_warm_prefix(plan.situation, plan.sent, self._chars)
        answer = await self._calls.make(side_call(plan, prompt, JOB, "compaction"), self.timeout)
        if answer.reply.calls_tool or not answer.reply.text.strip():
            raise CallFailed("the model gave no summary")
        return answer.reply.text

    async def _native(self, plan: FullPlan) -> Compaction:
        dialect = plan.sent.dialect
        if request := dialect.native_compaction(plan.sent):
            path, prompt = request
            answer = await self._calls.make(side_call(plan, prompt, JOB, "compaction", path), self.timeout)
            with suppress(ValueError, AttributeError, TypeError):  # an answer of another shape
                if items := dialect.compacted_items(answer.body):
                    return cutting.native(plan.situation, items)
        raise CallFailed("the provider did not compact")

    async def _in_chunks(self, plan: FullPlan) -> str:
        """A window is never guessed: the chunks shrink until the model takes them."""
        while True:
            chunks = await asyncio.to_thread(summaries.chunks, plan.sent, self._chunk_chars)
            try:
                return await self._fold(plan, chunks)
            except CallFailed as failure:
                chars = len(chunks[0])
                if not failure.too_long or chars <= _LEAST_CHUNK_CHARS:
                    raise
                self._chunk_chars = chars // 2

    async def _fold(self, plan: FullPlan, chunks: list[str]) -> str:
        assert self._background
        instructions, summary = summaries.chunk_instructions(self._chars), ""
        for chunk in chunks:
            summary = await self._background.ask(
                instructions,
                f"Summary so far:\n{summary[: self._chars] or '(none)'}\n\nNext part:\n{chunk}",
                tenant=plan.situation.tenant,
                job=JOB,
                max_tokens=summaries.output_limit(self._chars),
            )
        return summary
