"""How far a prompt is worth writing to the cache.

A write costs more than plain input and pays only if it is read. Some clients never read theirs: they put
other passages in the instructions on every turn, slide a window, prune old output, or pause for hours.
"""

from typing import Literal, NamedTuple

from planners.editors.placeholders import MOST_PLACEHOLDERS
from planners.editors.tools import toolset
from planners.situation import Situation
from planners.turn import Turn, fixed_traces, shared
from planners.warmth import fixed_is_warm, in_recent_use
from providers.prompt import Prompt

TOOLS, SYSTEM, MESSAGES = range(3)

# What kept a request from reading most of the one before. Our own edits and cuts do not count.
Loss = Literal["", "pause", "fixed", "history"]


class Place(NamedTuple):
    lane: int
    position: int


_START = Place(TOOLS, 0)


def loss_of(situation: Situation, sent: Prompt, long_ttl: bool) -> Loss:
    previous = situation.lineage.previous
    if previous is None or (previous.upstream, previous.model) != (situation.upstream, situation.model):
        return ""
    long = situation.profile.long_lifetime
    bridged_from_now = long_ttl and long and situation.now - previous.time <= long.seconds
    if previous.has_expired(situation.now) and not bridged_from_now:
        return "pause"
    if previous.variant != situation.variant and _has_new_fixed(situation, previous, sent):
        return "fixed"
    return "history" if situation.rewrote_history else ""


def horizon(situation: Situation, sent: Prompt, loss: Loss, shared_messages: int) -> Place | None:
    """One loss says little. After two in a row, only what both requests had is expected to last."""
    previous = situation.lineage.previous
    if previous is None:
        return _START if situation.one_shot and _is_asked_alone(situation) else None
    if not (loss and (previous.lost or previous.unwritten)):
        return None
    if loss == "history":
        return Place(MESSAGES, shared_messages)
    if loss == "pause":
        return Place(MESSAGES, 0) if fixed_is_warm(situation, sent, "sent") else _START
    if previous.sent.tools != fixed_traces(sent)[0]:
        return _START
    return Place(SYSTEM, shared(previous.sent.system, sent.system.segments))


def _has_new_fixed(situation: Situation, previous: Turn, sent: Prompt) -> bool:
    """Values get placeholders, and a client that goes back and forth between a few sets finds each warm."""
    if (previous.sent.tools, previous.sent.system) == fixed_traces(sent):
        return False
    alike = previous.template == situation.system.template and previous.toolset == toolset(situation.prompt)
    if alike and len(situation.restless) <= MOST_PLACEHOLDERS:
        return False
    return not fixed_is_warm(situation, sent, "sent")


def _is_asked_alone(situation: Situation) -> bool:
    """Whether no other request is likely to bring these instructions while the cache holds them."""
    if situation.habit is None:
        return situation.novel.one_shot
    return situation.habit.is_rare and not in_recent_use(situation)
