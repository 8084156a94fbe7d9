"""How much of a prompt is worth writing to the cache.

A write costs more than plain input and pays only if it is read. So a prompt is written up to the last place
that a later request is expected to reach. For the whole prompt, that is learnt from how often the next
request has extended one in the same state. For a shorter prefix, the evidence is that others have sent it.
"""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from planners.caching.pauses import choose_lifetime
from planners.caching.traffic import fixed_is_warm, in_recent_use
from planners.context import PlanContext
from planners.conversation.turn import Pauses, Turn, fixed_digests
from planners.draft import Draft
from planners.editors.placeholders import MOST_PLACEHOLDERS
from planners.sharing.gains import live_overlaps
from providers.markers import MESSAGES, SYSTEM, TOOLS, Place, shared_ends
from providers.prompt import Prompt

# What kept a request from reading all of the one before. Our own edits and cuts do not count.
Miss = Literal["", "pause", "fixed", "history"]

_NOTHING = Place(TOOLS, -1)


class WritePolicy(Struct, frozen=True, kw_only=True):
    """What the finishers need to know about the conversation's use of the cache."""

    shared_messages: int  # how many of its messages the previous request sent too
    rewrites_tail: bool  # this client has replaced the end of its history before
    pauses: Pauses
    extends: bool  # it would read all of the previous request, if that is still cached
    misses: int  # in a row, with this request's
    last_write: Place | None  # None if the whole prompt is worth writing


def choose_write_policy(context: PlanContext, sent: Prompt) -> WritePolicy:
    previous = context.match.previous
    shared = previous.sent.shared_messages(sent.messages) if previous else 0
    change = _find_change(context, sent)
    pauses = choose_lifetime(context, sent, extends=not change)
    miss = "pause" if _is_lost_to_pause(context, pauses) else change
    misses = previous.misses + 1 if previous and miss else 0
    last_write = None
    if not _whole_pays(context, misses):
        last_write = max(_lasting_prefixes(context, sent, miss, shared), default=_NOTHING)
    return WritePolicy(
        shared_messages=shared,
        rewrites_tail=_departs(context) or bool(previous and previous.rewrites),
        pauses=replace(pauses, long=False) if last_write else pauses,
        extends=not change,
        misses=misses,
        last_write=last_write,
    )


def find_provisional(context: PlanContext, draft: Draft) -> int | None:
    """The first message that holds text of ours which the next request may not repeat there."""
    messages, rearranged = draft.prompt.messages, draft.edits.rearranged
    if draft.edits.moved_opening or (rearranged and rearranged.beside_turn):
        return next((index for index in reversed(range(len(messages))) if messages[index].is_moved), None)
    records = draft.edits.records
    if not records or (context.match.proven and not any(record.replaceable for record in records)):
        return None
    return draft.newest_records


def is_tail_unwritten(context: PlanContext, policy: WritePolicy) -> bool:
    """Whether we keep the newest messages out of the cache, and the client does not mark them either."""
    prompt = context.prompt
    held_back = policy.last_write and context.profile.cache != "automatic"
    return bool(held_back) and not (prompt.messages.marked or prompt.dialect.request_marks(prompt))


def _whole_pays(context: PlanContext, misses: int) -> bool:
    previous = context.match.previous
    if previous is None:
        return not context.one_shot
    # Without evidence, a single miss is put down to chance.
    default = misses == 1 and not previous.unwritten
    return not misses or context.reuse_tally(misses).pays(context.profile, default=default)


def _lasting_prefixes(context: PlanContext, sent: Prompt, miss: Miss, shared: int) -> Iterator[Place]:
    """The ends that a later request is expected to reach, though it will not extend this one."""
    previous, tools_end, fixed_end = context.match.previous, Place(SYSTEM, -1), Place(MESSAGES, -1)
    if miss == "pause":
        yield from [fixed_end] * fixed_is_warm(context, sent, "sent")
        return
    yield from (end for end in shared_ends(sent) if end.lane == SYSTEM or not previous)
    if previous is None:
        sharing = context.shared_instructions
        yield from [tools_end] * bool(sharing and live_overlaps(context, sharing))
        if not _is_asked_alone(context):
            # Worked examples are the history that this request shares with a stranger's.
            yield Place(MESSAGES, min(context.match.shared_messages, len(sent.messages)) - 1)
    elif miss == "fixed":
        yield from [tools_end] * (previous.sent.tools == fixed_digests(sent)[0])
    elif context.rewrote_history:
        yield Place(MESSAGES, shared - 1)
        # If all that it rewrites is a message that we have moved, the history before that lasts.
        newest = enumerate(sent.messages[sent.messages.newest_exchange :], sent.messages.newest_exchange)
        yield from (Place(MESSAGES, index - 1) for index, each in newest if each.is_moved and not each.ours)
    else:  # it replaces its last few messages each time
        depth = previous.received.count - context.match.shared_messages
        ours = sum(segment.ours == "records" for segment in sent.messages[sent.messages.newest_exchange :])
        yield Place(MESSAGES, max(shared, len(sent.messages) - ours - depth) - 1)


def _is_lost_to_pause(context: PlanContext, pauses: Pauses) -> bool:
    previous, long = context.match.previous, context.profile.long_lifetime
    if previous is None or (previous.upstream, previous.model) != (context.upstream, context.model):
        return False
    bridged_from_now = pauses.long and long and context.now - previous.time <= long.seconds
    return previous.has_expired(context.now) and not bridged_from_now


def _find_change(context: PlanContext, sent: Prompt) -> Miss:
    previous = context.match.previous
    if previous is None or (previous.upstream, previous.model) != (context.upstream, context.model):
        return ""
    if previous.variant != context.variant and _has_new_fixed(context, previous, sent):
        return "fixed"
    return "history" if _departs(context) else ""


def _departs(context: PlanContext) -> bool:
    """Whether the client has changed a message that it sent last time, and gone on."""
    match = context.match
    return (
        match.previous is not None
        and match.shared_messages < match.previous.received.count
        and not match.rewound
    )


def _has_new_fixed(context: PlanContext, previous: Turn, sent: Prompt) -> bool:
    """Values get placeholders, and a client that goes back and forth between a few sets finds each warm."""
    if (previous.sent.tools, previous.sent.system) == fixed_digests(sent):
        return False
    alike = previous.template == context.system.template and previous.toolset == context.toolset
    if alike and len(context.changed_slots) <= MOST_PLACEHOLDERS:
        return False
    return not fixed_is_warm(context, sent, "sent")


def _is_asked_alone(context: PlanContext) -> bool:
    """Whether no other request is likely to bring these instructions while the cache holds them."""
    if context.traffic is None:
        return not context.reuse_tally(None).pays(context.profile, default=True)
    return context.traffic.is_rare and not in_recent_use(context)
