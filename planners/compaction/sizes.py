"""Sizes in the two units that guards watch, and what a cut does to them."""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from planners.compaction.cut import Cut
from providers.content import Message

_ESCAPING = 1.1  # what JSON adds to typical text
_SAMPLE_CHARS = 100_000


class Size(Struct, frozen=True, gc=False):
    """Either unit is infinite in a budget that does not limit it."""

    tokens: float = 0
    bytes: float = 0

    def __add__(self, other: "Size") -> "Size":
        return Size(self.tokens + other.tokens, self.bytes + other.bytes)

    def __sub__(self, other: "Size") -> "Size":
        return Size(self.tokens - other.tokens, self.bytes - other.bytes)

    def __mul__(self, factor: float) -> "Size":
        return Size(self.tokens * factor, self.bytes * factor)

    def within(self, budget: "Size") -> bool:
        return self.tokens <= budget.tokens and self.bytes <= budget.bytes

    def capped(self, cap: "Size") -> "Size":
        return Size(min(self.tokens, cap.tokens), min(self.bytes, cap.bytes))

    def at_least(self, floor: "Size") -> "Size":
        return Size(max(self.tokens, floor.tokens), max(self.bytes, floor.bytes))


def size_of(messages: Sequence[Message]) -> Size:
    return Size(sum(message.tokens for message in messages), sum(message.size for message in messages))


def text_size(text: str, tokens_per_char: float) -> Size:
    sample = text[:_SAMPLE_CHARS]
    bytes_per_char = len(sample.encode(errors="surrogatepass")) / max(len(sample), 1)
    return Size(tokens_per_char, bytes_per_char * _ESCAPING) * len(text)


def part_sizes(message: Message) -> list[Size]:
    """Images and files state their size; the texts share the rest of the message's by length."""
    stated = total(Size(part.tokens, part.size) for part in message.parts)
    chars = sum(len(part.text) for part in message.parts if not (part.tokens or part.size))
    rest = Size(max(message.tokens - stated.tokens, 0), max(message.size - stated.bytes, 0))
    return [
        Size(part.tokens, part.size) if part.tokens or part.size else rest * (len(part.text) / max(chars, 1))
        for part in message.parts
    ]


def total(sizes: Iterable[Size]) -> Size:
    return sum(sizes, Size())


def size_after(history: Sequence[Message], cut: Cut | None, tokens_per_char: float) -> Size:
    """An estimate of the history as it is sent under `cut`."""
    if cut is None:
        return size_of(history)
    size = (
        size_of(history[: cut.start]) + text_size(cut.digest, tokens_per_char) + size_of(history[cut.end :])
    )
    size += size_of([history[index] for index in cut.retained])
    parts = {index: part_sizes(history[index]) for index in {stub.index for stub in cut.stubs}}
    return size + total(
        text_size(stub.text, tokens_per_char) - parts[stub.index][stub.part] for stub in cut.stubs
    )
