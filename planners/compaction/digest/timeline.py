"""The course of the conversation: what the user said, word for word, and the agent's steps in between."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from msgspec import Struct

from planners.compaction.answers import find_answers
from planners.compaction.clipping import clip, level
from planners.compaction.digest.facts import Facts
from planners.compaction.digest.frames import data_section, marker
from planners.compaction.digest.sources import Source, one_line, readable
from planners.compaction.stubs import describe_attachment
from planners.compaction.tool_output import is_spoken
from providers.content import MEDIA, Message

_REPEAT_CHARS = 200  # a longer text that recurs is boilerplate; a shorter one, like "yes", is an answer
_LEAST_CHARS = 400  # no text is shortened further
_MARKER_CHARS = 25
_QUESTION_CHARS = 240
_MOST_NAMED = 20  # attachments of one message
_FINGERPRINT_CHARS = 100_000


class _Entry(Struct, frozen=True, gc=False):
    index: int
    voice: str  # user, system or steps
    text: str


def render_timeline(
    history: Sequence[Message],
    middle: range,
    outputs: frozenset[int],
    sources: Sequence[Source],
    facts: Sequence[Facts],
    *,
    word_chars: int,
    step_chars: int,
    checkpoint: str,
) -> str:
    said = sorted(
        (*_answers(history, middle, outputs), *_said(history, middle, outputs)), key=lambda e: e.index
    )
    said = _fitted(_without_repeats(said), word_chars, checkpoint)
    answered = {entry.index - 1 for entry in said if entry.voice == "user"}
    headed = {each.source.label for each in facts} - {""}
    own = [s for s in sources if s.own and s.index in middle and s.label not in headed]
    steps = [_Entry(each.source.index, "steps", each.text) for each in facts] + _steps(
        own, answered, step_chars
    )
    sections = []
    for voice, entries in groupby(sorted(said + steps, key=lambda e: e.index), key=lambda e: e.voice):
        if voice == "steps":
            sections.append(data_section(checkpoint, voice, "\n".join(entry.text for entry in entries)))
        else:
            sections += [f"{marker(checkpoint, voice)}\n{entry.text}" for entry in entries]
    return "\n".join(sections)


def _said(history: Sequence[Message], middle: range, outputs: frozenset[int]) -> Iterator[_Entry]:
    for index in middle:
        message = history[index]
        if message.role != "assistant" and index not in outputs:
            voice = "system" if message.role == "system" else "user"
            yield from (
                _Entry(index, voice, part.text) for part in message.parts if part.text and is_spoken(part)
            )
        if attachments := _attachments(message, index in outputs):
            more = f", and {len(attachments) - _MOST_NAMED} more" * (len(attachments) > _MOST_NAMED)
            yield _Entry(index, "steps", f"- removed here: {', '.join(attachments[:_MOST_NAMED])}{more}")


def _attachments(message: Message, is_output: bool) -> list[str]:
    """All of the user's. Tools return many screenshots and search results, so of theirs only the files."""
    names: dict[str, None] = {}
    for part in message.parts:
        is_users = message.role in ("user", "tool") and not (is_output or part.ref)
        is_file = part.kind in MEDIA and (part.name or part.kind != "image")
        if is_file or (is_users and part.kind in ("image", "document", "other")):
            names[describe_attachment(part)] = None
    return list(names)


def _answers(history: Sequence[Message], middle: range, outputs: frozenset[int]) -> Iterator[_Entry]:
    for answer in find_answers(history, outputs):
        if answer.index in middle:
            if question := answer.question:
                lead = f"your call to {question.name[:64]}" if question.kind == "call" else "you said"
                yield _Entry(answer.index, "steps", f"- {lead}: {readable(question)}")
            yield _Entry(answer.index, "user", answer.words)


def _without_repeats(said: list[_Entry]) -> list[_Entry]:
    """Of equal long texts the newest stays, since it may override what was said in between."""
    newest = {(e.voice, e.text): e for e in said if _REPEAT_CHARS < len(e.text) <= _FINGERPRINT_CHARS}
    return [e for e in said if len(e.text) > _FINGERPRINT_CHARS or newest.get((e.voice, e.text), e) is e]


def _fitted(said: list[_Entry], chars: int, checkpoint: str) -> list[_Entry]:
    """The largest pastes are shortened first. Only if that is not enough do the oldest messages go."""
    lengths = [len(entry.text) for entry in said]
    excess = sum(lengths) + _MARKER_CHARS * len(said) - chars
    if excess <= 0:
        return said
    cap = max(int(level(lengths, excess)), _LEAST_CHARS)
    kept: list[_Entry] = []
    for entry in reversed(said):
        text = clip(entry.text, cap, checkpoint)
        chars -= len(text) + _MARKER_CHARS
        if chars < 0:
            note = f"- {len(said) - len(kept)} older messages are left to the checkpoint"
            kept.append(_Entry(entry.index, "steps", note))
            break
        kept.append(_Entry(entry.index, entry.voice, text))
    return kept[::-1]


def _steps(own: list[Source], answered: set[int], chars: int) -> list[_Entry]:
    """The newest calls, and the end of each reply that the user answered: "yes" means nothing alone."""
    steps: dict[str, _Entry] = {}
    for source in own:
        if source.label:
            text = f"- {source.label}"
        elif source.index in answered:
            ending = one_line(source.text[-_QUESTION_CHARS:], _QUESTION_CHARS)
            text = f"- you said: {'…' if len(source.text) > _QUESTION_CHARS else ''}{ending}"
        else:
            continue
        if text not in steps:
            chars -= len(text) + 1
            if chars < 0:
                break
            steps[text] = _Entry(source.index, "steps", text)
    return list(steps.values())[::-1]
