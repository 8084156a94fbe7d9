"""Keep the statistics of a set of instructions up to date, and read from them what is still cached."""

from msgspec.structs import replace

from planners.caching.gaps import GapStats
from planners.caching.misses import Side
from planners.caching.pauses import are_gaps_counted, with_arrival
from planners.caching.statistics import RARE_AFTER, TRAFFIC_VERSION, Reuse, Tally, TrafficStats
from planners.context import PlanContext
from planners.conversation.turn import SHORT, Turn
from planners.sharing.shapes import is_new_input, observe_shape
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
    if (reuse := _count_reuse(stats.reuse, context, turn, True, not context.changed_template)) is not None:
        stats = replace(stats, tally=reuse.opening, after_misses=reuse.after_misses)
    return _count_use(_count_values(_count_input(stats, context), context), context, sent)


def count_gaps(stats: GapStats, context: PlanContext, turn: Turn, extends: bool) -> GapStats:
    """`stats` with the gap before a request, and its reply. The same object if they do not count."""
    if not are_gaps_counted(context) or context.match.repeat or context.one_shot:
        return stats
    return with_arrival(stats, context, extends).with_reply(turn.calls_tool)


def count_novel(context: PlanContext, turn: Turn) -> Reuse | None:
    """The statistics of prompts under new instructions, if this request changes them."""
    previous = context.match.previous
    return _count_reuse(
        context.novel, context, turn, context.traffic is None, bool(previous and previous.novel)
    )


def count_family(context: PlanContext, turn: Turn) -> Tally | None:
    """How often the first request under such instructions is extended, if this request changes that."""
    if not context.family:
        return None
    reuse = _count_reuse(Reuse(context.family_openings), context, turn, context.match.previous is None, True)
    return reuse.opening if reuse else None


def _count_reuse(
    reuse: Reuse, context: PlanContext, turn: Turn, offers: bool, may_reuse: bool
) -> Reuse | None:
    """A prompt is counted when it opens a conversation or misses, and again if the next one extends it."""
    previous = context.match.previous
    if previous is None or turn.misses:
        state = turn.misses if previous else None
        return reuse.with_tally(state, reuse.tally(state).with_offer()) if offers else None
    # A second sample of the answer reads the prompt too, but a third shows nothing new.
    is_first_reuse = not context.match.repeat or previous.asked == 1
    if not (may_reuse and is_first_reuse and (previous.calls == 1 or previous.misses)):
        return None
    state = previous.misses or None
    return reuse.with_tally(state, reuse.tally(state).with_reuse())


def _count_input(stats: TrafficStats, context: PlanContext) -> TrafficStats:
    sharing = context.shared_input
    if sharing is None or context.match.previous:
        return stats
    if shape := observe_shape(context, sharing):
        return replace(stats, input_shape=shape, inputs=stats.inputs.with_reuse())
    return replace(stats, inputs=stats.inputs.with_offer()) if is_new_input(context, sharing) else stats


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
