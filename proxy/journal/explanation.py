"""One call's report as an answer to "why did the cache miss, and what should I change?"."""

from msgspec import Struct

from planners.diagnosis.findings import Location, Opportunity
from planners.draft import Change
from proxy.journal.failures import FAILURES, failure_kind
from proxy.journal.totals import Totals, failed
from proxy.journal.wording import EDITS, LANES, NO_REMEDY, TRIPS, UNPRICED, cause, dollars, remedy
from proxy.report import Report


class Explanation(Struct, frozen=True):
    """Each field is plain text, empty when there is nothing to say."""

    headline: str
    where: str
    tokens: str
    cost: str
    actions: list[str]
    opportunities: list[str]
    advice: str
    diff: str


def explain(report: Report) -> Explanation:
    return Explanation(
        headline=_headline(report),
        where=_where(report),
        tokens=_tokens(report),
        cost=_cost(report),
        actions=_actions(report),
        opportunities=[_opportunity(found) for found in report.opportunities],
        advice=_advice(report),
        diff=report.diff,
    )


def describe(kind: str, calls: int, tokens: int, at: Location | None) -> str:
    """One sentence on the calls that had an opportunity. `tokens` is their sum."""
    title, each = remedy(kind).title, " each" * (calls > 1)
    these = f"{calls:,} call{'s' * (calls > 1)}"
    place = f", from {name_place(at)} on" if at and at.lane else ""
    if kind == "under_minimum" and tokens:
        return f"{title}: {these} repeated {tokens // calls:,} tokens{each}."
    return (
        f"{title}: {these} could have had {tokens // calls:,} more tokens{each} from the cache{place}."
        if tokens
        else f"{title} ({these})."
    )


def name_place(at: Location) -> str:
    names = {
        "stable": "the system prompt" + f"'s block {at.segment}" * bool(at.segment),
        "tools": f"tool {at.segment}",
    }
    if at.segment is None:
        return LANES.get(at.lane, "")
    segment = names.get(at.lane, f"message {at.segment}")
    return f"line {at.line} of {segment}" if at.line else segment


def _opportunity(found: Opportunity) -> str:
    if found.saving and found.saving < 0:
        return f"`plan` mode would have paid {dollars(-found.saving)} more here, for later calls to read."
    text = describe(found.kind, 1, found.tokens, found.at)
    return f"{text} That would have saved an estimated {dollars(found.saving)}." if found.saving else text


def _advice(report: Report) -> str:
    """The remedies that were found, or else what is generally true of such a reset."""
    if failed(report):
        return FAILURES[failure_kind(report)].advice
    kinds = [found.kind for found in report.opportunities]
    # A changed line counts as new text, however little of it changed, so that loss can be too low.
    is_harmless = report.lost_tokens is not None and report.reset not in ("stable_changed", "compaction")
    if report.reset == "none" or not (kinds or is_harmless):
        kinds += [report.reset, report.received_reset]
    advice = " ".join(filter(None, (remedy(kind).advice for kind in dict.fromkeys(kinds))))
    return advice or NO_REMEDY * (report.reset != "none")


def _headline(report: Report) -> str:
    sent, received = report.reset, report.received_reset
    if failed(report):
        status = f"status {report.status}, " * bool(report.status)
        return f"{FAILURES[failure_kind(report)].title} ({status}{report.ending})."
    if report.own:
        return f"A call of prefixd's own ({report.identity or report.purpose})."
    if report.ending == "cached":
        return "Answered from the response cache."
    settings = ": " + ", ".join(f"`{name}`" for name in report.changed_settings)
    if sent != "none":
        return f"{cause(sent).title} ({sent}){settings * bool(report.changed_settings)}."
    is_unread = not report.usage.cache_read and report.usage.source != "pending"
    if received != "none":
        unread = " Yet no cache read was reported." * is_unread
        return f"{cause(received).title} ({received}), but prefixd kept the prefix intact.{unread}"
    if report.usage.cache_read:
        return "The prefix held."
    if not report.common_tokens:
        return "It was not compared with an earlier request."
    return f"The prompt extended the one before{', yet no cache read was reported' * is_unread}."


def _where(report: Report) -> str:
    if not report.broke_lane or report.reset == report.received_reset == "none":
        return ""
    place = f"Lane {report.broke_lane}"
    if report.broke_lane in LANES:
        place += f" ({LANES[report.broke_lane]})"
    if report.broke_segment is not None:
        place += f", segment {report.broke_segment}"
    if report.broke_line:
        place += f", line {report.broke_line}"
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
