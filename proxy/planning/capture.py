"""With prompt capture on: keep the texts at which a prefix could break, and show what changed."""

import difflib
from collections.abc import Iterator
from itertools import islice

from planners.observation import departed_digest
from planners.turn import SHORT
from providers.dialect import Dialect
from providers.prompt import Segment
from proxy.planning import keys
from proxy.planning.mirror import Mirror
from proxy.planning.plan import FullPlan
from proxy.store.base import Change, Put

_FIELD = "text"
_TTL = 86400
_MOST_CHARS = 200_000
_DIFF_LINES, _LINE_CHARS = 24, 200


async def capture(mirror: Mirror, plan: FullPlan) -> str:
    """A short diff of the first segment that differs from the request before, as received."""
    situation, seen, previous = plan.situation, plan.comparison.received, plan.situation.lineage.previous
    prompt, owner = situation.prompt, situation.conversation
    lanes = {"tools": prompt.prefix_tools, "stable": prompt.system, "messages": prompt.messages}
    new = prompt.messages[prompt.messages.newest_exchange :]
    if seen.reset != "none":
        new += [*prompt.prefix_tools, *prompt.system]
    changes: list[Change] = []
    for segment in new:
        key = keys.captured(situation.tenant, owner, segment.digest[:SHORT])
        changes += [
            Put(key, _FIELD, _text(prompt.dialect, segment).encode(), _TTL),
            Put(key, keys.OWNER, owner.encode(), _TTL),
        ]
    await mirror.write_now(changes)
    if previous is None or seen.segment is None:
        return ""
    departed = departed_digest(previous.received, seen.lane, seen.segment)
    (stored,) = await mirror.read([keys.captured(situation.tenant, previous.conversation, departed)])
    if departed and _FIELD not in stored:
        return ""
    now = "".join(
        _text(prompt.dialect, segment) for segment in lanes[seen.lane][seen.segment : seen.segment + 1]
    )
    return (
        "\n".join(islice(_diff(stored.get(_FIELD, b"").decode(), now), _DIFF_LINES))
        if departed or seen.lane != "messages"
        else ""
    )


def _text(dialect: Dialect, segment: Segment) -> str:
    text = (
        segment.raw.decode() if segment.name else "\n".join(part.text for part in dialect.parts(segment.raw))
    )
    return text[:_MOST_CHARS].encode(errors="replace").decode()


def _diff(before: str, after: str) -> Iterator[str]:
    """From the line at which they part, with long lines cut to where they do."""
    same = next(
        (at for at, pair in enumerate(zip(before, after, strict=False)) if pair[0] != pair[1]),
        min(len(before), len(after)),
    )
    start = max(before.rfind("\n", 0, same) + 1, same - _LINE_CHARS // 2)
    old, new = (text[start:].split("\n")[: _DIFF_LINES * 4] for text in (before, after))
    for line in islice(difflib.unified_diff(old, new, n=1, lineterm=""), 3, None):
        yield line[:_LINE_CHARS]
