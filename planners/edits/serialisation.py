"""The bytes that go upstream."""

from dataclasses import replace
from functools import partial
from itertools import pairwise

from planners.context import PlanContext
from providers.prompt import Prompt, Segment, Segments


def serialise(context: PlanContext, sent: Prompt) -> bytes:
    if context.profile.strict_turns and sent.messages is not context.prompt.messages:
        sent = replace(sent, messages=Segments(_merge_insertions(context, sent.messages.segments)))
    return sent.dialect.write(sent)


def _merge_insertions(context: PlanContext, segments: list[Segment]) -> list[Segment]:
    """Fold what we inserted into its neighbours, for templates that demand alternating roles."""
    dialect, result = context.prompt.dialect, segments[:1]
    for before, segment in pairwise(segments):
        last = result[-1]
        in_one_turn = last.role in ("user", "tool") and segment.role == "user"
        if in_one_turn and (before.ours or segment.ours) and not (last.lasting or segment.lasting):
            join = partial(dialect.joined, last.raw, segment.raw)
            result[-1] = context.segmenter.build(dialect, ("joined", last.key, segment.key), join)
        else:
            result.append(segment)
    return result
