"""Keep the statistics of a set of instructions up to date, and read from them what is still cached."""

from msgspec.structs import replace

from planners.caching.misses import Side
from planners.caching.statistics import RARE_AFTER, TRAFFIC_VERSION, Tally, TrafficStats
from planners.context import PlanContext
from planners.conversation.turn import SHORT, Turn
from providers.prompt import Prompt
from providers.util.hashing import digest

_USE_SECONDS = 30  # how stale the note of a prefix's last use may be
_MOST_PREFIXES = 16


def fixed_is_warm(context: PlanContext, prompt: Prompt, side: Side) -> bool:
    """Whether the provider holds these tools and instructions; if `received`, whether it would without us."""
    used = context.traffic.used.get(_prefix_name(context, prompt, side)) if context.traffic else None
    return used is not None and _is_recent(context, used)


def in_recent_use(context: PlanContext) -> bool:
    """Whether these instructions, with any values, are asked often enough to be shared."""
    return _is_recent(context, max(context.traffic.used.values(), default=0)) if context.traffic else False


def count_answer(stats: TrafficStats | None, context: PlanContext, sent: Prompt, turn: Turn) -> TrafficStats:
    """`stats` with one more answered request. The same object if that shows nothing new."""
    stats = stats or TrafficStats(version=TRAFFIC_VERSION, values=context.system.value_ids)
    if context.match.previous is None:
        stats = replace(stats, tally=stats.tally.with_opening())
    elif _continues_an_opening(context, turn):
        stats = replace(stats, tally=stats.tally.with_continuation())
    return _count_use(_count_values(stats, context), context, sent)


def count_novel(context: PlanContext, turn: Turn) -> Tally | None:
    """The tally of conversations under new instructions, if this request changes it."""
    previous = context.match.previous
    if previous is None:
        return context.novel.with_opening() if context.traffic is None else None
    return (
        context.novel.with_continuation() if previous.novel and _continues_an_opening(context, turn) else None
    )


def _continues_an_opening(context: PlanContext, turn: Turn) -> bool:
    """As its second turn, or as a second sample of the answer."""
    previous = context.match.previous
    is_second = previous and previous.calls == 1 and (not context.match.repeat or previous.asked == 1)
    return bool(is_second) and not turn.lost


def _count_values(stats: TrafficStats, context: PlanContext) -> TrafficStats:
    if (varying := context.system.changed_since(stats.values)) - stats.varying:
        stats = replace(stats, varying=stats.varying | varying)
    if context.changed_slots - stats.drifting and not context.match.branched:
        stats = replace(stats, drifting=stats.drifting | context.changed_slots)
    return stats


def _count_use(stats: TrafficStats, context: PlanContext, sent: Prompt) -> TrafficStats:
    prefixes = [_prefix_name(context, context.prompt, "received"), _prefix_name(context, sent, "sent")]
    if all(context.now - stats.used.get(prefix, 0) <= _USE_SECONDS for prefix in prefixes):
        return replace(stats, lone_calls=0) if stats.lone_calls else stats
    used = sorted((stats.used | dict.fromkeys(prefixes, context.now)).items(), key=lambda item: item[1])
    lone_calls = 0 if in_recent_use(context) else min(stats.lone_calls + 1, RARE_AFTER)
    return replace(stats, used=dict(used[-_MOST_PREFIXES:]), lone_calls=lone_calls)


def _prefix_name(context: PlanContext, prompt: Prompt, side: Side) -> bytes:
    return digest(side, context.upstream, context.model, prompt.fixed_digest)[:SHORT]


def _is_recent(context: PlanContext, time: float) -> bool:
    lifetime = context.profile.lifetime
    return lifetime is None or context.now - time < lifetime.seconds
