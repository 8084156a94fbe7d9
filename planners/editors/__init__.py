"""Editors decide the edits that go into the ledger.

Each maps the context and the edits so far to new edits. If one fails, what it is in charge of is
withdrawn, so that nothing that it should have kept up to date goes out stale.
"""

from collections.abc import Callable
from typing import NamedTuple

from planners.context import PlanContext
from planners.editors import (
    additions,
    inputs,
    instructions,
    opening,
    placeholders,
    rearrange,
    records,
    restatement,
    shards,
    splits,
    tools,
)
from planners.edits.model import Edits


class Editor(NamedTuple):
    """One kind of edit. `name` is the `stage` label of its failures."""

    name: str
    plan: Callable[[PlanContext, Edits], Edits]
    withdraw: Callable[[Edits], Edits] = lambda edits: edits


EDITORS = [
    Editor("tools", tools.plan, tools.withdraw),
    Editor("additions", additions.plan, additions.withdraw),
    Editor("rearrange", rearrange.plan, rearrange.withdraw),
    Editor("placeholders", placeholders.plan, placeholders.withdraw),
    Editor("splits", splits.plan, splits.withdraw),
    Editor("inputs", inputs.plan),
    Editor("opening", opening.plan, opening.withdraw),
    Editor("instructions", instructions.plan),
    Editor("records", records.plan),
    Editor("restatement", restatement.plan),
    Editor("shards", shards.plan),
]
