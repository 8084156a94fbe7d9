"""From a situation to the bytes that go upstream: edit, guard, recall, finish, commit."""

from dataclasses import replace as with_fields

from msgspec.structs import replace

from planners import audit, reasoning
from planners.editors import EDITORS, stated
from planners.edits import NO_EDITS, Edits
from planners.entries import Head
from providers.hashing import digest
from proxy.planning.compactor import Compactor
from proxy.planning.finishing import finish
from proxy.planning.ledger import Ledger
from proxy.planning.mirror import Mirror
from proxy.planning.plan import FullPlan
from proxy.planning.recall import Recall, before_recall, recalled
from proxy.planning.tenant_state import Secrets
from proxy.planning.turns import Turns
from proxy.report import Change


class Pipeline:
    def __init__(
        self,
        mirror: Mirror,
        turns: Turns,
        ledger: Ledger,
        secrets: Secrets,
        compactor: Compactor,
        recall: Recall | None,
    ) -> None:
        self._mirror, self._turns, self._ledger, self._secrets = mirror, turns, ledger, secrets
        self._compactor, self._recall = compactor, recall

    async def run(self, plan: FullPlan, *, overflowed: bool = False) -> None:
        """`plan.edits` are those inherited, or those of the attempt before."""
        if plan.situation.hints.mode != "observe":
            await self._edit(plan)
            with plan.guarded("compaction"):
                await self._compactor.guard(plan, overflowed)
            if self._recall and not plan.remedies:
                with plan.guarded("recall"):
                    await self._add_recalled(plan, self._recall)
        await self._commit(plan)

    async def _edit(self, plan: FullPlan) -> None:
        situation, edits = plan.situation, plan.edits
        for editor in EDITORS:
            with plan.guarded(editor.name):
                edits = await plan.request.received.compute(editor.plan, situation, edits)
                continue
            edits = editor.withdraw(edits)
        await self._adopt(plan, edits)

    async def _add_recalled(self, plan: FullPlan, recall: Recall) -> None:
        edits = before_recall(plan.situation, plan.edits)
        if records := await recalled(recall, plan.situation, edits):
            edits = stated.plan(with_fields(plan.situation, recalled=records), edits)
        if edits != plan.edits:
            await self._adopt(plan, edits)

    async def _adopt(self, plan: FullPlan, edits: Edits) -> None:
        """Failing these edits, keep only the cut; failing that, send the client's own prompt."""
        situation, before = plan.situation, plan.edits
        if (edits.records or edits.placeholders) and not edits.delimiter:
            edits = replace(edits, delimiter=await self._secret(plan))
        for candidate in (edits, Edits(compaction=before.compaction) if before.compaction else NO_EDITS):
            with plan.guarded("validation"):
                await plan.request.received.compute(
                    plan.adopt, reasoning.after_edit(situation, before, candidate)
                )
                return _audit(plan, before)
        return plan.adopt(NO_EDITS)

    async def _commit(self, plan: FullPlan) -> None:
        """An edit is stored before it is sent. If another request's is already there, that one goes out."""
        situation, parent = plan.situation, plan.head
        tenant, ledger = situation.tenant, self._ledger
        raw = ledger.next_entry(parent, plan.edits, situation.now)
        if not raw:
            plan.head = Head() if plan.edits == NO_EDITS else parent
            return await finish(plan, b"")
        slot, era = _slot(plan), await self._secret(plan)
        plan.head = ledger.extended(tenant, parent, slot, raw, era)
        await finish(plan, raw)
        standing = await ledger.claim(tenant, situation.conversation, slot, raw, plan.writes)
        if standing != raw:
            plan.head = ledger.extended(tenant, parent, slot, standing, era)
            if plan.head.edits != plan.edits and situation.hints.mode != "observe":
                plan.adopt(plan.head.edits)
            await finish(plan, standing)
        return await plan.writes.when_kept(lambda: self._publish(plan))

    async def _publish(self, plan: FullPlan) -> None:
        """The turn is what leads later requests to these edits, so it is stored before the client's reply."""
        situation, turn = plan.situation, plan.comparison.turn
        turn = replace(turn, asked=max(turn.asked, self._turns.times_answered(situation, turn)))
        await self._mirror.write_now(self._turns.stored(situation, turn))

    async def _secret(self, plan: FullPlan) -> str:
        plan.known.secret = await self._secrets.ensured(plan.situation.tenant, plan.known.secret, plan.writes)
        return plan.known.secret.value


def _slot(plan: FullPlan) -> str:
    """Requests share a slot when either's decision would serve the other."""
    situation, hints = plan.situation, plan.situation.hints
    circumstances = (
        situation.upstream,
        situation.model,
        hints.mode,
        str((hints.caching, situation.lineage.certain)),
        plan.report.compaction,
        # Whoever adopts an entry must have saved, and so holds, the checkpoint that it names.
        *([plan.edits.compaction.cut.checkpoint] if plan.report.compacted and plan.edits.compaction else []),
    )
    history = situation.prompt.messages.digest()
    return digest(history, situation.variant, plan.head.id, *circumstances, *plan.remedies).hex()


def _audit(plan: FullPlan, before: Edits) -> None:
    if plan.edits is before:
        return
    newest = plan.draft.prompt.messages[plan.draft.prompt.messages.newest_exchange :]
    added = round(sum(segment.tokens for segment in newest if segment.ours == "records") * plan.scale)
    for kind, reason in audit.decided(before, plan.edits):
        grew_by = added if kind in ("records", "tools_appended") else 0
        plan.report.changes = [*plan.report.changes, Change(kind, reason, plan.tokens - grew_by, plan.tokens)]
