"""Step 1: stubs for what an agent no longer needs, or has twice."""

from collections import Counter
from collections.abc import Iterator, Sequence

from planners.compaction.answers import persons_words
from planners.compaction.cut import Stub
from planners.compaction.digest.sources import one_line
from planners.compaction.tasks import task_list
from providers.content import MEDIA, Message, Part

_WORTH_A_STUB = 300  # characters; a stub has fewer
_ID_CHARS = 64  # some gateways pack a whole signature into a call id
_CALL_CHARS, _NAME_CHARS = 80, 120
_HASH_CHARS = 1 << 20  # hashing a huge text at once would hold the GIL
_NOUNS = {
    "image": "an image",
    "audio": "a recording",
    "video": "a video",
    "file": "a file",
    "document": "a document",
}


def describe_attachment(part: Part) -> str:
    noun = _NOUNS.get(part.kind, "an attachment")
    return f"{noun} ({one_line(part.name, _NAME_CHARS)})" if part.name else noun


def media_stub(part: Part, checkpoint: str) -> str:
    return f"[prefixd: {describe_attachment(part)} was removed here. It is saved in checkpoint {checkpoint}.]"


def stale_parts(history: Sequence[Message], start: int, end: int, checkpoint: str) -> tuple[Stub, ...]:
    """Stubs for messages `start` up to `end`, all of which stay in the prompt."""
    newest_list = max(
        (
            (index, position)
            for index, position, part in _parts(history, start, len(history))
            if task_list(part)
        ),
        default=None,
    )
    stubs = []
    calls: list[Part] = []
    latest: dict[str, int] = {}  # by id, the place in `calls` of the latest call that had it
    uses = Counter(ref for message in history for ref in _call_ids(message))
    made_in: dict[str, int] = {}
    replaced: dict[str, bool] = {}
    originals: dict[tuple[int, ...], tuple[str, int]] = {}
    for index, position, part in _parts(history, start, end):
        if part.kind == "call" and made_in.get(part.ref) != index:  # a call can have several parts
            made_in[part.ref] = index
            replaced[part.ref] = (index, position) != newest_list and bool(task_list(part))
            latest[part.ref] = len(calls)
            calls.append(part)
        if part.fixed:
            continue
        if part.kind in MEDIA:
            stubs.append(Stub(index, position, media_stub(part, checkpoint)))
        elif (
            part.kind not in ("call", "result")
            or len(part.text) < _WORTH_A_STUB
            or part.ref not in latest
            or (part.kind == "result" and persons_words(part, calls[latest[part.ref]]))
        ):
            continue
        elif replaced[part.ref]:
            text = f"[prefixd: a newer task list replaced this one. It is saved in checkpoint {checkpoint}.]"
            stubs.append(Stub(index, position, text))
        elif part.kind == "result":
            here = latest[part.ref]
            text, first = originals.setdefault(_fingerprint(part.text), (part.text, here))
            if first < here and text == part.text:
                source = _name_call(calls[first], uses[calls[first].ref] == 1, here - first)
                stubs.append(
                    Stub(index, position, f"[prefixd: the same as {source}. Checkpoint {checkpoint}.]")
                )
    return tuple(stubs)


def _name_call(call: Part, has_own_id: bool, distance: int) -> str:
    """Some servers give every call one id, and some chat templates show none."""
    made = one_line(f"{call.name[:_ID_CHARS]} {call.text[: 4 * _CALL_CHARS]}", _CALL_CHARS)
    if has_own_id:
        return f"call {call.ref[:_ID_CHARS]} to {made} returned above"
    return f"{made} returned {distance} call{'s' * (distance > 1)} before this one"


def _call_ids(message: Message) -> set[str]:
    return {part.ref for part in message.parts if part.kind == "call"}


def _parts(history: Sequence[Message], start: int, end: int) -> Iterator[tuple[int, int, Part]]:
    for index in range(start, end):
        for position, part in enumerate(history[index].parts):
            yield index, position, part


def _fingerprint(text: str) -> tuple[int, ...]:
    return tuple(hash(text[at : at + _HASH_CHARS]) for at in range(0, len(text), _HASH_CHARS))
