"""Tools go out as they were first sent, and changes are appended where the provider has a way."""

from collections.abc import Sequence

from msgspec.structs import replace

from planners.edits import Edits, ToolChange
from planners.situation import Situation
from planners.turn import short_trace
from providers import rawjson
from providers.hashing import digest
from providers.prompt import Prompt, Segment

MOST_BYTES = 1 << 20  # a longer list is not stored, and goes out as it comes


def plan(situation: Situation, edits: Edits) -> Edits:
    if not is_plain(situation.prompt):
        return withdraw(edits)
    pinned = edits.tools or _sent_before(situation)
    if pinned and (kept := _reconciled(situation, replace(edits, tools=pinned))):
        return kept
    return _in_first_order(situation, withdraw(edits))


def withdraw(edits: Edits) -> Edits:
    return replace(edits, tools=(), tool_changes=()) if edits.tools else edits


def is_plain(prompt: Prompt) -> bool:
    """Deferred tools are the client's own way of keeping its prefix, and twins cannot be told apart."""
    tools = prompt.tools
    return (
        0 < tools.size <= MOST_BYTES
        and prompt.prefix_tools is tools
        and len({tool.name for tool in tools}) == len(tools)
    )


def toolset(prompt: Prompt) -> bytes:
    """Names the tools whatever their order, and that of their keys."""
    return digest(b"".join(sorted(tool.meaning for tool in prompt.prefix_tools))) if prompt.tools else b""


def definitions(tools: Sequence[Segment]) -> tuple[str, ...]:
    """In JSON, without the markers that belong to one request."""
    return tuple(
        (rawjson.replaced(tool.raw, ("cache_control",), None) if tool.marks else tool.raw).decode()
        for tool in tools
    )


def segments(situation: Situation, tools: Sequence[str]) -> list[Segment]:
    return [situation.segmenter.tool(situation.prompt.dialect, tool.encode()) for tool in tools]


def offered(situation: Situation, edits: Edits) -> dict[str, Segment]:
    """The tools that the pinned list and its appended changes give the model."""
    tools = {tool.name: tool for tool in segments(situation, edits.tools)}
    for change in edits.tool_changes:
        tools = {name: tool for name, tool in tools.items() if name not in change.removed}
        tools |= {tool.name: tool for tool in segments(situation, change.added)}
    return tools


def _sent_before(situation: Situation) -> tuple[str, ...]:
    """The other tools of the request before, if they went out just as they are stored."""
    previous, earlier = situation.lineage.previous, situation.earlier_tools
    return earlier if previous and short_trace(segments(situation, earlier)) == previous.sent.tools else ()


def _in_first_order(situation: Situation, edits: Edits) -> Edits:
    first, previous = situation.first_tools, situation.lineage.previous
    received = short_trace(situation.prompt.tools.segments)
    # A conversation that began in its own order stays in it.
    settled = previous.sent.tools == received if previous else situation.has_reasoning
    if not first or settled or not situation.hints.caching:
        return edits
    return edits if short_trace(segments(situation, first)) == received else replace(edits, tools=first)


def _reconciled(situation: Situation, edits: Edits) -> Edits | None:
    """Edits under which the model can call exactly the client's tools; None if the list must change."""
    prompt, profile, dialect = situation.prompt, situation.profile, situation.prompt.dialect
    if edits.tool_changes and not profile.add_tools:
        return None
    have, wanted = offered(situation, edits), {tool.name: tool for tool in prompt.tools}
    added = [tool for name, tool in wanted.items() if name not in have or have[name].meaning != tool.meaning]
    removed = [tool for name, tool in have.items() if name not in wanted]
    if not added and not removed:
        return edits
    if not situation.lineage.certain or not all(tool.function for tool in (*added, *removed)):
        return None
    if removed and not profile.remove_tools:
        can_restrict = profile.restrict_tools and all(tool.function for tool in prompt.tools)
        if not can_restrict or dialect.with_allowed_tools(prompt, list(wanted)) is None:
            return None
        removed = []
    if not added and not removed:
        return edits
    redefines = any(tool.name in have for tool in added)
    if not profile.add_tools or (redefines and not profile.remove_tools) or not situation.insertion_point:
        return None
    change = ToolChange(situation.insertion_point, definitions(added), tuple(tool.name for tool in removed))
    if dialect.tool_change([tool.encode() for tool in change.added], change.removed) is None:
        return None
    return replace(edits, tool_changes=(*edits.tool_changes, change))
