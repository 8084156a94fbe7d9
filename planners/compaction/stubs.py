"""Step 1: stubs for what an agent no longer needs, or has twice."""

from collections.abc import Iterator, Sequence

from planners.compaction.cut import Stub
from planners.compaction.tasks import task_list
from providers.content import Message, Part

_WORTH_A_STUB = 300  # characters; a stub has about half as many
_ID_CHARS = 64  # some gateways pack a whole signature into a call id
_HASH_CHARS = 1 << 20  # hashing a huge text at once would hold the GIL


def image_stub(checkpoint: str) -> str:
    return f"[prefixd: an image was removed here. It is saved in checkpoint {checkpoint}.]"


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
    replaced: dict[str, bool] = {}  # by call id, for the latest call that had it
    originals: dict[tuple[int, ...], Part] = {}
    for index, position, part in _parts(history, start, end):
        if part.kind == "call":
            replaced[part.ref] = (index, position) != newest_list and bool(task_list(part))
        if part.fixed:
            continue
        if part.kind == "image":
            stubs.append(Stub(index, position, image_stub(checkpoint)))
        elif part.kind not in ("call", "result") or len(part.text) < _WORTH_A_STUB:
            continue
        elif replaced.get(part.ref):
            text = f"[prefixd: a newer task list replaced this one. It is saved in checkpoint {checkpoint}.]"
            stubs.append(Stub(index, position, text))
        elif part.kind == "result":
            fingerprint = _fingerprint(part.text)
            if (original := originals.get(fingerprint)) and original.text == part.text:
                ref = original.ref[:_ID_CHARS]
                text = f"[prefixd: the same as call {ref} returned above. Checkpoint {checkpoint}.]"
                stubs.append(Stub(index, position, text))
            else:
                originals[fingerprint] = part
    return tuple(stubs)


def _parts(history: Sequence[Message], start: int, end: int) -> Iterator[tuple[int, int, Part]]:
    for index in range(start, end):
        for position, part in enumerate(history[index].parts):
            yield index, position, part


def _fingerprint(text: str) -> tuple[int, ...]:
    return tuple(hash(text[at : at + _HASH_CHARS]) for at in range(0, len(text), _HASH_CHARS))
