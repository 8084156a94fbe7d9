"""One call's report as an answer to "why did the cache miss, and what should I change?"."""

from msgspec import Struct

from planners.draft import Change
from proxy.journal.totals import Totals, failed
from proxy.journal.wording import EDITS, LANES, TRIPS, UNPRICED, cause, dollars
from proxy.report import Report


class Explanation(Struct, frozen=True):
    """Each field is plain text, empty when there is nothing to say."""

    headline: str
    where: str
    tokens: str
    cost: str
    actions: list[str]
    advice: str
    diff: str


def explain(report: Report) -> Explanation:
    reasons = dict.fromkeys((report.reset, report.received_reset))
    return Explanation(
        headline=_headline(report),
        where=_where(report),
        tokens=_tokens(report),
        cost=_cost(report),
        actions=_actions(report),
        advice=" ".join(filter(None, (cause(reason).advice for reason in reasons))),
        diff=report.diff,
    )


def _headline(report: Report) -> str:
    sent, received = report.reset, report.received_reset
    if report.own:
        return f"A call of prefixd's own ({report.identity or report.purpose})."
    if report.ending == "cached":
        return "Answered from the response cache."
    outcome = f" The call failed: {report.ending}, status {report.status}." if failed(report) else ""
    if sent != "none":
        return f"{cause(sent).title} ({sent}).{outcome}"
    if received != "none":
        return f"{cause(received).title} ({received}), but prefixd kept the prefix intact.{outcome}"
    return f"The prefix held.{outcome}"


def _where(report: Report) -> str:
    if not report.broke_lane or report.reset == report.received_reset == "none":
        return ""
    place = f"Lane {report.broke_lane}"
    if report.broke_lane in LANES:
        place += f" ({LANES[report.broke_lane]})"
    if report.broke_segment is not None:
        place += f", segment {report.broke_segment}"
    received, sent = report.received_common_tokens, report.common_tokens
    if received == sent:
        return f"{place}, after {sent:,} tokens in common with the request before."
    return f"{place}, after {received:,} tokens in common with the request before ({sent:,} as sent)."


def _tokens(report: Report) -> str:
    usage = report.usage
    if usage.source == "pending":
        return "Not known yet: the response runs in the background, and is billed when a client fetches it."
    if not usage.input:
        return ""
    source = "" if usage.source == "provider" else f" Source: {usage.source}."
    return (
        f"{usage.input:,} in: {usage.cache_read:,} cached ({usage.cache_read / usage.input:.0%}), "
        f"{usage.cache_write:,} written, {usage.plain:,} plain. {usage.output:,} out.{source}"
    )


def _cost(report: Report) -> str:
    if report.cost is None:
        return UNPRICED if report.unpriced else ""
    text = f"{dollars(report.cost)}."
    if report.miss_cost:
        text = f"{dollars(report.cost)}, of which the miss is an estimated {dollars(report.miss_cost)}."
    if report.own or report.direct_cost is None:
        return text
    saved = Totals.of(report).figures()["estimated_savings"]
    if not saved:
        return f"{text} Going direct: an estimated {dollars(report.direct_cost)} too."
    verdict = f"{dollars(saved)} saved" if saved > 0 else f"prefixd cost {dollars(-saved)} more"
    return f"{text} Going direct: an estimated {dollars(report.direct_cost)}, so {verdict}."


def _actions(report: Report) -> list[str]:
    decided = {change.kind for change in report.changes}
    actions = [_change(change) for change in report.changes]
    actions += [EDITS.get(edit, edit) for edit in report.edits if edit not in decided]
    if report.trip and not report.compacted:
        actions.append(f"compaction ({report.trip}): {report.compaction or 'not run on this request'}")
    actions += [f"skipped a step that failed: {name}" for name in report.planner_errors]
    if not actions and not report.own:
        actions.append(
            "changed nothing, as the mode is `observe`" if report.mode == "observe" else "changed nothing"
        )
    return actions


def _change(change: Change) -> str:
    notes = [TRIPS.get(change.reason, change.reason)] if change.reason else []
    if change.tokens_before != change.tokens_after:
        notes.append(f"{change.tokens_before:,} to {change.tokens_after:,} tokens")
    if change.checkpoint:
        notes.append(f"checkpoint {change.checkpoint}")
    action = EDITS.get(change.kind, change.kind)
    return f"{action} ({'; '.join(notes)})" if notes else action
