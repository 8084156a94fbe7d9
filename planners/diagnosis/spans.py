"""Where in a sent prompt our edits and markers stand, for drawing it."""

from collections.abc import Iterator

from planners.diagnosis.findings import Span
from planners.edits.model import NO_EDITS
from planners.plan import Plan
from providers.markers import Place, lanes_of, segment_at
from providers.prompt import Prompt

_MOST_SPANS = 16
_LANE_KINDS = ("tools", "instructions", "message")


def locate_edits(plan: Plan) -> list[Span]:
    """In the units of `Draft.tokens`. Of very many, the first and the last are kept."""
    draft = plan.draft
    spans = _join(_edited_segments(plan)) if draft.edits != NO_EDITS or plan.context.unheld else []
    if len(spans) > _MOST_SPANS:
        del spans[_MOST_SPANS // 2 : -_MOST_SPANS // 2]
    ends = (_tokens_up_to(draft.prompt, place) for place in draft.markers)
    spans += [Span("marker", end, end) for end in ends]
    return [Span(span.kind, round(span.start * draft.scale), round(span.end * draft.scale)) for span in spans]


def _edited_segments(plan: Plan) -> Iterator[Span]:
    context, sent, end = plan.context, plan.draft.prompt, 0
    own = context.unheld or context.prompt
    held = {segment.digest for segment in context.prompt.messages} if context.unheld else ()
    lanes = zip(
        _LANE_KINDS,
        (sent.prefix_tools, sent.system, sent.messages),
        (own.prefix_tools, own.system, own.messages),
        strict=True,
    )
    for kind, lane, received in lanes:
        start, end = end, end + lane.tokens
        if lane.digests == received.digests:
            continue
        if kind != "message":
            yield Span(kind, start, end)
            continue
        known = {segment.digest for segment in received}
        for segment in lane:
            if segment.digest not in known:
                inserted = "moved" if segment.is_moved else segment.ours
                name = inserted or ("held" if segment.digest in held else kind)
                yield Span(name, start, start + segment.tokens)
            start += segment.tokens


def _join(spans: Iterator[Span]) -> list[Span]:
    joined: list[Span] = []
    for span in spans:
        touches = joined and (joined[-1].kind, joined[-1].end) == (span.kind, span.start)
        joined.append(Span(span.kind, joined.pop().start, span.end) if touches else span)
    return joined


def _tokens_up_to(prompt: Prompt, place: Place) -> int:
    """Within a segment, by the share of its text."""
    segment, share = segment_at(prompt, place), 1.0
    if place.part < segment.parts - 1:
        sizes = [len(part.text) for part in prompt.dialect.parts(segment.raw)]
        share = sum(sizes[: place.part + 1]) / (sum(sizes) or 1)
    lanes_before = (0, prompt.prefix_tools.tokens, prompt.fixed_tokens)[place.lane]
    before = lanes_before + lanes_of(prompt)[place.lane].tokens_before(place.position)
    return before + round(segment.tokens * share)
