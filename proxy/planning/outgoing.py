"""A finished plan, as the shell sends it and as the report tells it."""

from collections.abc import Mapping

from planners.render import Draft
from planners.writing import spliced, write
from providers.prompt import Prompt
from proxy.planning.contract import Outgoing
from proxy.planning.plan import FullPlan
from proxy.report import Report

_BETAS = "anthropic-beta"


def prepare(plan: FullPlan, draft: Draft, epoch: bytes) -> None:
    situation, received, report = plan.situation, plan.request.received, plan.report
    body = spliced(received.body, situation.prompt, draft.prompt) or write(situation, draft.prompt)
    report.epoch, report.sent_bytes, report.edits = epoch.hex(), len(body), _edit_names(plan, draft)
    _describe(plan, draft.prompt)
    plan.outgoing = Outgoing(
        body,
        draft.headers | beta_header(received.headers, draft.prompt),
        response_headers(report),
        hide_usage="stream_usage" in draft.edits,
        # Without an id to go by, the reply's words tell this conversation from its look-alikes.
        wants_text=not situation.lineage.certain and bool(plan.edits.records or situation.opens),
    )


def beta_header(headers: Mapping[str, str], prompt: Prompt) -> dict[str, str]:
    if not prompt.betas:
        return {}
    betas = (beta.strip() for beta in (*headers.get(_BETAS, "").split(","), *prompt.betas))
    return {_BETAS: ",".join(dict.fromkeys(filter(None, betas)))}


def response_headers(report: Report) -> dict[str, str]:
    return {
        "x-prefixd-plan": report.plan,
        "x-prefixd-conversation": report.conversation or "none",
        "x-prefixd-epoch": report.epoch or "none",
        "x-prefixd-reset": report.reset,
        "x-prefixd-prefix-tokens": str(sum(report.lanes.values())),
        "x-prefixd-common-tokens": str(report.common_tokens),
        "x-prefixd-edits": ",".join(report.edits) or "none",
    }


def lanes(prompt: Prompt, scale: float, has_records: bool = False) -> dict[str, int]:
    """They add up to the whole prompt."""
    searched = prompt.messages if has_records else ()
    records = sum(segment.tokens for segment in searched if segment.ours == "records")
    own = {"stable": prompt.system.tokens, "tools": prompt.prefix_tools.tokens, "records": records}
    scaled = {lane: int(tokens * scale) for lane, tokens in own.items()}
    return scaled | {"messages": round(prompt.tokens * scale) - sum(scaled.values())}


def _edit_names(plan: FullPlan, draft: Draft) -> list[str]:
    names = list(draft.edits)
    if "stale_reasoning" in plan.remedies:
        names.append("reasoning_recovered")
    if plan.situation.foreign and "reasoning_stripped" in names:
        names.append("foreign_reasoning_removed")
    return names


def _describe(plan: FullPlan, sent: Prompt) -> None:
    report, comparison, scale = plan.report, plan.comparison, plan.scale
    report.received_tokens = round(plan.situation.prompt.tokens * scale)
    report.lanes = lanes(sent, scale, bool(plan.edits.records or plan.edits.tool_changes))
    report.prefix_digest = (sent.fixed_digest[:8] + sent.messages.digest()[:8]).hex()
    report.key_digest = comparison.turn.key.hex()
    report.reset, report.received_reset = comparison.sent.reset, comparison.received.reset
    report.common_bytes, report.common_tokens = comparison.sent.size, round(comparison.sent.tokens * scale)
    report.received_common_tokens = round(comparison.received.tokens * scale)
    report.broke_lane, report.broke_segment = comparison.received.lane, comparison.received.segment
