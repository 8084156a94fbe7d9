"""Keep signed reasoning valid when what precedes it changes."""

from msgspec.structs import replace

from planners.context import PlanContext
from planners.edits.model import Compaction, Edits


def after_edit(context: PlanContext, before: Edits, after: Edits) -> Edits:
    """Mark the reasoning so far as stale, if this edit changes the prefix that it is signed for."""
    if after.compaction and not is_readable(context, after.compaction):
        after = replace(after, compaction=None)
    if context.foreign and (context.has_reasoning or needs_signatures(context)):
        return strip_all(context, after)
    if context.profile.bound_reasoning != "refused" or not _rewrites_prefix(before, after):
        return after
    return mark_stale(context, after)


def needs_signatures(context: PlanContext) -> bool:
    """Whether the model checks calls of this history for signatures, which another model did not give."""
    return context.profile.signed_calls and any(segment.calls for segment in context.prompt.messages)


def is_readable(context: PlanContext, compaction: Compaction) -> bool:
    """A provider's own compaction is signed or encrypted, like its reasoning."""
    return not compaction.items or (context.profile.native_compaction and not context.foreign)


def mark_stale(context: PlanContext, edits: Edits) -> Edits:
    """A tool round that is still open keeps its reasoning, for the provider to drop in its own way."""
    messages = context.prompt.messages
    if not context.has_reasoning:
        return edits
    newest = messages[messages.newest_exchange :]
    is_open = any(segment.results for segment in newest) and any(segment.reasoning for segment in newest)
    open_round = messages.newest_exchange if is_open else len(messages)
    return replace(edits, stale_before=len(messages), open_round=open_round)


def strip_all(context: PlanContext, edits: Edits) -> Edits:
    count = len(context.prompt.messages)
    compaction = None if edits.compaction and edits.compaction.items else edits.compaction
    return replace(edits, stale_before=count, open_round=count, compaction=compaction)


def _rewrites_prefix(before: Edits, after: Edits) -> bool:
    cut = after.compaction != before.compaction and not (after.compaction and after.compaction.items)
    withdrawn = after.records[: len(before.records)] != before.records
    unpinned = (before.pin and not after.pin) or (before.tools and before.tools != after.tools)
    relaid = (before.rearranged, before.splits, before.moved_opening) != (
        after.rearranged,
        after.splits,
        after.moved_opening,
    )
    return cut or relaid or withdrawn or bool(unpinned) or after.placeholders != before.placeholders
