"""With prompt capture on: keep the texts at which a prefix could break, and show what changed."""

import difflib
from collections.abc import Iterator
from itertools import islice

from msgspec.structs import replace

from planners.caching.misses import departed_digest
from planners.conversation.turn import SHORT
from planners.diagnosis.findings import Diagnosis
from planners.plan import Plan
from providers.dialect import Dialect
from providers.prompt import Segment
from providers.util import rawjson
from proxy.planning.call import Call
from proxy.planning.state import keys
from proxy.planning.state.overlay import StoreOverlay
from proxy.store.base import Change, Put

_FIELD = "text"
_FIRST = b""  # the key of the first message, whose own digest later turns do not keep
_TTL = 86400
_MOST_CHARS, _MOST_TEXTS = 200_000, 256
_DIFF_LINES, _LINE_CHARS = 24, 200


async def capture(overlay: StoreOverlay, call: Call, plan: Plan) -> str | None:
    """Stores the request's texts, and gives the earlier text that stood where its prefix broke."""
    before = await _departed_text(overlay, plan)
    await overlay.write_now(await call.compute(lambda: list(_new_texts(plan))))
    return before


async def add_diff(call: Call, plan: Plan, before: str, diagnosis: Diagnosis) -> Diagnosis:
    """A short diff of the first segment that differs from the request before, as received."""
    seen, prompt = plan.received, plan.context.prompt
    if seen.segment is None:
        return diagnosis
    lane = {"tools": prompt.prefix_tools, "stable": prompt.system, "messages": prompt.messages}[seen.lane]
    after = await call.compute(_text, prompt.dialect, lane[seen.segment]) if seen.segment < len(lane) else ""
    differing = (at for at, (old, new) in enumerate(zip(before, after, strict=False)) if old != new)
    same = next(differing, min(len(before), len(after)))
    line = diagnosis.line or after.count("\n", 0, same) + 1
    return replace(diagnosis, line=line, diff="\n".join(islice(_diff(before, after, same), _DIFF_LINES)))


async def _departed_text(overlay: StoreOverlay, plan: Plan) -> str | None:
    """What stood where the prefix broke: empty if nothing did, None if it was not captured."""
    seen, previous = plan.received, plan.context.match.previous
    if previous is None or seen.segment is None:
        return None
    name = departed_digest(previous.received, seen.lane, seen.segment)
    if not name and (seen.lane, seen.segment) != ("messages", 0):
        return None if seen.lane == "messages" else ""
    key = keys.captured(plan.context.tenant, previous.conversation, name or _FIRST)
    (stored,) = await overlay.read([key])
    return stored[_FIELD].decode() if _FIELD in stored else None


def _new_texts(plan: Plan) -> Iterator[Change]:
    context, seen = plan.context, plan.received
    prompt, owner = context.prompt, context.conversation
    known = context.match.shared_messages if context.match.previous else 0
    new = prompt.messages[known:][-_MOST_TEXTS:]
    if seen.reset != "none":
        new += [*prompt.prefix_tools[:_MOST_TEXTS], *prompt.system[:_MOST_TEXTS]]
    named = {segment.digest[:SHORT]: segment for segment in new}
    if prompt.messages and not known:
        named[_FIRST] = prompt.messages[0]
    for name, segment in named.items():
        key = keys.captured(context.tenant, owner, name)
        yield Put(key, _FIELD, _text(prompt.dialect, segment).encode(), _TTL)
        yield Put(key, keys.OWNER, owner.encode(), _TTL)


def _text(dialect: Dialect, segment: Segment) -> str:
    text = segment.raw.decode() if segment.name else "\n".join(_format_parts(dialect, segment))
    return text[:_MOST_CHARS].encode(errors="replace").decode()


def _format_parts(dialect: Dialect, segment: Segment) -> Iterator[str]:
    """As it is hashed: two calls or two images may differ in nothing but their names."""
    for located in dialect.locate(rawjson.loads(segment.raw)):
        part = located.identity or located.part
        label = " ".join(filter(None, (part.kind, part.name[:64], part.ref[:64])))
        yield part.text if part.kind == "text" else f"[{label}]\n{part.text}" if part.text else f"[{label}]"


def _diff(before: str, after: str, same: int) -> Iterator[str]:
    """From the line at which they part, after `same` characters, with long lines cut to where they do."""
    start = max(before.rfind("\n", 0, same) + 1, same - _LINE_CHARS // 2)
    old, new = (text[start:].split("\n")[: _DIFF_LINES * 4] if text else [] for text in (before, after))
    for line in islice(difflib.unified_diff(old, new, n=1, lineterm=""), 3, None):
        yield line if len(line) <= _LINE_CHARS else f"{line[:_LINE_CHARS]}…"
