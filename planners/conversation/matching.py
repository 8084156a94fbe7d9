"""Find the request that this one follows, among those stored along its history.

Each request is stored twice: at its own length, where the next turn will look for it, and as a
*continuation* at the start of its newest exchange, where a client that rewrites its tail still finds it.
One that rewrote older messages is also stored where it was recognised, for the next will get no further.
Requests that share a history but differ in anything else sit side by side, under their variants.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

from msgspec import Struct

from planners.conversation.hints import Hints
from planners.conversation.turn import SHORT, Turn, short_digests
from providers.prompt import Prompt
from providers.util.hashing import digest

CONTINUED = "+"  # ends the field of a continuation
SIBLINGS = 8  # requests kept at one place, so that a look-up costs the same however many open alike
MOST_REPLY_IDS = 4

Siblings = Mapping[str, Turn]

_RANDOM_RUN = re.compile(r"[A-Za-z0-9]{8,}")


class Match(Struct, frozen=True, kw_only=True):
    parent: Turn | None = None  # whose edits may apply
    previous: Turn | None = None  # the request before this one in its conversation; None if it is the first
    latest: Turn | None = (
        None  # the conversation's newest request, if this one departs before `previous` ends
    )
    shared_messages: int = 0  # how many messages it shares with `parent`
    unique_from: int = 0
    proven: bool = False  # this is the parent's conversation, or a fork of it, beyond doubt
    repeat: bool = False  # the very same request came before
    rewound: bool = False  # and the conversation had moved on from it
    branched: bool = False  # it needs a new id, because a look-alike has the one that it would get
    origin: str = ""  # the field of the request that it continues
    origin_at: int = 0  # and that request's length
    branches: int = 1
    rivals: int | None = None  # if it was found by its last messages: how many others fitted too
    generation: bytes = b""
    handed_over: bool = False  # it was found under the tenant of an earlier credential


class MatchQuery:
    """The request to be recognised."""

    def __init__(
        self, prompt: Prompt, hints: Hints, variant: bytes, template: bytes, trusts_ids: bool
    ) -> None:
        self.trusts_ids = trusts_ids  # false once the model has given one id to two callers
        self.prompt, self.hints, self.variant, self.template = prompt, hints, variant, template
        self.length = len(prompt.messages)
        self.opening = not prompt.messages.newest_exchange


def is_unique(token: str) -> bool:
    """Some servers count their calls (`call_0`), and such an id proves nothing."""
    runs = _RANDOM_RUN.findall(token[:200])
    return any(len(set(run)) >= 5 and not (run.isalpha() and run[1:].islower()) for run in runs)


def fingerprint(text: str) -> bytes:
    return digest(text.strip())[:SHORT] if text.strip() else b""


def echoed_ids(query: MatchQuery, position: int) -> list[bytes]:
    """The fingerprints of the first ids in the reply that starts at `position`."""
    return [*_Place(query, position, {}).reply_ids][: 2 * MOST_REPLY_IDS]


def find_match(
    query: MatchQuery, found: Sequence[tuple[int, Siblings]], last_of_session: Turn | None
) -> Match:
    """`found` holds what is stored at each length of this history, longest first."""
    own = _matches(query, found, own=True)
    best = next(own, None)
    if best and best.parent and best.shared_messages == query.length and not best.proven:
        # A look-alike may have got here first, while our own conversation is one step behind.
        behind = next(own, None)
        if behind and behind.parent and behind.parent.conversation != best.parent.conversation:
            overtaken = behind.parent.time > best.parent.time or not best.repeat
            best = behind if overtaken else best
    if best:
        return best
    if last_of_session and (match := _by_session(query, last_of_session)):
        return match
    fork = next(_matches(query, found, own=False), None)
    if fork is None:
        return Match(generation=_generation(query, last_of_session))
    return Match(
        parent=fork.parent,
        shared_messages=fork.shared_messages,
        unique_from=fork.unique_from,
        proven=bool(fork.unique_from),
    )


def _matches(query: MatchQuery, found: Sequence[tuple[int, Siblings]], own: bool) -> Iterator[Match]:
    for position, siblings in found:
        turns = {
            field: turn for field, turn in siblings.items() if (turn.identity == query.hints.identity) == own
        }
        if turns and (match := _Place(query, position, turns).match()):
            yield match


def _by_session(query: MatchQuery, last: Turn) -> Match | None:
    """Nothing was found along the history. An agent's sub-agents share its id, so openings are new."""
    shared_messages = last.received.shared_messages(query.prompt.messages)
    if shared_messages == last.received.count:
        return Match(
            parent=last,
            previous=last,
            shared_messages=shared_messages,
            proven=True,
            generation=last.generation,
        )
    if query.opening and not query.hints.declared:
        return None
    parent = None if query.opening else last
    shared = shared_messages if parent else 0
    return Match(
        parent=parent, previous=last, shared_messages=shared, proven=True, generation=_generation(query, last)
    )


def _generation(query: MatchQuery, last: Turn | None) -> bytes:
    """A session whose history has shrunk and changed was compacted by its client."""
    if last is None or last.received.count <= query.length:
        return last.generation if last and not query.opening else b""
    return query.prompt.messages.digest()[:SHORT]


class _Place:
    """The requests stored at one length of the history."""

    def __init__(self, query: MatchQuery, position: int, turns: Siblings) -> None:
        self.query, self.position, self.turns = query, position, turns

    def match(self) -> Match | None:
        ended = [field for field in self.turns if not field.endswith(CONTINUED)]
        fields = ended or list(self.turns)
        field = fields[0] if len(fields) == 1 else max(fields, key=self._rank)
        origin = field.removesuffix(CONTINUED)
        end, onward = self.turns.get(origin), self.turns.get(origin + CONTINUED)
        if end and onward and onward.conversation != end.conversation:
            onward = None  # it continued an earlier look-alike
        if end and self.position == self.query.length:
            return self._asked_again(end, onward)
        return self._continued(end, onward, origin)

    def _asked_again(self, end: Turn, onward: Turn | None) -> Match:
        query = self.query
        unique_from = end.unique_from if query.trusts_ids else 0
        proven = bool(unique_from) or query.hints.named
        repeat = end.variant == query.variant
        if query.hints.declared or unique_from:
            same = True
        elif query.opening:
            same = not onward and (end.template == query.template if proven else self._same_instructions(end))
        else:
            same = end.template == query.template
        return Match(
            parent=end,
            previous=(onward or end) if same else None,
            shared_messages=self.position,
            unique_from=unique_from,
            proven=proven and same,
            repeat=repeat,
            rewound=same and onward is not None,
            branched=repeat and not same,
            generation=end.generation,
        )

    def _continued(self, end: Turn | None, onward: Turn | None, origin: str) -> Match | None:
        query = self.query
        shared_messages = (
            max(self.position, onward.received.shared_messages(query.prompt.messages)) if onward else 0
        )
        unique_from = self._unique_from(end, onward, shared_messages)
        proven = bool(unique_from) or query.hints.named
        contradicted = bool(end and not proven and end.reply_text and end.reply_text != self._reply_text)
        if end and contradicted and end.template != query.template:
            return None
        # An id from the reply to `end` says nothing of a continuation that is not seen to hold it.
        same_name = query.hints.named and onward and onward.identity == query.hints.identity
        ours = same_name or 0 < unique_from <= shared_messages
        look_alike = bool(onward and not ours and self._is_look_alike(end, onward, shared_messages, proven))
        previous = end if look_alike or not onward else onward
        parent = end if unique_from and not ours else previous or onward
        assert parent
        return Match(
            parent=parent,
            previous=previous,
            shared_messages=shared_messages if parent is onward else self.position,
            unique_from=unique_from,
            proven=proven,
            rewound=self.position == query.length,
            branched=look_alike,
            origin=origin,
            origin_at=self.position,
            branches=onward.branches + 1 if onward else 1,
            generation=parent.generation,
        )

    def _is_look_alike(self, end: Turn | None, onward: Turn, shared_messages: int, proven: bool) -> bool:
        """Whether `onward` is someone else's, rather than a turn that this client has rewritten."""
        query = self.query
        if end and proven:
            return end.asked > onward.branches and self.position == query.prompt.messages.newest_exchange
        if end:
            return end.asked > onward.branches or onward.template != query.template == end.template
        # Worked examples, then a question: such requests differ in their last message only.
        same_examples = shared_messages >= query.length - 1 and onward.received.count == query.length
        return onward.calls == 1 and (same_examples or onward.template != query.template)

    def _unique_from(self, end: Turn | None, onward: Turn | None, shared_messages: int) -> int:
        if not self.query.trusts_ids:
            return 0
        if end and end.unique_from:
            return end.unique_from
        if end and (echoed := self._echoed(end)):
            return echoed
        return onward.unique_from if onward and onward.unique_from <= shared_messages else 0

    def _echoed(self, turn: Turn) -> int:
        """The length at which this history holds an id from the turn's reply, or 0."""
        lengths = (self.reply_ids.get(token, 0) for token in turn.reply_ids)
        return next(filter(None, lengths), 0)

    def _rank(self, field: str) -> tuple[bool, bool, bool, bool, float]:
        query, turn = self.query, self.turns[field]
        said = bool(turn.reply_text) and turn.reply_text == self._reply_text
        return (
            bool(self._echoed(turn)),
            turn.variant == query.variant,
            turn.template == query.template,
            said,
            turn.time,
        )

    def _same_instructions(self, turn: Turn) -> bool:
        return turn.received.system == short_digests(self.query.prompt.system.segments)

    @cached_property
    def _reply(self) -> list[tuple[int, str, str]]:
        """The length, kind and id or text of each part of the reply that follows this place."""
        prompt = self.query.prompt
        parts: list[tuple[int, str, str]] = []
        for index in range(self.position, self.query.length):
            if prompt.messages[index].role != "assistant":
                break
            for part in prompt.dialect.parts(prompt.messages[index].raw):
                parts.append((index + 1, part.kind, part.text if part.kind == "text" else part.ref))
        return parts

    @cached_property
    def reply_ids(self) -> dict[bytes, int]:
        return {
            fingerprint(ref): length for length, kind, ref in self._reply if kind in ("call", "reasoning")
        }

    @cached_property
    def _reply_text(self) -> bytes:
        return fingerprint("".join(text for _, kind, text in self._reply if kind == "text"))
