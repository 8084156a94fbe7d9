"""What each remedy would let a call read, beyond what `plan` mode does. Tokens are by our own count."""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from planners.context import PlanContext
from planners.conversation.window import could_hold, has_slid, turns_between_steps
from planners.diagnosis.findings import Location, locate, name_template
from planners.diagnosis.reach import cached_before, planned_reach
from planners.editors.inputs import paying_arrangement
from planners.editors.opening import find_move
from planners.editors.rearrange import floats, pays_at_end, pays_beside_turn
from planners.sharing.gains import (
    LEAST_GAIN,
    find_arrangement,
    is_template,
    live_overlaps,
    tokens_before_input,
)
from planners.sharing.index import Sharing
from planners.sharing.template import Arrangement, recurring_lines, related


class Prospect(NamedTuple):
    """A call as one remedy would have it sent."""

    kind: str
    read: float
    write_end: float | None = None  # None leaves it where it is
    resent: float = 0
    at: Location = Location()
    template: str = ""
    is_in_force: bool = False  # so there is nothing to advise, though this call did not gain yet
    only_writes: bool = False  # this call would have written the prefix, for later ones to read


class _SharedText(NamedTuple):
    """A text of the request, with the recent ones that look like the same template."""

    sharing: Sharing
    lane: str
    before: float  # tokens that precede it
    peers: int
    recurring: set[int]

    def prospect(self, kind: str, read: float) -> Prospect:
        text = self.sharing.text
        varying = next((number for number in text.written if number not in self.recurring), 0)
        return Prospect(
            kind,
            self.before + read,
            at=locate(self.lane, text.lines, varying),
            template=name_template(text.lines[number] for number in sorted(self.recurring)),
            only_writes=self.peers == 1,
        )


def find_prospects(context: PlanContext) -> Iterator[Prospect]:
    """Settings come first, and changes to the client after them."""
    texts = list(_shared_texts(context))
    if context.may_start_text_edit:
        for moved in filter(None, (*(_rearranged(context, text) for text in texts), _opening_moved(context))):
            yield moved._replace(is_in_force=context.may_rearrange)
        if held := _window_held(context):
            yield held
        if context.match.previous and not context.match.proven:
            yield _with_session(context)
    if context.match.previous is None:
        yield from filter(None, map(_moved_by_client, texts))


def _shared_texts(context: PlanContext) -> Iterator[_SharedText]:
    instructions, newest = context.shared_instructions, context.shared_input
    places = []
    if instructions and context.may_change_instructions:
        places.append((instructions, "stable", float(context.prompt.prefix_tools.tokens)))
    if newest and context.match.previous is None:
        places.append((newest, "messages", tokens_before_input(context, newest)))
    for sharing, lane, before in places:
        if peers := related(live_overlaps(context, sharing)):
            yield _SharedText(sharing, lane, before, len(peers), recurring_lines(sharing.text, peers))


def _rearranged(context: PlanContext, text: _SharedText) -> Prospect | None:
    if text.lane == "messages":
        arrangement = paying_arrangement(context, text.sharing, text.before)
    else:
        arrangement = find_arrangement(text.sharing)
    if arrangement is None:
        return None
    if text.lane == "stable" and pays_beside_turn(context, arrangement) and _could_keep_history(context):
        return _beside_turn(context, text, arrangement)
    pays = arrangement.freed_tokens and (text.lane == "messages" or pays_at_end(context, arrangement))
    return text.prospect("rearrange", arrangement.constant_tokens) if pays else None


def _opening_moved(context: PlanContext) -> Prospect | None:
    if not (_could_keep_history(context) and (move := find_move(context))):
        return None
    prompt, messages = context.prompt, context.prompt.messages
    others = prompt.fixed_tokens - messages[move.index].tokens
    # The message that this replaces stood before the question before.
    read, write_end = (
        others + messages.tokens_before(end) for end in (messages.newest_exchange - 1, move.at)
    )
    return Prospect("rearrange", read, write_end, at=Location("messages", move.index))


def _could_keep_history(context: PlanContext) -> bool:
    before = cached_before(context)
    return before is not None and before.toolset == context.toolset


def _beside_turn(context: PlanContext, text: _SharedText, arrangement: Arrangement) -> Prospect:
    messages, kept = context.prompt.messages, context.match.shared_messages
    unwritten = context.instructions.tokens_before[-1] - arrangement.constant_tokens
    if not floats(context, arrangement):
        # The text that this replaces stood after the question before.
        unwritten, kept = 0, next((n + 1 for n in reversed(range(kept)) if messages[n].role == "user"), 0)
    prospect = text.prospect("rearrange", arrangement.constant_tokens + messages.tokens_before(kept))
    write_end = None if context.rewrote_history else context.prompt.tokens - unwritten
    return prospect._replace(write_end=write_end, only_writes=False)


def _moved_by_client(text: _SharedText) -> Prospect | None:
    """Only long runs of lines count, since short ones recur by chance."""
    lines = text.sharing.text
    groups = groupby(lines.written, text.recurring.__contains__)
    runs = [sum(lines.tokens[number] for number in group) * recurs for recurs, group in groups]
    later = sum(run for run in runs[1:] if run >= LEAST_GAIN)
    if not later or not is_template(text.sharing, text.peers, runs[0] + later):
        return None
    return text.prospect("move_line", runs[0] + later)


def _window_held(context: PlanContext) -> Prospect | None:
    """An average turn: most extend the one before and read the held messages, and the rest start afresh."""
    before, prompt = cached_before(context), context.prompt
    if not (before and before.toolset == context.toolset and has_slid(context)):
        return None
    messages, shared = prompt.messages, context.match.shared_messages
    opening, settled = messages.tokens_before(shared), messages.tokens_before(messages.newest_exchange)
    dropped = (messages.tokens - opening) / sum(1 for _ in messages.exchanges())
    if not (turns := turns_between_steps(context, dropped)):
        return None
    is_certain = could_hold(context)
    return Prospect(
        "hold_window" if is_certain else "hold_window_session",
        prompt.fixed_tokens + opening + (settled - opening) * turns / (turns + 1),
        prompt.tokens,
        dropped * turns / 2,
        Location("messages", shared),
        is_in_force=is_certain and context.policy.hold_window,
    )


def _with_session(context: PlanContext) -> Prospect:
    return Prospect("session", planned_reach(context, proven=True))
