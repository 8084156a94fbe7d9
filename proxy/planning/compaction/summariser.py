"""Add a model's summary to a digest, or have the provider compact. If that fails, the digest stands."""

import asyncio
import logging
from contextlib import suppress

from planners.compaction import proposal, summary_prompts
from planners.context import PlanContext
from planners.conversation.handover import with_source
from planners.draft import Draft
from planners.edits.model import Compaction
from planners.plan import Plan
from proxy.errors import CallFailed
from proxy.internal_calls import BackgroundModel, InternalCalls
from proxy.planning.call import Call
from proxy.planning.jobs.prefix_calls import make_prefix_call
from proxy.settings.planning import PlanningSettings

log = logging.getLogger(__name__)

JOB = "summary"
_FIRST_CHUNK_CHARS, _LEAST_CHUNK_CHARS = 96_000, 3000


class Summariser:
    """Asks whichever model the `summariser` setting names."""

    def __init__(
        self, settings: PlanningSettings, calls: InternalCalls, background: BackgroundModel | None
    ) -> None:
        self._kind, self._chars = settings.summariser, settings.summary_chars
        self._calls, self._background = calls, background
        self._chunk_chars = _FIRST_CHUNK_CHARS
        self._timeout = settings.summary_timeout
        if self._kind == "background" and background is None:
            log.warning("`summariser` does nothing: no background model and key are configured.")

    def can_serve(self, context: PlanContext, draft: Draft) -> bool:
        if self._kind == "native":
            return proposal.may_compact_natively(context, draft.edits)
        return self._kind == "own" or (self._kind == "background" and self._background is not None)

    async def add_summary(self, call: Call, plan: Plan, compaction: Compaction) -> Compaction:
        """Raises `CallFailed` or `TimeoutError`."""
        if not (compaction.cut.digest and self.can_serve(plan.context, plan.draft)):
            return compaction
        async with asyncio.timeout(self._timeout):
            if self._kind == "native":
                return with_source(plan.context, plan.draft.edits, await self._native(call, plan))
            summary = await (self._own(call, plan) if self._kind == "own" else self._in_chunks(plan))
        summarised = proposal.add_summary(compaction, summary[: self._chars])
        has_notes = compaction.private  # a checkpoint provider's, which may know more than this history
        return summarised if has_notes else with_source(plan.context, plan.draft.edits, summarised)

    async def _own(self, call: Call, plan: Plan) -> str:
        prompt = summary_prompts.on_warm_prefix(plan.context, plan.draft.prompt, self._chars)
        internal = make_prefix_call(call, plan, prompt, JOB, "compaction")
        answer = await self._calls.send(internal, self._timeout)
        if answer.reply.calls_tool or not answer.reply.text.strip():
            raise CallFailed("the model gave no summary")
        return answer.reply.text

    async def _native(self, call: Call, plan: Plan) -> Compaction:
        dialect = plan.draft.prompt.dialect
        if request := dialect.native_compaction(plan.draft.prompt):
            path, prompt = request
            internal = make_prefix_call(call, plan, prompt, JOB, "compaction", path)
            answer = await self._calls.send(internal, self._timeout)
            with suppress(ValueError, AttributeError, TypeError):  # an answer of another shape
                if items := dialect.compacted_items(answer.body):
                    return proposal.native(plan.context, items)
        raise CallFailed("the provider did not compact")

    async def _in_chunks(self, plan: Plan) -> str:
        """The model's window is unknown, so the chunks are halved until it accepts them."""
        while True:
            chunks = await asyncio.to_thread(summary_prompts.chunks, plan.draft.prompt, self._chunk_chars)
            try:
                return await self._fold(plan, chunks)
            except CallFailed as failure:
                chars = len(chunks[0])
                if not failure.too_long or chars <= _LEAST_CHUNK_CHARS:
                    raise
                self._chunk_chars = chars // 2

    async def _fold(self, plan: Plan, chunks: list[str]) -> str:
        assert self._background
        instructions, summary = summary_prompts.chunk_instructions(self._chars), ""
        for chunk in chunks:
            summary = await self._background.ask(
                instructions,
                f"Summary so far:\n{summary[: self._chars] or '(none)'}\n\nNext part:\n{chunk}",
                tenant=plan.context.tenant,
                job=JOB,
                max_tokens=summary_prompts.output_limit(self._chars),
            )
        return summary
