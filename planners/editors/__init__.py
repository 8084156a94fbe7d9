"""Editors decide the lossless edits that go into the ledger.

Each maps the situation and the edits so far to new edits. If one fails, what it is in charge of is
withdrawn, so that nothing that it should have kept up to date goes out stale.
"""

from collections.abc import Callable
from typing import NamedTuple

from planners.editors import additions, instructions, placeholders, shards, stated, tools
from planners.edits import Edits
from planners.situation import Situation


class Editor(NamedTuple):
    name: str
    plan: Callable[[Situation, Edits], Edits]
    withdraw: Callable[[Edits], Edits] = lambda edits: edits


EDITORS = [
    Editor("tools", tools.plan, tools.withdraw),
    Editor("instructions", instructions.plan),
    Editor("additions", additions.plan, additions.withdraw),
    Editor("placeholders", placeholders.plan, placeholders.withdraw),
    Editor("records", stated.plan),
    Editor("shards", shards.plan),
]
