"""Ask for the usage of a stream whose client did not. The relay keeps the extra chunk from the client."""

from planners.finishers.bearings import Bearings
from planners.render import Draft
from planners.situation import Situation


def finish(situation: Situation, bearings: Bearings, draft: Draft) -> Draft:
    prompt = draft.prompt
    if not situation.profile.stream_usage or prompt.fields.get("stream") != b"true":
        return draft
    asking = prompt.dialect.with_stream_usage(prompt)
    return draft.amended(asking, "stream_usage") if asking else draft
