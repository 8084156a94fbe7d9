"""Find the request that this one follows, among those stored along its history.

Each request is stored twice: at its own length, where the next turn will look for it, and as a
*continuation* at the start of its newest exchange, where a client that rewrites its tail still finds it.
One that rewrote older messages is also stored where it was recognised, for the next will get no further.
Requests that share a history but differ in anything else sit side by side, under their variants.
"""

import re
from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct

from planners.hints import Hints
from planners.turn import SHORT, Turn, short_trace
from providers.hashing import digest
from providers.lazy import lazy
from providers.prompt import Prompt

CONTINUED = "+"  # ends the field of a continuation
SIBLINGS = 8  # requests kept at one place, so that a look-up costs the same however many open alike

Siblings = Mapping[str, Turn]

_RANDOM_RUN = re.compile(r"[A-Za-z0-9]{8,}")


class Lineage(Struct, frozen=True, kw_only=True):
    parent: Turn | None = None  # whose edits may apply
    previous: Turn | None = None  # the request before this one in its conversation; None if it is the first
    latest: Turn | None = (
        None  # the conversation's newest request, if this one departs before `previous` ends
    )
    reach: int = 0  # how many messages it shares with `parent`
    unique_from: int = 0
    certain: bool = False  # this is the parent's conversation, or a fork of it, beyond doubt
    repeat: bool = False  # the very same request came before
    rewound: bool = False  # and the conversation had moved on from it
    branched: bool = False  # it needs a new id, because a look-alike has the one that it would get
    origin: str = ""  # the field of the request that it continues
    origin_at: int = 0  # and that request's length
    branches: int = 1
    generation: bytes = b""


class Asker:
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


def recognise(asker: Asker, found: Sequence[tuple[int, Siblings]], last_of_session: Turn | None) -> Lineage:
    """`found` holds what is stored at each length of this history, longest first."""
    own = _matches(asker, found, own=True)
    best = next(own, None)
    if best and best.parent and best.reach == asker.length and not best.certain:
        # A look-alike may have got here first, while our own conversation is one step behind.
        behind = next(own, None)
        if behind and behind.parent and behind.parent.conversation != best.parent.conversation:
            overtaken = behind.parent.time > best.parent.time or not best.repeat
            best = behind if overtaken else best
    if best:
        return best
    if last_of_session and (lineage := _by_session(asker, last_of_session)):
        return lineage
    fork = next(_matches(asker, found, own=False), None)
    if fork is None:
        return Lineage(generation=_generation(asker, last_of_session))
    return Lineage(
        parent=fork.parent, reach=fork.reach, unique_from=fork.unique_from, certain=bool(fork.unique_from)
    )


def _matches(asker: Asker, found: Sequence[tuple[int, Siblings]], own: bool) -> Iterator[Lineage]:
    for position, siblings in found:
        turns = {
            field: turn for field, turn in siblings.items() if (turn.identity == asker.hints.identity) == own
        }
        if turns and (lineage := _Place(asker, position, turns).lineage()):
            yield lineage


def _by_session(asker: Asker, last: Turn) -> Lineage | None:
    """Nothing was found along the history. An agent's sub-agents share its id, so openings are new."""
    reach = last.received.shared_messages(asker.prompt.messages)
    if reach == last.received.count:
        return Lineage(parent=last, previous=last, reach=reach, certain=True, generation=last.generation)
    if asker.opening and not asker.hints.declared:
        return None
    parent = None if asker.opening else last
    return Lineage(parent=parent, previous=last, certain=True, generation=_generation(asker, last))


def _generation(asker: Asker, last: Turn | None) -> bytes:
    """A session whose history has shrunk and changed was compacted by its client."""
    if last is None or last.received.count <= asker.length:
        return last.generation if last and not asker.opening else b""
    return asker.prompt.messages.digest()[:SHORT]


class _Place:
    """The requests stored at one length of the history."""

    def __init__(self, asker: Asker, position: int, turns: Siblings) -> None:
        self.asker, self.position, self.turns = asker, position, turns

    def lineage(self) -> Lineage | None:
        ended = [field for field in self.turns if not field.endswith(CONTINUED)]
        fields = ended or list(self.turns)
        field = fields[0] if len(fields) == 1 else max(fields, key=self._rank)
        origin = field.removesuffix(CONTINUED)
        end, onward = self.turns.get(origin), self.turns.get(origin + CONTINUED)
        if end and onward and onward.conversation != end.conversation:
            onward = None  # it continued an earlier look-alike
        if end and self.position == self.asker.length:
            return self._asked_again(end, onward)
        return self._continued(end, onward, origin)

    def _asked_again(self, end: Turn, onward: Turn | None) -> Lineage:
        asker = self.asker
        unique_from = end.unique_from if asker.trusts_ids else 0
        certain = bool(unique_from) or asker.hints.named
        repeat = end.variant == asker.variant
        if asker.hints.declared or unique_from:
            same = True
        elif asker.opening:
            same = not onward and (
                end.template == asker.template if certain else self._same_instructions(end)
            )
        else:
            same = end.template == asker.template
        return Lineage(
            parent=end,
            previous=(onward or end) if same else None,
            reach=self.position,
            unique_from=unique_from,
            certain=certain and same,
            repeat=repeat,
            rewound=same and onward is not None,
            branched=repeat and not same,
            generation=end.generation,
        )

    def _continued(self, end: Turn | None, onward: Turn | None, origin: str) -> Lineage | None:
        asker = self.asker
        reach = max(self.position, onward.received.shared_messages(asker.prompt.messages)) if onward else 0
        unique_from = self._unique_from(end, onward, reach)
        certain = bool(unique_from) or asker.hints.named
        contradicted = bool(end and not certain and end.reply_text and end.reply_text != self._reply_text)
        if end and contradicted and end.template != asker.template:
            return None
        # An id from the reply to `end` says nothing of a continuation that is not seen to hold it.
        same_name = asker.hints.named and onward and onward.identity == asker.hints.identity
        ours = same_name or 0 < unique_from <= reach
        look_alike = bool(onward and not ours and self._is_look_alike(end, onward, reach, certain))
        previous = end if look_alike or not onward else onward
        parent = end if unique_from and not ours else previous or onward
        assert parent
        return Lineage(
            parent=parent,
            previous=previous,
            reach=reach if parent is onward else self.position,
            unique_from=unique_from,
            certain=certain,
            rewound=self.position == asker.length,
            branched=look_alike,
            origin=origin,
            origin_at=self.position,
            branches=onward.branches + 1 if onward else 1,
            generation=parent.generation,
        )

    def _is_look_alike(self, end: Turn | None, onward: Turn, reach: int, certain: bool) -> bool:
        """Whether `onward` is someone else's, rather than a turn that this client has rewritten."""
        asker = self.asker
        if end and certain:
            return end.asked > onward.branches and self.position == asker.prompt.messages.newest_exchange
        if end:
            return end.asked > onward.branches or onward.template != asker.template == end.template
        # Worked examples, then a question: such requests differ in their last message only.
        same_examples = reach >= asker.length - 1 and onward.received.count == asker.length
        return onward.calls == 1 and (same_examples or onward.template != asker.template)

    def _unique_from(self, end: Turn | None, onward: Turn | None, reach: int) -> int:
        if not self.asker.trusts_ids:
            return 0
        if end and end.unique_from:
            return end.unique_from
        if end and (echoed := self._echoed(end)):
            return echoed
        return onward.unique_from if onward and onward.unique_from <= reach else 0

    def _echoed(self, turn: Turn) -> int:
        """The length at which this history holds an id from the turn's reply, or 0."""
        lengths = (self._reply_ids.get(token, 0) for token in turn.reply_ids)
        return next(filter(None, lengths), 0)

    def _rank(self, field: str) -> tuple[bool, bool, bool, bool, float]:
        asker, turn = self.asker, self.turns[field]
        said = bool(turn.reply_text) and turn.reply_text == self._reply_text
        return (
            bool(self._echoed(turn)),
            turn.variant == asker.variant,
            turn.template == asker.template,
            said,
            turn.time,
        )

    def _same_instructions(self, turn: Turn) -> bool:
        return turn.received.system == short_trace(self.asker.prompt.system.segments)

    @lazy
    def _reply(self) -> list[tuple[int, str, str]]:
        """The length, kind and id or text of each part of the reply that follows this place."""
        prompt = self.asker.prompt
        parts: list[tuple[int, str, str]] = []
        for index in range(self.position, self.asker.length):
            if prompt.messages[index].role != "assistant":
                break
            for part in prompt.dialect.parts(prompt.messages[index].raw):
                parts.append((index + 1, part.kind, part.text if part.kind == "text" else part.ref))
        return parts

    @lazy
    def _reply_ids(self) -> dict[bytes, int]:
        return {
            fingerprint(ref): length for length, kind, ref in self._reply if kind in ("call", "reasoning")
        }

    @lazy
    def _reply_text(self) -> bytes:
        return fingerprint("".join(text for _, kind, text in self._reply if kind == "text"))
