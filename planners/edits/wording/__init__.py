"""The words in which records reach the model. A conversation keeps the version that it began with.

What a released version sends is never changed: its conversations would lose their cache, and on some
models their reasoning. A better wording gets a new number.
"""

from msgspec.structs import replace

from planners.context import PlanContext
from planners.edits.model import Edits
from planners.edits.wording.base import Wording
from planners.edits.wording.plain import PlainWording
from planners.edits.wording.tagged import TaggedWording

_VERSIONS: dict[int, Wording] = {1: TaggedWording(), 2: PlainWording()}


def wording_of(context: PlanContext, edits: Edits) -> Wording:
    """A conversation's wording is fixed, with its delimiter, when it first gets a record."""
    return _VERSIONS[edits.wording if edits.delimiter else context.policy.wording]


def with_current_wording(context: PlanContext, edits: Edits) -> Edits:
    """For a conversation that has sent no record yet."""
    return replace(edits, wording=context.policy.wording, folds_records=True)


def standing_notice(context: PlanContext, edits: Edits) -> str:
    """The notice goes in the instructions if those are edited anyway, and else with the first record."""
    if not edits.takes_from_instructions:
        return ""
    return wording_of(context, edits).notice(edits.delimiter, context.late_role)
