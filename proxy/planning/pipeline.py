"""Every stage of a request, in order. Start at `Pipeline.run`."""

from collections.abc import Callable
from dataclasses import dataclass

from msgspec.structs import replace

from planners import recovery
from planners.accounting import UNBILLED, Bill, complete_turn, price_call, price_relayed, usage_of
from planners.caching.finishers import FINISHERS
from planners.caching.misses import as_last_seen
from planners.caching.write_policy import choose_write_policy
from planners.calibration import reconcile_usage
from planners.context import PlanContext
from planners.conversation.chain import plan_chained, start_chain
from planners.conversation.inheritance import inherit
from planners.conversation.turn import Turn
from planners.diagnosis.diagnose import diagnose, diagnose_chained
from planners.diagnosis.findings import Diagnosis
from planners.diagnosis.spans import locate_edits
from planners.draft import Draft
from planners.editors import EDITORS
from planners.edits import audit, reasoning
from planners.edits.ledger_format import Head
from planners.edits.model import NO_EDITS, Edits
from planners.edits.render import render
from planners.edits.validation import check_markers
from planners.edits.wording import with_current_wording
from planners.memory.recall import Recall, make_question, with_recalled
from planners.plan import make_plan
from providers.profiles.catalog import Catalog
from providers.replies.reply import Failure, Reply
from proxy.planning import attempts
from proxy.planning.call import Attempt, Call
from proxy.planning.compaction.background import BackgroundCompaction
from proxy.planning.compaction.foreground import Compactor
from proxy.planning.interface import Outcome, Outgoing, Sender
from proxy.planning.jobs.coalescing import Coalescing
from proxy.planning.jobs.keep_warm import KeepWarm
from proxy.planning.reporting import build_report, reset_of
from proxy.planning.state import keys
from proxy.planning.state.capture import add_diff, capture
from proxy.planning.state.index import save_sketches
from proxy.planning.state.loader import Loader
from proxy.planning.state.stores import Stores
from proxy.planning.state.windows import HeldWindows
from proxy.report import Report, Reporter
from proxy.tracing.spans import current_span


@dataclass(frozen=True, kw_only=True)
class Pipeline:
    """Takes one call from its stored state to its report."""

    loader: Loader
    stores: Stores
    catalog: Catalog
    compactor: Compactor
    background: BackgroundCompaction
    coalescing: Coalescing
    keep_warm: KeepWarm
    windows: HeldWindows | None
    recall: Recall | None
    recalls_memories: bool
    report: Reporter
    checkpoint_required: bool
    capture_prompts: bool

    async def run(self, call: Call, sender: Sender) -> Report:
        attempt, verdict = attempts.UNSENT, None
        try:
            observing = call.request.parsed.hints.mode == "observe"
            with current_span().begin_step("plan"):
                if self.windows and not observing:
                    with call.stage("hold_window"):
                        call = await self.windows.restore(call)
                attempt = await self._first_attempt(call, observing)
            while not attempt.refusal:
                verdict = await sender.send(attempt.outgoing)
                retry = isinstance(verdict, Failure) and await self._next_attempt(call, attempt, verdict)
                if not retry:
                    break
                refused, attempt = attempt, retry
                if attempt.outgoing.body == refused.outgoing.body:
                    break  # the remedy changed nothing, and its attempt tells the report why
            if verdict == "accepted":
                attempt = await self._accept(call, attempt)
            await (sender.refuse(attempt.outgoing, attempt.refusal) if attempt.refusal else sender.deliver())
        finally:
            report = await self._complete(call, attempt, await sender.close())
        return report

    async def preview(self, call: Call) -> Outgoing | None:
        """The request under the edits in force, or None if there are none. Nothing is stored."""
        parsed, stored = call.request.parsed, call.request.stored
        if not stored or stored.head.edits == NO_EDITS or parsed.hints.mode == "observe":
            return None
        with call.stage("count"):
            context = await self.loader.load_context(parsed, stored, call.target, call.time)
            if (inherited := inherit(context)) != NO_EDITS:
                edits = await call.compute(_run_editors, call, context, inherited)
                edits = reasoning.after_edit(context, inherited, edits)
                draft = await call.compute(render, context, edits, Draft(context.prompt))
                return await call.compute(attempts.make_count, call, context, draft)
        return None

    async def _plan(self, call: Call, context: PlanContext, draft: Draft) -> Attempt:
        """`draft.edits` are those inherited, or those of the attempt before."""
        if context.continues_call:
            draft = await self._render(call, context, draft, draft.edits)
        else:
            draft = await self._edit(call, context, draft)
        if refusal := attempts.missing_checkpoint(context, draft):
            return attempts.make_refused(call, refusal, draft.guard)
        return await self._commit(call, context, draft)

    async def _edit(self, call: Call, context: PlanContext, draft: Draft) -> Draft:
        edits = await call.compute(_run_editors, call, context, draft.edits)
        draft = await self._render(call, context, draft, edits)
        with call.stage("compaction"):
            draft = await self.compactor.guard(call, context, draft)
        if self.recall and (self.recalls_memories or draft.edits.compaction) and not context.retry.remedies:
            with call.stage("recall"):
                recalled = await self._recall(call, context, draft, self.recall)
                # What came back may take the prompt past a guard.
                is_checked = recalled is draft or draft.guard.trip
                draft = recalled if is_checked else await self.compactor.guard(call, context, recalled)
        return draft

    async def _first_attempt(self, call: Call, observing: bool) -> Attempt:
        if stored := call.request.stored:
            with call.stage("pipeline"):
                context = await self.loader.load_context(call.request.parsed, stored, call.target, call.time)
                edits = inherit(context)
                if observing:
                    # Edits that are in force stay stored, for a later request in another mode.
                    head, _ = await self._store_edits(call, context, Draft(context.prompt, edits))
                    return await call.compute(_finish_unedited, call, context, Draft(context.prompt), head)
                context = await self.loader.add_first_seen(context, call.writes)
                attempt = await self._plan(call, context, Draft(context.prompt, edits))
                await self.coalescing.wait(call, attempt.plan)
                return attempt
            await call.writes.undo()
        if self.checkpoint_required and not (observing or call.request.parsed.content):
            return attempts.make_refused(call, attempts.unseen_history())
        parsed, target, chained = call.request.parsed, call.target, None
        if parsed.held and parsed.prompt and parsed.hints.purpose != "compaction":
            with call.stage("chain"):
                profile = await self.loader.deployments.load_profile(parsed, target)
                given = (parsed.prompt, parsed.hints, call.request.continued, target.name, target.model)
                chained = await call.compute(plan_chained, *given, profile, call.time)
        return await call.compute(attempts.make_relayed, call, chained)

    async def _next_attempt(self, call: Call, refused: Attempt, failure: Failure) -> Attempt | None:
        """None when nothing that we could change would help."""
        if not (refused.plan and refused.managed):
            return None
        with call.stage("replan"), current_span().begin_step("plan"):
            size = len(refused.outgoing.body)
            if remedy := await call.compute(recovery.find_remedy, refused.plan, failure, size):
                if failure.limit:
                    self.stores.traffic.save_limits(remedy.context)
                return await self._plan(call, *remedy)
            if remedy := recovery.withdraw_edits(refused.plan, failure):
                await call.writes.undo()
                return await call.compute(_finish_unedited, call, remedy.context, remedy.draft, Head())
        return None

    async def _recall(self, call: Call, context: PlanContext, draft: Draft, recall: Recall) -> Draft:
        found = await recall(question) if (question := make_question(context, draft.edits)) else []
        edits = with_recalled(context, draft.edits, found)
        return draft if edits == draft.edits else await self._render(call, context, draft, edits)

    async def _render(self, call: Call, context: PlanContext, draft: Draft, edits: Edits) -> Draft:
        """If these edits give no valid prompt, keep only the cut; failing that, the client's own prompt."""
        before = draft.edits
        if (edits.records or edits.takes_from_instructions) and not edits.delimiter:
            edits = with_current_wording(context, replace(edits, delimiter=await self._secret(call)))
        for candidate in (edits, Edits(compaction=before.compaction) if before.compaction else NO_EDITS):
            with call.stage("validation"):
                candidate = reasoning.after_edit(context, before, candidate)
                return audit.record_changes(before, await call.compute(render, context, candidate, draft))
        return render(context, NO_EDITS, draft)

    async def _commit(self, call: Call, context: PlanContext, draft: Draft) -> Attempt:
        """An edit is stored before it is sent. If another request's is already there, that one goes out."""
        head, entry = await self._store_edits(call, context, draft)
        if entry and head.edits != draft.edits:
            draft = await call.compute(render, context, head.edits, draft)
        attempt = await call.compute(_finish, call, context, draft, head, entry)
        if entry and (plan := attempt.plan):
            await call.writes.when_kept(lambda: self.stores.turns.publish(context, plan.turn))
        return attempt

    async def _store_edits(self, call: Call, context: PlanContext, draft: Draft) -> tuple[Head, bytes]:
        """The head that holds the draft's edits, and the ledger entry if one had to be written."""
        if self.stores.ledger.needs_entry(context, draft.edits):
            return await self.stores.ledger.commit(context, draft, await self._secret(call), call.writes)
        return Head() if draft.edits == NO_EDITS else context.head, b""

    async def _secret(self, call: Call) -> str:
        assert call.request.stored
        return await self.stores.secrets.ensure(
            call.request.parsed.tenant, call.request.stored.secret, call.writes
        )

    async def _accept(self, call: Call, attempt: Attempt) -> Attempt:
        """Store what must be there before the client has its answer, and can send its next request."""
        with call.stage("commit"):
            await call.writes.keep()
        self.coalescing.release(call, written=True)
        if attempt.plan and self.capture_prompts:
            with call.stage("diagnosis"):
                return attempt.with_departed_text(await capture(self.stores.overlay, call, attempt.plan))
        return attempt

    async def _complete(self, call: Call, attempt: Attempt, outcome: Outcome) -> Report:
        bill, diagnosis = Bill(), Diagnosis()
        billed_later = call.request.parsed.background and outcome.reply.running
        self.coalescing.release(call, written=False)
        with call.stage("commit"):
            await (call.writes.keep() if attempts.is_worth_keeping(call, outcome) else call.writes.undo())
        if outcome.answered:
            with call.stage("accounting"):
                bill = UNBILLED if billed_later else self._price(call, attempt, outcome.reply)
                await self._remember(call, attempt, outcome.reply, bill)
            with call.stage("diagnosis"):
                diagnosis = await self._diagnose(call, attempt, bill)
                if attempt.plan and attempt.departed_text is not None:
                    diagnosis = await add_diff(call, attempt.plan, attempt.departed_text, diagnosis)
        current_span().note_reply(outcome.reply)
        self.report(report := build_report(call, attempt, outcome, bill, diagnosis))
        if billed_later:
            self.stores.background_bills.open(outcome.reply.id, report)
        return report

    def _price(self, call: Call, attempt: Attempt, reply: Reply) -> Bill:
        parsed, target, plan = call.request.parsed, call.target, attempt.plan
        usage = usage_of(plan, reply) if plan else reconcile_usage(reply, parsed.tokens)
        planned_for = plan.context.profile if plan else None
        charge = self.catalog.charge(
            target.kind, target.model, parsed.dialect.name, reply, usage, planned_for
        )
        return price_call(plan, charge) if plan else price_relayed(attempt.chained, charge)

    async def _diagnose(self, call: Call, attempt: Attempt, bill: Bill) -> Diagnosis:
        charge = bill.charge
        if charge and (plan := attempt.plan):
            earlier = await self._earlier_lines(
                call, plan.turn, plan.context.system.line_ids, as_last_seen(plan.context.match)
            )
            found = await call.compute(diagnose, plan, charge, reset_of(plan, bill), earlier)
            return replace(found, spans=await call.compute(locate_edits, plan))
        if charge and (chained := attempt.chained):
            earlier = await self._earlier_lines(call, chained.turn, chained.line_ids, chained.before)
            return await call.compute(diagnose_chained, chained, charge, reset_of(chained, bill), earlier)
        return Diagnosis()

    async def _earlier_lines(self, call: Call, turn: Turn, own: bytes, before: Turn | None) -> bytes:
        """The line hashes of other instructions than a turn's `own`, which are kept for the next to find."""
        tenant, store = call.request.parsed.tenant, self.stores.write_once
        if before and before.template == turn.template:
            return b""
        if own:
            await store.put(keys.lines(tenant, turn.template), own)
        return await store.get(keys.lines(tenant, before.template)) if before else b""

    async def _remember(self, call: Call, attempt: Attempt, reply: Reply, bill: Bill) -> None:
        """Store what the next request needs, and start the work that can be done before it comes."""
        stores, plan, request = self.stores, attempt.plan, call.request
        if reply.model and not reply.passes:  # after a refusal, another model may have stepped in
            self.loader.deployments.save(request.parsed, call.target, reply.model)
        if plan is None:
            chained = attempt.chained
            self._link(
                call, reply, bill, lambda: replace(chained.turn, tokens=bill.usage.input) if chained else None
            )
            return await stores.traffic.save_chained(request.parsed)
        turn = complete_turn(plan, reply, bill.usage, stores.turns.times_answered(plan.context, plan.turn))
        self._link(call, reply, bill, lambda: start_chain(plan, turn))
        stores.turns.save(plan, turn)
        stores.handovers.save(request.parsed, plan, turn)
        save_sketches(stores.overlay, plan)
        if attempt.managed and self.windows:
            self.windows.save(plan)
        if attempt.managed and reply.complete:
            if not plan.context.match.handed_over:  # this token too may be gone before a cut is needed
                tokens = turn.tokens + bill.usage.output
                self.background.consider(call, plan, tokens, len(attempt.outgoing.body))
            self.keep_warm.watch(call, plan, turn)
        return await stores.traffic.save_answer(plan, turn)

    def _link(self, call: Call, reply: Reply, bill: Bill, outline: Callable[[], Turn | None]) -> None:
        """Store what a request that chains from this one needs, if one can."""
        request, parsed = call.request, call.request.parsed
        if request.conversation and parsed.dialect.stateful_keys and (names := parsed.stored_names(reply)):
            spent = request.spent_tokens + bill.usage.input + bill.usage.output
            self.stores.response_ids.save(
                parsed.tenant, names, request.conversation, call.target.name, spent, outline()
            )


def _run_editors(call: Call, context: PlanContext, edits: Edits) -> Edits:
    for editor in EDITORS:
        with call.stage(editor.name):
            edits = editor.plan(context, edits)
            continue
        edits = editor.withdraw(edits)
    return edits


def _finish(call: Call, context: PlanContext, draft: Draft, head: Head, entry: bytes) -> Attempt:
    """Add cache fields and markers, compare with the previous request, and write the bytes."""
    policy = choose_write_policy(context, draft.prompt)
    draft = attempts.suppress_provider_compaction(context, draft)
    for name, finisher in FINISHERS.items():
        with call.stage(name):
            finished = finisher(context, policy, draft)
            if finished.prompt is not draft.prompt:
                check_markers(context.prompt, finished.prompt, context.profile)
            draft = finished
    return attempts.make_planned(
        call, make_plan(context, policy, draft, head, entry), managed=not context.continues_call
    )


def _finish_unedited(call: Call, context: PlanContext, draft: Draft, head: Head) -> Attempt:
    plan = make_plan(context, choose_write_policy(context, draft.prompt), draft, head, b"")
    return attempts.make_planned(call, plan, managed=False)
