"""Cache markers in a prompt: where they stand, and how to add them."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from msgspec import structs

from providers.prompt import Prompt, Segment, Segments
from providers.util.hashing import digest_bytes

TOOLS, SYSTEM, MESSAGES = range(3)


_WHOLE = 1 << 30
_SHARING_MESSAGES = 64  # a shared prefix ends within these


class Place(NamedTuple):
    """The end of a segment, or of one of its parts. Places sort in prompt order."""

    lane: int
    position: int
    part: int = _WHOLE


def lanes_of(prompt: Prompt) -> list[Segments]:
    return [prompt.tools, prompt.system, prompt.messages]


def segment_at(prompt: Prompt, place: Place) -> Segment:
    return lanes_of(prompt)[place.lane][place.position]


def marked_places(prompt: Prompt) -> Iterator[Place]:
    return (Place(lane, index) for lane, segments in enumerate(lanes_of(prompt)) for index in segments.marked)


def shared_ends(prompt: Prompt) -> list[Place]:
    """Where the prefixes end that other requests are known or expected to share."""
    return [
        Place(lane, index, part if part < segment.parts - 1 else _WHOLE)
        for lane, segments in ((SYSTEM, prompt.system), (MESSAGES, prompt.messages[:_SHARING_MESSAGES]))
        for index, segment in enumerate(segments)
        for part in segment.shared_ends
        if segment.markable
    ]


def add_markers(prompt: Prompt, places: list[Place], cache: str, ttl: str) -> Prompt:
    dialect = prompt.dialect
    for place in places:
        segment, part = segment_at(prompt, place), None if place.part == _WHOLE else place.part
        raw = (
            dialect.marked_tool(segment.raw, ttl)
            if place.lane == TOOLS
            else dialect.marked(segment.raw, cache, ttl, part)
        )
        prompt = _with_segment(
            prompt, place, raw, (*segment.marks, ttl) if part is None else (ttl, *segment.marks)
        )
    return prompt


def set_lifetimes(prompt: Prompt, ttl: str) -> Prompt:
    """Give every marker that the prompt has this lifetime."""
    for place in list(marked_places(prompt)):
        segment = segment_at(prompt, place)
        raw = prompt.dialect.retimed(segment.raw, ttl)
        prompt = _with_segment(prompt, place, raw, (ttl,) * len(segment.marks))
    return prompt.dialect.with_request_marks_retimed(prompt, ttl)


def _with_segment(prompt: Prompt, place: Place, raw: bytes, marks: tuple[str, ...]) -> Prompt:
    lanes = lanes_of(prompt)
    segments = lanes[place.lane][:]
    segments[place.position] = structs.replace(
        segments[place.position], raw=raw, key=digest_bytes(raw), size=len(raw), marks=marks
    )
    lanes[place.lane] = Segments(segments)
    return replace(prompt, tools=lanes[0], system=lanes[1], messages=lanes[2])
