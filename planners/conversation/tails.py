"""Recognise a client that does not only append, by the last messages of its previous request.

A sliding window, a note that floats at a fixed depth and a pruned history all change early messages, so
nothing is found along their history. What is found here is the same conversation for the journal, for
budgets and for placing markers. Without a session id it is no proof, so no text is inherited by it.
"""

from collections.abc import Iterable
from itertools import islice

from planners.conversation.hints import Hints
from planners.conversation.matching import SIBLINGS, Match, MatchQuery, fingerprint
from planners.conversation.turn import SHORT, Turn
from providers.prompt import Prompt, Segment, Segments

_DISTINCT_TOKENS = 16  # a shorter reply, such as "Done.", ends many conversations' requests
_EVIDENCE_TOKENS = 40
_NEAR = 8  # messages before the newest reply that are compared


def uses_tails(hints: Hints) -> bool:
    """A session id finds only requests with the same instructions. A coding agent keeps those."""
    return hints.declared or not hints.named


def own_tails(messages: Segments) -> list[bytes]:
    """The digests under which a request is filed for the next one to find."""
    starts = list(islice(messages.exchanges(), 2))
    if not starts:
        return []
    reply, inputs = _reply_at(messages, starts[0]), _inputs_before(messages, len(messages))[:1]
    if reply.tokens < _DISTINCT_TOKENS and not reply.calls:
        return inputs
    # A window of one exchange is about to drop this reply.
    return [reply.digest] if len(starts) > 1 else [reply.digest, *inputs]


def earlier_tails(messages: Segments) -> list[bytes]:
    """Those under which the previous request may have been filed. A note may stand after its last input."""
    starts = list(islice(messages.exchanges(), 2))
    replies = [_reply_at(messages, start).digest for start in starts[1:]]
    return [*replies, *_inputs_before(messages, starts[0])] if starts else []


def follow_tail(query: MatchQuery, along: Match, found: Iterable[Turn]) -> Match:
    """`along` is what the history gave. It stands if it has proof, or is the request just before."""
    messages = query.prompt.messages
    before_last = next(islice(messages.exchanges(), 1, None), 0)
    if along.proven or (along.parent and along.shared_messages > before_last):
        return along
    turns = {(turn.time, turn.variant): turn for turn in found if turn.identity == query.hints.identity}
    if not (fitting := _find_preceding(query, turns.values())):
        return along
    turn = max(fitting, key=lambda turn: turn.time)
    rivals = len(fitting) - 1 + (len(turns) >= SIBLINGS)  # a full place may have lost one
    shared = turn.received.shared_messages(messages)
    return Match(
        parent=turn,
        previous=turn,
        shared_messages=shared,
        proven=query.hints.declared,
        generation=turn.generation,
        rivals=rivals,
    )


def echoes_reply(prompt: Prompt, turn: Turn) -> tuple[bool, bool]:
    """Whether the prompt's newest reply holds an id that the turn was given, and whether it is its text."""
    messages = prompt.messages
    reply = (segment for segment in messages[messages.newest_exchange :] if segment.role == "assistant")
    parts = [part for segment in reply for part in prompt.dialect.parts(segment.raw)]
    said = fingerprint("".join(part.text for part in parts if part.kind == "text"))
    by_id = any(fingerprint(part.ref) in turn.reply_ids for part in parts if part.ref)
    return by_id, bool(said) and said == turn.reply_text


def _find_preceding(query: MatchQuery, turns: Iterable[Turn]) -> list[Turn]:
    """By the reply, where it was read. Failing that the client may have edited it, as by cutting out tags."""
    prompt, fitting, edited = query.prompt, [], []
    for turn in (turn for turn in turns if turn.dialect == prompt.dialect.name):
        if any(echoes_reply(prompt, turn)) or (not turn.reply_text and _holds_ending(prompt, turn)):
            fitting.append(turn)
        elif turn.template == query.template and _holds_ending(prompt, turn):
            edited.append(turn)
    return fitting or edited


def _holds_ending(prompt: Prompt, turn: Turn) -> bool:
    """Whether the messages before the prompt's newest reply are the turn's last ones."""
    newest = prompt.messages.newest_exchange
    near = prompt.messages[max(0, newest - _NEAR) : newest]
    common = [segment.tokens for segment in near if segment.digest[:SHORT] in turn.received.newest]
    # Worked examples recur in strangers' requests too, so a first request must be here with its own input.
    if turn.calls == 1 and not any(
        segment.digest[:SHORT] == turn.received.newest[-SHORT:] for segment in near
    ):
        return False
    return len(common) > 1 or sum(common) >= _EVIDENCE_TOKENS


def _reply_at(messages: Segments, start: int) -> Segment:
    """Its last item, since clients may leave out the reasoning before that."""
    while start + 1 < len(messages) and messages[start + 1].role == "assistant":
        start += 1
    return messages[start]


def _inputs_before(messages: Segments, end: int) -> list[bytes]:
    recent = reversed(messages[max(0, end - _NEAR) : end])
    return [segment.digest for segment in recent if segment.role in ("user", "tool")][:2]
