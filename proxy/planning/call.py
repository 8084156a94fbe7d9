"""What passes through the pipeline: a request, its call to one upstream, and each attempt of that call."""

import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from types import TracebackType
from typing import TypeVar, TypeVarTuple

from msgspec import structs

from planners.conversation.chain import ChainedPlan
from planners.conversation.turn import Turn
from planners.draft import GuardResult
from planners.plan import Plan
from proxy.errors import Rejected
from proxy.planning.interface import Outgoing, Target
from proxy.planning.parsing import ParsedRequest
from proxy.planning.state.loader import StoredState
from proxy.store.provisional import ProvisionalWrites

log = logging.getLogger(__name__)

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")


@dataclass(slots=True)
class Stage:
    """The one place where a failure is isolated: it is logged and listed, and the request goes on.

    Stages return new values, so a block that fails leaves its variables as they were.
    """

    name: str
    failed: list[str]
    plan_id: str = ""

    def __enter__(self) -> None:
        pass

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> bool:
        if not isinstance(error, Exception) or isinstance(error, Rejected):
            return False
        self.failed.append(self.name)
        about = {"fields": {"plan": self.plan_id}}
        log.error("stage %s failed with %s", self.name, type(error).__name__, exc_info=error, extra=about)
        return True


@dataclass(frozen=True, slots=True)
class Request:
    """A client's request, with what is stored about it. It is read once, however many upstreams it tries."""

    parsed: ParsedRequest
    stored: StoredState | None  # None if it can only be relayed
    conversation: str
    upstream: str  # the one that holds its cache or its history
    spent_tokens: int
    failed_stages: list[str]
    continued: Turn | None = None  # the request before it, if the provider holds its history

    def as_provider_compaction(self) -> "Request":
        """The provider's answer replaces the client's history, so no edit of ours may go into it."""
        hints = structs.replace(self.parsed.hints, purpose="compaction")
        return replace(self, parsed=structs.replace(self.parsed, hints=hints, content=None), stored=None)


@dataclass(frozen=True, slots=True)
class Call:
    """A request on its way to one upstream. It ends in one report."""

    request: Request
    target: Target
    plan_id: str
    time: float
    writes: ProvisionalWrites  # all that is stored for it before the provider has accepted it
    failed_stages: list[str]

    def stage(self, name: str) -> Stage:
        """`name` is the `stage` label of `prefixd_planner_errors_total`."""
        return Stage(name, self.failed_stages, self.plan_id)

    def compute(self, work: Callable[[*Arguments], T], *arguments: *Arguments) -> Awaitable[T]:
        return self.request.parsed.compute(work, *arguments)


@dataclass(frozen=True, slots=True)
class Attempt:
    """One body for one upstream."""

    outgoing: Outgoing
    plan: Plan | None = None  # None if nothing is known of its conversation
    managed: bool = False  # prefixd may change it after a refusal, and make internal calls for it
    refusal: Rejected | None = None  # it is not to be sent
    guard: GuardResult = field(default_factory=GuardResult)
    chained: ChainedPlan | None = None  # in place of `plan`, if the provider holds the history
    departed_text: str | None = None  # what stood where the prefix broke, if prompts are captured

    def with_departed_text(self, text: str | None) -> "Attempt":
        return replace(self, departed_text=text)
