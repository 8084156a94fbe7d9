"""The bytes that go upstream."""

from dataclasses import replace
from itertools import islice

from planners.render_history import merged
from planners.situation import Situation
from providers import rawjson
from providers.prompt import Prompt, Run


def write(situation: Situation, sent: Prompt) -> bytes:
    if situation.profile.strict_turns and sent.messages is not situation.prompt.messages:
        sent = replace(sent, messages=Run(merged(situation, sent.messages.segments)))
    return sent.dialect.write(sent)


def spliced(body: bytes, received: Prompt, sent: Prompt) -> bytes | None:
    """The client's own bytes, if all that we did was to add fields."""
    same_lanes = (
        sent.messages is received.messages and sent.system is received.system and sent.tools is received.tools
    )
    count = len(received.fields)
    if not same_lanes or list(islice(sent.fields.items(), count)) != list(received.fields.items()):
        return None
    added = dict(islice(sent.fields.items(), count, None))
    if not added:
        return body
    if len(body) > rawjson.LARGE_BYTES:
        return None  # splicing holds the interpreter's lock while it copies, and writing does not
    return b",".join((memoryview(body)[: body.rindex(b"}")], rawjson.obj(added)[1:]))
