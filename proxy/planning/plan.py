"""A request, and one attempt to send it, as they pass through planning."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from planners.calibration import scale_for
from planners.edits import Edits
from planners.entries import Head
from planners.render import Draft, render
from planners.situation import Situation
from planners.turn_making import Comparison
from planners.validation import check_history
from providers.prompt import Prompt
from proxy.planning.contract import Outgoing, Rejected, Target
from proxy.planning.lookup import Known
from proxy.planning.request import Received
from proxy.report import Report
from proxy.store.provisional import ProvisionalWrites

log = logging.getLogger(__name__)


@dataclass(slots=True)
class Request:
    received: Received
    known: Known | None  # None if it is only relayed
    model: str
    stream: bool
    tokens: int
    stateful: bool
    conversation: str = ""
    upstream: str = ""  # the one that holds its cache
    spent_tokens: int = 0


@dataclass(kw_only=True)
class Plan:
    """On its own, the plan to relay a request as it came."""

    request: Request
    target: Target
    report: Report
    outgoing: Outgoing

    @contextmanager
    def guarded(self, stage: str) -> Iterator[None]:
        """A stage that fails is counted and logged, and the request goes on without it."""
        try:
            yield
        except Rejected:
            raise
        except Exception as error:
            self.report.planner_errors = [*self.report.planner_errors, stage]
            # Only the type: a message could quote the prompt.
            log.error("stage %s failed on plan %s with %s", stage, self.report.plan, type(error).__name__)
            log.debug("the stage's error", exc_info=True)


@dataclass(kw_only=True)
class FullPlan(Plan):
    writes: ProvisionalWrites  # all that is stored for it before the provider has accepted it
    known: Known
    situation: Situation
    head: Head  # what the ledger holds
    edits: Edits  # what is to be sent
    draft: Draft  # the prompt under those edits
    scale: float = 1.0  # the provider's tokens for each of ours
    counted_scale: float | None = None  # the same, from an overflow error
    vetoed_at: int = 0
    deferred: str = ""  # the reason for a compaction that is to be prepared after the reply
    remedies: list[str] = field(default_factory=list)  # what has been tried against refusals
    group: str = ""  # the lease on a cold prefix, while this request holds it
    sent: Prompt = field(init=False)  # the draft, finished
    comparison: Comparison = field(init=False)

    @property
    def tokens(self) -> int:
        return round(self.draft.prompt.tokens * self.scale)

    def adopt(self, edits: Edits) -> None:
        """If the edits give no valid prompt, this raises and the plan stays as it was."""
        situation = self.situation
        draft = render(situation, edits)
        check_history(situation.prompt, draft.prompt)
        self.edits, self.draft = edits, draft
        self.scale = self.counted_scale or scale_for(
            situation.lineage.previous, draft.prompt, situation.model
        )
