"""How much of a prompt the edits of `plan` mode let a call read. Tokens are by our own count."""

from planners.caching.traffic import fixed_is_warm, in_recent_use
from planners.context import PlanContext
from planners.conversation.turn import Turn
from planners.editors.additions import is_small_addition
from planners.editors.placeholders import MOST_PLACEHOLDERS
from planners.editors.tools import can_change_in_place
from planners.sharing.gains import is_live, live_overlaps, tokens_before_input
from planners.sharing.index import Sharing
from planners.sharing.shapes import expected_prefix


def cached_before(context: PlanContext) -> Turn | None:
    """The request along this history whose prefix the provider still holds."""
    before, prompt = context.match.previous or context.match.parent, context.prompt
    if before is None or before.has_expired(context.now) or not before.caching:
        return None
    same_cache = (before.upstream, before.model, before.dialect) == (
        context.upstream,
        context.model,
        prompt.dialect.name,
    )
    return (
        before if same_cache and prompt.dialect.settings_digest(prompt).startswith(before.settings) else None
    )


def planned_reach(context: PlanContext, *, proven: bool) -> float:
    """`proven` says whether to take the conversation as certainly the same."""
    prompt, before = context.prompt, cached_before(context)
    if context.match.previous and not (before or context.match.previous.has_expired(context.now)):
        return 0
    if before and _keeps_tools(context, before, proven) and _keeps_instructions(context, before, proven):
        shared = context.match.shared_messages
        is_written = not before.unwritten or context.match.previous is None
        history = prompt.messages.tokens_before(shared if is_written else min(shared, before.written))
        return max(prompt.fixed_tokens + history, _shared_input(context))
    sharing = context.shared_instructions
    if _shares_fixed(context, sharing):
        return max(prompt.fixed_tokens, _shared_input(context))
    has_tools = (sharing and live_overlaps(context, sharing)) or (
        before and before.toolset == context.toolset
    )
    return prompt.prefix_tools.tokens + _shared_prefix(context, sharing) if has_tools else 0


def planned_write(context: PlanContext, turn: Turn) -> float:
    """Where the write would end."""
    prompt, sharing = context.prompt, context.shared_input
    if not turn.unwritten:
        return prompt.tokens
    if sharing and not context.match.previous and (count := expected_prefix(context, sharing)):
        return tokens_before_input(context, sharing) + sharing.text.tokens_before[count]
    return prompt.fixed_tokens + prompt.messages.tokens_before(turn.written) if turn.written else 0


def _keeps_tools(context: PlanContext, before: Turn, proven: bool) -> bool:
    return before.toolset == context.toolset or (proven and can_change_in_place(context, before))


def _keeps_instructions(context: PlanContext, before: Turn, proven: bool) -> bool:
    if before.template == context.system.template:
        return _has_placeholders(context, before.values)
    return proven and is_small_addition(context)


def _shares_fixed(context: PlanContext, sharing: Sharing | None) -> bool:
    """Whether other conversations keep these tools and instructions cached, but for their values."""
    if fixed_is_warm(context, context.prompt, "received"):
        return True
    if sharing is None:
        return not context.prompt.tools and in_recent_use(context)
    same = sharing.same
    return bool(same and is_live(context, same) and _has_placeholders(context, same.values))


def _has_placeholders(context: PlanContext, earlier_values: bytes) -> bool:
    """Whether the values that differ would have been out of the earlier prefix too, being known to vary."""
    changed = context.system.changed_since(earlier_values)
    varying = context.traffic.varying if context.traffic else frozenset()
    return len(changed) <= MOST_PLACEHOLDERS and changed <= varying


def _shared_input(context: PlanContext) -> float:
    sharing = context.shared_input
    if sharing is None or context.match.previous or not (shared := _shared_prefix(context, sharing)):
        return 0
    return tokens_before_input(context, sharing) + shared


def _shared_prefix(context: PlanContext, sharing: Sharing | None) -> float:
    if sharing is None:
        return 0
    return sharing.text.tokens_before[max((o.prefix for o in live_overlaps(context, sharing)), default=0)]
