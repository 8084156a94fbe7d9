"""Hold a client's sliding window still for a few turns, by sending again the messages that it dropped.

That is text which the request does not hold, so it needs certainty about whose history it is.
"""

from collections.abc import Sequence
from dataclasses import replace
from math import sqrt

from planners.compaction.triggers import find_limits
from planners.context import PlanContext
from planners.conversation.tails import echoes_reply
from planners.edits.validation import is_valid_history
from planners.sharing.gains import is_cacheable
from providers.profiles.prices import rates_for
from providers.prompt import Prompt, Segment, Segments
from providers.util.hashing import DIGEST_BYTES

MOST_BYTES = 4 << 20
# Without an id, the window must hold this much that the model wrote, which no other caller was given.
_UNIQUE_REPLIES, _UNIQUE_TOKENS = 3, 300


def is_sliding(context: PlanContext) -> bool:
    """Whether the client drops its oldest messages, so that this history may be needed again."""
    at_front = context.rewrote_history and context.match.shared_messages <= _opening_length(
        context.prompt.messages
    )
    return (at_front or context.unheld is not None) and context.prompt.messages.size <= MOST_BYTES


def may_hold(context: PlanContext) -> bool:
    match = context.match
    return is_sliding(context) and context.may_start_text_edit and (context.hints.named or match.rivals == 0)


def has_slid(context: PlanContext) -> bool:
    """Whether a window that is not held has moved once more, as far as the stored outline shows."""
    previous, messages = context.match.previous, context.prompt.messages
    if (
        not (previous and previous.slides and is_sliding(context) and _keeps_instructions(context))
        or context.unheld
    ):
        return False
    kept = messages[context.match.shared_messages : messages.newest_exchange]
    return previous.received.ends_with(kept) and previous.received.count > messages.newest_exchange


def could_hold(context: PlanContext) -> bool:
    """Whether a window that has slid would count as certain. A stream's text is read only when holding."""
    previous, messages = context.match.previous, context.prompt.messages
    assert previous
    by_id, by_text = echoes_reply(context.prompt, previous)
    kept = messages[context.match.shared_messages : messages.newest_exchange]
    is_unread = not (previous.reply_text or context.policy.hold_window)
    return may_hold(context) and _is_certain(context, kept, by_id, by_text or is_unread)


def turns_between_steps(context: PlanContext, dropped: float) -> int:
    """What `_pays` comes to, for a window that drops so many tokens a turn."""
    prompt, rates = context.prompt, rates_for(context.profile, context.prompt.tokens)
    if not dropped or not is_cacheable(context, prompt.tokens):
        return 0
    doubled = prompt.messages.tokens / dropped
    gain = max(0, rates.cache_write - rates.cache_read)
    return int(min(doubled, sqrt(2 * doubled * gain / rates.cache_read) if rates.cache_read else doubled))


def hold_window(context: PlanContext, stored: Sequence[Segment]) -> Prompt | None:
    """The prompt with what was dropped from the `stored` history. None if the window should move on."""
    previous, prompt = context.match.previous, context.prompt
    assert previous
    before = Segments(list(stored[: previous.received.count]))
    if previous.received.shared_messages(before) < previous.received.count:
        return None  # another branch of the conversation has stored its own
    if (dropped := _find_dropped(before, prompt.messages)) is None:
        return None
    held, kept = Segments(before[dropped.start : dropped.stop]), before[dropped.stop :]
    restored = replace(
        prompt, messages=Segments([*before[: dropped.stop], *prompt.messages[dropped.start :]])
    )
    is_certain = _is_certain(context, kept, *echoes_reply(prompt, previous))
    if not (is_certain and _pays(context, held) and is_valid_history(prompt, restored)):
        return None
    over_limit = find_limits(context).tripped(round(restored.tokens * previous.scale), restored.size)
    return (
        None
        if over_limit or len(restored.marks) > max(len(prompt.marks), context.profile.max_markers)
        else restored
    )


def _find_dropped(before: Segments, now: Segments) -> range | None:
    """The messages that went from just after the opening. None if anything else has changed."""
    opening = min(_opening_length(before), len(now))
    start = next((index for index in range(opening) if before[index].digest != now[index].digest), opening)
    end = len(before) - (now.newest_exchange - start)
    same_rest = (
        before.digests[end * DIGEST_BYTES :]
        == now.digests[start * DIGEST_BYTES : now.newest_exchange * DIGEST_BYTES]
    )
    return range(start, end) if start < end < len(before) and same_rest else None


def _is_certain(context: PlanContext, kept: Sequence[Segment], by_id: bool, by_text: bool) -> bool:
    """`by_id` and `by_text` say how the request echoes the stored one's reply."""
    if context.hints.named:
        return True
    if context.changed_template:
        return False  # they may name another customer
    replies = {segment.digest: segment.tokens for segment in kept if segment.role == "assistant"}
    is_unique = len(replies) >= _UNIQUE_REPLIES and sum(replies.values()) >= _UNIQUE_TOKENS
    return (by_id and context.trusts_ids) or (by_text and is_unique)


def _pays(context: PlanContext, held: Segments) -> bool:
    """Move on once reading the held messages has cost as much as writing the window again will."""
    prompt, rates = context.prompt, rates_for(context.profile, context.prompt.tokens)
    previous = context.match.previous
    assert previous
    if not _keeps_instructions(context) or (previous.upstream, previous.model) != (
        context.upstream,
        context.model,
    ):
        return False
    window, turns = prompt.messages.tokens, sum(1 for _ in held.exchanges()) + 1
    if held.tokens > window or not is_cacheable(context, prompt.tokens) or previous.has_expired(context.now):
        return False
    return held.tokens * turns / 2 * rates.cache_read < window * (rates.cache_write - rates.cache_read)


def _keeps_instructions(context: PlanContext) -> bool:
    """Whether they go out as before, perhaps because what varies in them goes beside the turn."""
    rearranged = context.head.edits.rearranged
    return not context.changed_template or bool(
        context.may_rearrange and rearranged and rearranged.beside_turn
    )


def _opening_length(messages: Segments) -> int:
    return next(
        (index for index, segment in enumerate(messages) if segment.role == "assistant"), len(messages)
    )
