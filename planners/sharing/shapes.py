"""Learn from earlier documents where a new one will stop being shared, so that its first call can mark it."""

from planners.caching.statistics import InputShape
from planners.context import PlanContext
from planners.sharing.gains import LEAST_GAIN, live_overlaps
from planners.sharing.index import Sharing
from planners.sharing.text import Text


def expected_prefix(context: PlanContext, sharing: Sharing) -> int:
    """The leading lines that are worth writing though no other request has sent them yet; else 0."""
    traffic = context.traffic
    if sharing.same or not (
        traffic and traffic.input_shape and traffic.inputs.pays(context.profile, default=True)
    ):
        return 0
    return _predict(sharing.text, traffic.input_shape)


def observe_shape(context: PlanContext, sharing: Sharing) -> InputShape | None:
    """Where this input stops repeating an earlier one, if it is the first to repeat so much of it."""
    text, live = sharing.text, live_overlaps(context, sharing)
    count = max((overlap.prefix for overlap in live), default=0)
    peers = [
        overlap
        for overlap in live
        if text.tokens_before[count] - text.tokens_before[overlap.prefix] < LEAST_GAIN
    ]
    if sharing.same or len(peers) != 1 or text.tokens_before[count] < LEAST_GAIN:
        return None
    return InputShape(text.ids[count - 1], sum(end > count for end in _paragraph_ends(text)))


def is_new_input(context: PlanContext, sharing: Sharing) -> bool:
    """Whether no recent input has the part that the learnt shape says others will share."""
    text, shape = sharing.text, context.traffic and context.traffic.input_shape
    count = _predict(text, shape or InputShape(0, 1))
    shared = max((overlap.prefix for overlap in live_overlaps(context, sharing)), default=0)
    return not sharing.same and text.tokens_before[count] - text.tokens_before[shared] >= LEAST_GAIN


def _predict(text: Text, shape: InputShape) -> int:
    """The leading lines that later requests are expected to repeat."""
    if anchored := next(
        (number + 1 for number in reversed(text.written) if text.ids[number] == shape.last_line), 0
    ):
        return anchored
    ends = _paragraph_ends(text)
    return ends[-shape.paragraphs_after - 1] if len(ends) > shape.paragraphs_after else 0


def _paragraph_ends(text: Text) -> list[int]:
    """As numbers of leading lines."""
    lines, written = text.lines, set(text.written)
    return [n + 1 for n in text.written if n + 1 not in written or lines[n + 1][:2] != lines[n][:2]]
