"""How much of a prompt is worth writing to the cache.

A write costs more than plain input and pays only if it is read. Some clients never read theirs: they put
other passages in the instructions on every turn, slide a window, prune old output, or pause for hours.
"""

from typing import Literal

from msgspec import Struct

from planners.caching import ttl
from planners.caching.traffic import fixed_is_warm, in_recent_use
from planners.context import PlanContext
from planners.conversation.turn import Pauses, Turn, count_shared, fixed_digests
from planners.editors.placeholders import MOST_PLACEHOLDERS
from providers.markers import MESSAGES, SYSTEM, TOOLS, Place
from providers.prompt import Prompt

# What kept a request from reading most of the one before. Our own edits and cuts do not count.
Loss = Literal["", "pause", "fixed", "history"]

_START = Place(TOOLS, 0)


class WritePolicy(Struct, frozen=True, kw_only=True):
    """What the finishers need to know about the conversation's use of the cache."""

    shared_messages: int  # how many of its messages the previous request sent too
    rewrites_tail: bool  # this client replaces the end of its history
    pauses: Pauses
    long_ttl: bool
    loss: Loss
    write_limit: Place | None  # from here on, what is written is unlikely to be read


def choose_write_policy(context: PlanContext, sent: Prompt) -> WritePolicy:
    match, previous = context.match, context.match.previous
    shared = previous.sent.shared_messages(sent.messages) if previous else 0
    pauses = ttl.count_pauses(previous, context.profile, context.now)
    long_ttl = context.policy.long_ttl and pauses.long
    loss = _find_loss(context, sent, long_ttl)
    departs = previous is not None and match.shared_messages < previous.received.count and not match.rewound
    return WritePolicy(
        shared_messages=shared,
        rewrites_tail=departs or bool(previous and previous.rewrites),
        pauses=pauses,
        long_ttl=long_ttl,
        loss=loss,
        write_limit=_write_limit(context, sent, loss, shared),
    )


def is_tail_unwritten(context: PlanContext, policy: WritePolicy) -> bool:
    """Whether we keep the newest messages out of the cache, and the client does not mark them either."""
    prompt, cache = context.prompt, context.profile.cache
    held_back = (cache != "automatic" and context.one_shot) or (cache == "markers" and policy.write_limit)
    return bool(held_back) and not (prompt.messages.marked or prompt.dialect.request_marks(prompt))


def _find_loss(context: PlanContext, sent: Prompt, long_ttl: bool) -> Loss:
    previous = context.match.previous
    if previous is None or (previous.upstream, previous.model) != (context.upstream, context.model):
        return ""
    long = context.profile.long_lifetime
    bridged_from_now = long_ttl and long and context.now - previous.time <= long.seconds
    if previous.has_expired(context.now) and not bridged_from_now:
        return "pause"
    if previous.variant != context.variant and _has_new_fixed(context, previous, sent):
        return "fixed"
    return "history" if context.rewrote_history else ""


def _write_limit(context: PlanContext, sent: Prompt, loss: Loss, shared_messages: int) -> Place | None:
    """A single miss may be chance. After two in a row, only what both requests had is written."""
    previous = context.match.previous
    if previous is None:
        return _START if context.one_shot and _is_asked_alone(context) else None
    if not (loss and (previous.lost or previous.unwritten)):
        return None
    if loss == "history":
        return Place(MESSAGES, shared_messages)
    if loss == "pause":
        return Place(MESSAGES, 0) if fixed_is_warm(context, sent, "sent") else _START
    if previous.sent.tools != fixed_digests(sent)[0]:
        return _START
    return Place(SYSTEM, count_shared(previous.sent.system, sent.system.segments))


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
        return context.novel.one_shot
    return context.traffic.is_rare and not in_recent_use(context)
