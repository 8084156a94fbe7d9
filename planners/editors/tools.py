"""Tools go out as they were first sent, and changes are appended where the provider has a way."""

from collections.abc import Sequence

from msgspec.structs import replace

from planners.context import PlanContext
from planners.conversation.turn import SHORT, Turn, short_digests
from planners.edits.model import Edits, ToolChange
from planners.learned_limits import TEXT_EDITS
from providers.prompt import Prompt, Segment
from providers.util.hashing import digest

MOST_BYTES = 1 << 20  # a longer list is not stored, and goes out as it comes


def plan(context: PlanContext, edits: Edits) -> Edits:
    if not is_plain(context.prompt):
        return withdraw(edits)
    pinned = edits.tools or _sent_before(context)
    if pinned and (kept := _reconcile(context, replace(edits, tools=pinned))):
        return kept
    return _in_first_order(context, withdraw(edits))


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


def can_change_in_place(context: PlanContext, before: Turn) -> bool:
    """Whether tools were only added or only removed since `before`, on a model that has a way to do that."""
    profile, tools, earlier = context.profile, context.prompt.tools, before.received.tools
    if not (earlier and is_plain(context.prompt) and all(tool.function for tool in tools)):
        return False
    kept = sum(tool.digest[:SHORT] in earlier for tool in tools)
    if kept == len(tools):
        return profile.remove_tools or profile.restrict_tools
    return profile.add_tools and kept * SHORT == len(earlier)


def toolset(prompt: Prompt) -> bytes:
    """Names the tools whatever their order, and that of their keys."""
    return digest(b"".join(sorted(tool.meaning for tool in prompt.prefix_tools))) if prompt.tools else b""


def definitions(prompt: Prompt, tools: Sequence[Segment]) -> tuple[str, ...]:
    """In JSON, without the markers that belong to one request."""
    return tuple(
        (prompt.dialect.unmarked_tool(tool.raw) if tool.marks else tool.raw).decode() for tool in tools
    )


def segments(context: PlanContext, tools: Sequence[str]) -> list[Segment]:
    return [context.segmenter.tool(context.prompt.dialect, tool.encode()) for tool in tools]


def offered(context: PlanContext, edits: Edits) -> dict[str, Segment]:
    """The tools that the pinned list and its appended changes give the model."""
    tools = {tool.name: tool for tool in segments(context, edits.tools)}
    for change in edits.tool_changes:
        tools = {name: tool for name, tool in tools.items() if name not in change.removed}
        tools |= {tool.name: tool for tool in segments(context, change.added)}
    return tools


def _sent_before(context: PlanContext) -> tuple[str, ...]:
    """The other tools of the request before, if they went out just as they are stored."""
    previous, earlier = context.match.previous, context.earlier_tools
    return earlier if previous and short_digests(segments(context, earlier)) == previous.sent.tools else ()


def _in_first_order(context: PlanContext, edits: Edits) -> Edits:
    first, previous = context.first_tools, context.match.previous
    received = short_digests(context.prompt.tools.segments)
    # A conversation that began in its own order stays in it.
    settled = previous.sent.tools == received if previous else context.has_reasoning
    if not first or settled or not context.hints.caching:
        return edits
    return edits if short_digests(segments(context, first)) == received else replace(edits, tools=first)


def _reconcile(context: PlanContext, edits: Edits) -> Edits | None:
    """Edits under which the model can call exactly the client's tools; None if the list must change."""
    prompt, profile, dialect = context.prompt, context.profile, context.prompt.dialect
    if edits.tool_changes and not profile.add_tools:
        return None
    is_summarised = edits.tool_changes and edits.tool_changes[0].at <= prompt.messages.superseded
    if is_summarised and not dialect.summary_keeps_tool_changes:
        return None
    have, wanted = offered(context, edits), {tool.name: tool for tool in prompt.tools}
    added = [tool for name, tool in wanted.items() if name not in have or have[name].meaning != tool.meaning]
    removed = [tool for name, tool in have.items() if name not in wanted]
    if not added and not removed:
        return edits
    may_edit = context.match.proven and (edits.tool_changes or TEXT_EDITS not in context.learned.refused)
    if not may_edit or not all(tool.function for tool in (*added, *removed)):
        return None
    if removed and not profile.remove_tools:
        can_restrict = profile.restrict_tools and all(tool.function for tool in prompt.tools)
        if not can_restrict or dialect.with_allowed_tools(prompt, list(wanted)) is None:
            return None
        removed = []
    if not added and not removed:
        return edits
    redefines = any(tool.name in have for tool in added)
    if not profile.add_tools or (redefines and not profile.remove_tools) or not context.insertion_point:
        return None
    change = ToolChange(
        context.insertion_point, definitions(prompt, added), tuple(tool.name for tool in removed)
    )
    if dialect.tool_change([tool.encode() for tool in change.added], change.removed) is None:
        return None
    return replace(edits, tool_changes=(*edits.tool_changes, change))
