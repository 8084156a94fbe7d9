"""When to compact: the limits on a prompt's size, and the other reasons for a cut."""

from collections.abc import Iterable
from itertools import islice

from msgspec import Struct
from msgspec.structs import replace

from planners.caching.ttl import is_cold, lifetime_seconds
from planners.calibration import certain_scales, certain_tokens
from planners.compaction.economy import Outlook, worth_compacting
from planners.context import PlanContext
from planners.draft import Draft
from providers.prompt import Segment

DEFAULT_PERCENT = 85
_REAL_GROWTH = 1.1
_MOST_CALLS = 500  # more say nothing new about how long a conversation will go on
_EACH_TRY = 0.5
_SUMMARY_LEAD = 0.85  # of a limit: a model needs a few turns' head start


class Limits(Struct, frozen=True):
    """The guards that apply to one request, and the sizes that its upstream refuses."""

    bytes: int
    percent: int | None  # in tokens
    tokens: int | None
    window: int | None
    refused_bytes: int | None

    @property
    def token_limit(self) -> int | None:
        return min(filter(None, (self.percent, self.tokens)), default=None)

    def tripped(self, tokens: int, size: int) -> str:
        """The name of the first guard that is passed, if any."""
        if size > self.bytes:
            return "bytes"
        if self.percent and tokens > self.percent:
            return "percent"
        return "tokens" if self.tokens and tokens > self.tokens else ""

    def by_guard(self) -> dict[str, int]:
        guards = {"bytes": self.bytes, "percent": self.percent, "tokens": self.tokens}
        return {guard: limit for guard, limit in guards.items() if limit}


def find_limits(context: PlanContext) -> Limits:
    policy, learned, prompt = context.policy, context.learned, context.prompt
    # What the upstream itself has said overrules the price list, but not a smaller setting.
    window = min(filter(None, (policy.window, learned.window)), default=context.profile.window)
    if window and learned.reserves_output:
        window = max(window - prompt.dialect.output_limit(prompt), window // 8)
    # An agent that compacts by itself never will if we go first, and its bodies would grow without end.
    stands_down = context.hints.self_compacting and context.hints.mode != "economy"
    percent = policy.max_percent or (None if stands_down else DEFAULT_PERCENT)
    refused = learned.refused_bytes
    return Limits(
        min(policy.max_bytes, int(refused * 0.85)) if refused else policy.max_bytes,
        int(window * percent / 100) if window and percent else None,
        policy.max_tokens,
        window,
        refused,
    )


def find_reason(context: PlanContext, draft: Draft, limits: Limits) -> str:
    """Why this draft should be compacted now; empty if it should not."""
    remedies, hints = context.retry.remedies, context.hints
    if remedies[-1:] == ("overflow",):
        return "overflow"
    if tripped := tripped_guard(context, draft, limits):
        return tripped
    if context.compaction_requested and not remedies:
        return "manual"
    if hints.mode != "economy" or context.opens or hints.purpose == "compaction":
        return ""
    if is_cold(context, draft.prompt):
        return "resume" if certain_tokens(context, draft) > context.policy.resume_tokens else ""
    return "economy" if worth_compacting(make_outlook(context, draft), context.profile) else ""


def tripped_guard(context: PlanContext, draft: Draft, limits: Limits) -> str:
    """A guess trips none."""
    size = draft.prompt.size
    return limits.tripped(draft.tokens, size) and limits.tripped(certain_tokens(context, draft), size)


def find_coming_reason(context: PlanContext, draft: Draft, tokens: int, size: int, with_summary: bool) -> str:
    """Why a cut should be prepared for the next request. `tokens` includes the reply to this one."""
    if draft.guard.vetoed_at or not expects_next_turn(context):
        return ""
    if draft.guard.compaction == "deferred":
        return draft.guard.trip
    lead = _SUMMARY_LEAD if with_summary else 1
    return find_limits(context).tripped(int(tokens / lead), int(size / lead))


def expects_next_turn(context: PlanContext) -> bool:
    return context.hints.scope != "child" and context.hints.purpose != "compaction" and not context.one_shot


def fits(context: PlanContext, draft: Draft, limits: Limits) -> bool:
    """Whether the upstream would take the draft as it is."""
    in_window = limits.window is None or certain_tokens(context, draft) <= limits.window
    small_enough = limits.refused_bytes is None or draft.prompt.size < limits.refused_bytes
    return draft.guard.trip != "overflow" and in_window and small_enough


def tighten(context: PlanContext, draft: Draft, limits: Limits) -> Limits:
    """A refusal need not say by how much the prompt was too large, so each further try aims much lower."""
    share, prompt = _EACH_TRY ** (context.retry.remedies.count("overflow") - 1), draft.prompt
    if limits.refused_bytes and limits.refused_bytes == context.retry.refused_size:
        fixed = prompt.size - prompt.messages.size
        return replace(limits, refused_bytes=round(fixed + (limits.refused_bytes - fixed) * share))
    scale = context.retry.scales.counted if context.retry.scales else draft.scale
    fixed, window = round(prompt.fixed_tokens * scale), min(limits.window or draft.tokens, draft.tokens)
    return replace(limits, window=round(fixed + (window - fixed) * share))


def standing_veto(context: PlanContext, draft: Draft, limits: Limits) -> int:
    """The size at which a cut gained nothing, until there is a new user message or real growth; else 0."""
    previous, reason = context.match.previous, draft.guard.trip
    if previous is None or certain_tokens(context, draft) > previous.vetoed_at * _REAL_GROWTH:
        return 0
    if reason == "manual" or not fits(context, draft, limits):
        return 0
    new = context.prompt.messages[context.match.shared_messages :]
    stands = reason in ("economy", "resume") or all(segment.role != "user" for segment in new)
    return previous.vetoed_at if stands else 0


def make_outlook(context: PlanContext, draft: Draft) -> Outlook:
    prompt, messages, compaction, scale = (
        context.prompt,
        context.prompt.messages,
        draft.edits.compaction,
        certain_scales(context, draft).counted,
    )
    opening = next(index for index, segment in enumerate(messages) if segment.role == "assistant")
    kept = round((prompt.fixed_tokens + _tokens(messages[:opening])) * scale)
    exchanges, end = [], len(messages)
    for start in islice(messages.exchanges(), _MOST_CALLS):
        exchanges.append(round(_tokens(messages[start:end]) * scale))
        end = start
        if compaction and start < compaction.archived:
            break
    return Outlook(
        tokens=certain_tokens(context, draft),
        kept_tokens=kept,
        exchanges=tuple(exchanges),
        reply_tokens=round(_tokens(s for s in messages[end:] if s.role == "assistant") * scale),
        remainder=max(compaction.tokens_after - kept - exchanges[-1], 1) if compaction else 0,
        long_lived=_is_long_lived(context),
    )


def _is_long_lived(context: PlanContext) -> bool:
    """Whether the client asks for the longer cache lifetime, or we do for it."""
    long, previous = context.profile.long_lifetime, context.match.previous
    ours = context.policy.long_ttl and previous is not None and previous.pauses.long
    return long is not None and (ours or lifetime_seconds(context.profile, context.prompt) == long.seconds)


def _tokens(segments: Iterable[Segment]) -> int:
    return sum(segment.tokens for segment in segments)
