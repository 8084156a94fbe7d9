"""What changed since the request before, to the line, and how much of the rest could have been read."""

from collections.abc import Sequence
from typing import NamedTuple

from planners.conversation.turn import SHORT, Outline, Turn
from planners.edits.system_text import LINE_BYTES, SystemText
from providers.prompt import Prompt, Segment, Segments


class LineChanges(NamedTuple):
    """Of the instructions, by the numbers of their lines."""

    first: int | None = None  # where they part from the earlier ones
    new: frozenset[int] = frozenset()  # in more than a date, time or nonce


def compare_lines(system: SystemText, before: Turn, earlier_lines: bytes) -> LineChanges:
    """`earlier_lines` are those of `before`, if it had another template and they are still stored."""
    earlier = system.line_ids if before.template == system.template else earlier_lines
    if not (earlier and system.lines):
        return LineChanges()
    slots, known, lines = system.changed_since(before.values), _pieces(earlier, LINE_BYTES), system.lines
    new = frozenset(number for number, line in enumerate(lines) if line.id not in known)
    parted = (
        number
        for number, line in enumerate(lines)
        if not earlier.startswith(line.id, number * LINE_BYTES)
        or any(slot.id in slots for slot in line.slots)
    )
    return LineChanges(next(parted, len(lines) - 1 if len(earlier) > len(system.line_ids) else None), new)


def changed_fixed_tokens(old: Outline, prompt: Prompt, system: SystemText, changes: LineChanges) -> float:
    """The tools and instructions that are new, which no remedy could have had cached."""
    tools, instructions = _unknown(prompt.prefix_tools, old.tools), _unknown(prompt.system, old.system)
    if not instructions or changes.first is None:
        return tools + instructions
    sizes = [len(line.text) + 1 for line in system.lines]
    return tools + min(instructions, prompt.system.tokens * sum(sizes[n] for n in changes.new) / sum(sizes))


def resent_history_tokens(old: Outline, messages: Segments) -> int:
    """The messages that were sent before, wherever they stood."""
    shared = old.shared_messages(messages)
    if shared == old.count:
        return messages.tokens_before(shared)
    named = _pieces(old.newest, SHORT)
    # The outline names only its last messages, and may be as old as the message that changed.
    later = (
        segment.tokens
        for index, segment in enumerate(messages[shared : messages.newest_exchange], shared)
        if segment.digest[:SHORT] in named or shared < index < old.settled or index >= old.count
    )
    return messages.tokens_before(shared) + sum(later)


def _unknown(segments: Sequence[Segment], digests: bytes) -> int:
    known = _pieces(digests, SHORT)
    return sum(segment.tokens for segment in segments if segment.digest[:SHORT] not in known)


def _pieces(joined: bytes, size: int) -> set[bytes]:
    return {joined[start : start + size] for start in range(0, len(joined), size)}
