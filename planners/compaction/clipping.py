"""Step 4: the largest texts keep their head and tail, so that the request fits at all."""

from collections.abc import Iterator, Sequence

from planners.compaction.cut import Stub
from planners.compaction.sizes import Size, part_sizes
from planners.compaction.stubs import media_stub
from providers.content import MEDIA, Message, Part

_FLOOR = Size(100, 400)  # below this a clipped text is mostly its notice
_NOTICE_CHARS = 200
_REPLACEABLE = MEDIA | {"text", "call", "result", "document"}


def clip(text: str, chars: int, checkpoint: str) -> str:
    """About `chars` characters, notices included. A text that would not shrink is returned whole."""
    if len(text) <= max(chars, 2 * _NOTICE_CHARS):
        return text
    half = max(chars - _NOTICE_CHARS, _NOTICE_CHARS // 2) // 2
    return (
        f"[prefixd: shortened. The whole text is saved in checkpoint {checkpoint}.]\n{text[:half]}\n"
        f"[prefixd: {len(text) - 2 * half} characters left out]\n{text[-half:]}"
    )


def level(lengths: Sequence[float], excess: float) -> float:
    """The highest cap that takes `excess` off the sum of `lengths`, so that the largest give first."""
    if excess <= 0:
        return float("inf")
    ordered = [*sorted(lengths, reverse=True), 0]
    above = 0.0
    for count, length in enumerate(ordered[:-1], 1):
        above += length
        if (cap := (above - excess) / count) >= ordered[count]:
            return cap
    return 0


def clip_largest(
    history: Sequence[Message], indexes: Sequence[int], excess: Size, checkpoint: str
) -> tuple[Stub, ...]:
    """Stubs that take `excess` off the messages at `indexes`, as far as that can be done."""
    parts = [
        (index, position, part, size)
        for index in indexes
        for position, part, size in _replaceable(history[index])
    ]
    stubs = []
    # An attachment goes whole, so one at a time, oldest first, while they are among the largest parts.
    cap = _cap([size for *_, size in parts], excess)
    for index, position, part, size in parts:
        if part.kind in MEDIA and not size.within(cap) and not excess.within(Size()):
            stubs.append(Stub(index, position, media_stub(part, checkpoint)))
            excess -= size
    texts = [entry for entry in parts if entry[2].kind not in MEDIA]
    cap = _cap([size for *_, size in texts], excess)
    for index, position, part, size in texts:
        if not size.within(cap) and (text := _clip_to(part, size, cap, checkpoint)) is not part.text:
            stubs.append(Stub(index, position, text))
    return tuple(sorted(stubs, key=lambda stub: (stub.index, stub.part)))


def _replaceable(message: Message) -> Iterator[tuple[int, Part, Size]]:
    """The provider would run a call of its own that is still unanswered with whatever arguments it had."""
    answered = {part.ref for part in message.parts if part.kind == "result"}
    for position, (part, size) in enumerate(zip(message.parts, part_sizes(message), strict=True)):
        if part.kind in _REPLACEABLE and not part.fixed and (not part.hosted or part.ref in answered):
            yield position, part, size


def _cap(sizes: list[Size], excess: Size) -> Size:
    return Size(
        max(level([size.tokens for size in sizes], excess.tokens), _FLOOR.tokens),
        max(level([size.bytes for size in sizes], excess.bytes), _FLOOR.bytes),
    )


def _clip_to(part: Part, size: Size, cap: Size, checkpoint: str) -> str:
    share = min(cap.tokens / max(size.tokens, 1), cap.bytes / max(size.bytes, 1))
    return clip(part.text, int(len(part.text) * share), checkpoint)
