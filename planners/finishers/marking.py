"""Write cache markers into a prompt."""

from collections.abc import Iterator
from dataclasses import replace

from msgspec import structs

from planners.payoff import TOOLS, Place
from providers import rawjson
from providers.hashing import digest_bytes
from providers.prompt import Prompt, Run, Segment


def runs(prompt: Prompt) -> list[Run]:
    """By the lane of a `Place`."""
    return [prompt.tools, prompt.system, prompt.messages]


def segment_at(prompt: Prompt, place: Place) -> Segment:
    return runs(prompt)[place.lane][place.position]


def marked_places(prompt: Prompt) -> Iterator[Place]:
    return (Place(lane, index) for lane, run in enumerate(runs(prompt)) for index in run.marked)


def marked(prompt: Prompt, places: list[Place], cache: str, ttl: str) -> Prompt:
    dialect = prompt.dialect
    for place in places:
        raw = segment_at(prompt, place).raw
        raw = dialect.marked_tool(raw, ttl) if place.lane == TOOLS else dialect.marked(raw, cache, ttl)
        prompt = _with_segment(prompt, place, raw, (ttl,))
    return prompt


def retimed(prompt: Prompt, ttl: str) -> Prompt:
    """Every marker that the prompt has, with this lifetime."""
    for place in list(marked_places(prompt)):
        segment = segment_at(prompt, place)
        raw = prompt.dialect.retimed(segment.raw, ttl)
        prompt = _with_segment(prompt, place, raw, (ttl,) * len(segment.marks))
    if prompt.dialect.request_marks(prompt):
        marker = rawjson.replaced(prompt.fields["cache_control"], ("ttl",), rawjson.dumps(ttl))
        prompt = prompt.with_field("cache_control", marker)
    return prompt


def _with_segment(prompt: Prompt, place: Place, raw: bytes, marks: tuple[str, ...]) -> Prompt:
    lanes = runs(prompt)
    segments = lanes[place.lane][:]
    segments[place.position] = structs.replace(
        segments[place.position], raw=raw, key=digest_bytes(raw), size=len(raw), marks=marks
    )
    lanes[place.lane] = Run(segments)
    return replace(prompt, tools=lanes[0], system=lanes[1], messages=lanes[2])
