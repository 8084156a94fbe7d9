"""The instructions, or a request's newest input, as hashed lines."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from heapq import nsmallest
from itertools import accumulate
from zlib import crc32

from planners.edits.system_text import MOST_BYTES, MOST_LINES, Line
from planners.sharing.blocks import Block, find_blocks
from providers.prompt import Prompt, Segment
from providers.util import rawjson
from providers.util.hashing import digest

MIN_PROMPT_TOKENS = 700  # no provider caches much less, and a server gains little from it
_MIN_INPUT_TOKENS = 256
_MOST_MESSAGES = 32  # worked examples; a longer history is a conversation, which shares by its own prefix
_SAMPLED_LINES = 3
_CHARS_A_TOKEN = 4


class Text:
    """Lines in prompt order. The hashes are short, since a collision can only cost a cache miss."""

    def __init__(self, lines: Sequence[Line], segments: Sequence[Segment], weights: Sequence[int]) -> None:
        self.lines = lines
        self.ids = [crc32(line.id) for line in lines]
        self.written = [n for n, line in enumerate(lines) if line.text.strip() or not line.is_text]
        totals: Counter[int] = Counter()
        for line, weight in zip(lines, weights, strict=True):
            totals[line.segment] += weight
        self.tokens = [
            segments[line.segment].tokens * weight / totals[line.segment]
            for line, weight in zip(lines, weights, strict=True)
        ]

    @cached_property
    def prefixes(self) -> list[int]:
        """For each line, a hash of the text up to its end."""
        hashes, value, place = [], 0, None
        for line in self.lines:
            value = crc32(line.id, value ^ (place != (line.segment, line.part)))
            place = (line.segment, line.part)
            hashes.append(value)
        return hashes

    @cached_property
    def tokens_before(self) -> list[float]:
        """By number of lines."""
        return [0.0, *accumulate(self.tokens)]

    @cached_property
    def anchors(self) -> list[int]:
        """A few lines that texts which share much are likely to agree on: both ends, and a min-hash."""
        ids, tokens, written = self.ids, self.tokens, self.written
        sampled = nsmallest(_SAMPLED_LINES, written, key=lambda n: ids[n] / (tokens[n] or 1))
        return list(dict.fromkeys(ids[n] for n in (*written[:1], *written[-1:], *sampled)))

    @cached_property
    def blocks(self) -> list[Block]:
        return find_blocks(self.lines)

    def last_written(self, count: int) -> int:
        """`count`, less the blank lines with which the first `count` end."""
        while count and self.lines[count - 1].is_text and not self.lines[count - 1].text.strip():
            count -= 1
        return count


def instruction_text(lines: Sequence[Line], prompt: Prompt) -> Text:
    return Text(lines, prompt.system, [len(line.text) + 1 for line in lines])


def newest_input(prompt: Prompt) -> range:
    """The user's messages with which the request ends, before any prefill or closing instruction."""
    messages = prompt.messages
    end = len(messages)
    while end and messages[end - 1].role in ("assistant", "system"):
        end -= 1
    start = end
    while start and messages[start - 1].role == "user":
        start -= 1
    return range(start, end)


def input_text(prompt: Prompt) -> Text | None:
    """None unless the newest input could be a filled-in template. A line's `segment` is its message."""
    if len(prompt.messages) > _MOST_MESSAGES or prompt.tokens < MIN_PROMPT_TOKENS:
        return None
    indexes = newest_input(prompt)
    if sum(prompt.messages[index].tokens for index in indexes) < _MIN_INPUT_TOKENS:
        return None
    lines, weights, chars = [], [], 0
    for index in indexes:
        for number, located in enumerate(prompt.dialect.numbered(rawjson.loads(prompt.messages[index].raw))):
            if (part := located.part).kind != "text":
                identity = located.identity or part
                name = digest(identity.name, identity.text)
                lines.append(Line(index, number, "", name, (), is_text=False))
                weights.append(part.tokens * _CHARS_A_TOKEN or len(part.text) + 1)
                continue
            chars += len(part.text)
            if chars > 4 * MOST_BYTES or len(lines) + part.text.count("\n") > MOST_LINES:
                return None
            for text in part.text.split("\n"):
                lines.append(Line(index, number, text, text.encode(errors="surrogatepass") + b"\n", ()))
                weights.append(len(text) + 1)
    return Text(lines, prompt.messages, weights) if lines else None
