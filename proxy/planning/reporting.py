"""What is told about a call: the response headers before its answer, and the report after it."""

from msgspec.structs import replace

from planners.accounting import Bill
from planners.conversation.chain import ChainedPlan
from planners.conversation.turn import SHORT
from planners.diagnosis.findings import Diagnosis
from planners.plan import Plan
from providers.prompt import Prompt
from proxy.planning.call import Attempt, Call
from proxy.planning.interface import Outcome
from proxy.report import Report


def response_headers(call: Call, plan: Plan | None, chained: ChainedPlan | None = None) -> dict[str, str]:
    compared = plan or chained
    return {
        "x-prefixd-plan": call.plan_id,
        "x-prefixd-conversation": call.request.conversation or "none",
        "x-prefixd-epoch": plan.epoch.hex() if plan else "none",
        "x-prefixd-reset": compared.sent.reset if compared else "none",
        "x-prefixd-prefix-tokens": str(plan.draft.tokens if plan else call.request.parsed.tokens),
        "x-prefixd-common-tokens": str(
            round(compared.sent.tokens * (plan.draft.scale if plan else 1)) if compared else 0
        ),
        "x-prefixd-edits": (plan and ",".join(_edit_names(plan))) or "none",
    }


def build_report(call: Call, attempt: Attempt, outcome: Outcome, bill: Bill, diagnosis: Diagnosis) -> Report:
    parsed, target, hints = call.request.parsed, call.target, call.request.parsed.hints
    report = Report(
        plan=call.plan_id,
        time=call.time,
        tenant=parsed.tenant,
        conversation=call.request.conversation,
        upstream=target.name,
        kind=target.kind,
        model=target.model,
        dialect=parsed.dialect.name,
        mode=hints.mode,
        purpose=hints.purpose,
        scope=hints.scope,
        identity=hints.identity[:SHORT].hex() if hints.named else "",
        sessions=hints.sessions,
        status=outcome.status,
        ending=outcome.ending,
        error=outcome.reply.failure.kind if outcome.reply.failure else "",
        seconds=outcome.seconds,
        first_token_seconds=outcome.first_token_seconds,
        messages=len(parsed.prompt.messages) if parsed.prompt else 0,
        received_bytes=len(parsed.body),
        received_tokens=parsed.tokens,
        sent_bytes=len(attempt.outgoing.body),
        diff=diagnosis.diff,
        broke_line=diagnosis.line,
        spans=diagnosis.spans,
        limits=attempt.guard.limits,
        trip=attempt.guard.trip,
        compaction=attempt.guard.compaction,
        planner_errors=call.failed_stages,
        usage=bill.usage,
        cost=bill.cost,
        direct_cost=bill.direct_cost,
        pause_savings=bill.pause_savings,
        miss_cost=diagnosis.miss_cost,
        lost_tokens=diagnosis.lost_tokens,
        opportunities=diagnosis.opportunities,
    )
    if attempt.plan:
        return _with_comparison(
            _with_plan(report, attempt.plan), attempt.plan, bill, attempt.plan.draft.scale
        )
    if attempt.chained:
        report = _with_comparison(report, attempt.chained, bill, 1)
    lanes = _lanes(parsed.prompt, 1, False) if parsed.prompt else {"messages": parsed.tokens}
    return report if attempt.refusal else replace(report, lanes=lanes)


def reset_of(plan: Plan | ChainedPlan, bill: Bill) -> str:
    return "provider_miss" if bill.provider_missed else plan.sent.reset


def _with_plan(report: Report, plan: Plan) -> Report:
    draft, sent, scale = plan.draft, plan.draft.prompt, plan.draft.scale
    return replace(
        report,
        epoch=plan.epoch.hex(),
        received_tokens=round(plan.context.prompt.tokens * scale),
        lanes=_lanes(sent, scale, bool(draft.edits.records or draft.edits.tool_changes)),
        prefix_digest=(sent.fixed_digest[:8] + sent.messages.digest()[:8]).hex(),
        key_digest=plan.turn.key.hex(),
        edits=_edit_names(plan),
        changes=list(draft.changes),
        ledger_head=plan.head.id if report.compacted else "",
    )


def _with_comparison(report: Report, plan: Plan | ChainedPlan, bill: Bill, scale: float) -> Report:
    return replace(
        report,
        reset=reset_of(plan, bill),
        common_bytes=plan.sent.size,
        common_tokens=round(plan.sent.tokens * scale),
        broke_lane=plan.received.lane,
        broke_segment=plan.received.segment,
        changed_settings=plan.sent.settings or plan.received.settings,
        received_reset=plan.received.reset,
        received_common_tokens=round(plan.received.tokens * scale),
    )


def _lanes(prompt: Prompt, scale: float, has_records: bool) -> dict[str, int]:
    """They add up to the whole prompt."""
    searched = prompt.messages if has_records else ()
    records = sum(segment.tokens for segment in searched if segment.ours == "records")
    own = {"stable": prompt.system.tokens, "tools": prompt.prefix_tools.tokens, "records": records}
    scaled = {lane: int(tokens * scale) for lane, tokens in own.items()}
    return scaled | {"messages": round(prompt.tokens * scale) - sum(scaled.values())}


def _edit_names(plan: Plan) -> list[str]:
    names = list(plan.draft.names)
    if "stale_reasoning" in plan.context.retry.remedies:
        names.append("reasoning_recovered")
    if plan.context.foreign and "reasoning_stripped" in names:
        names.append("foreign_reasoning_removed")
    return names
