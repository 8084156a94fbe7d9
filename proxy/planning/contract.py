"""The seam between the HTTP shell, which moves bytes, and planning, which decides what they are.

For one request the shell calls, in order:

    request = await planning.read(dialect, body, tenant, headers)
    plan = await planning.plan(request, target)       # again for each fallback target
    plan = await planning.replan(plan, failure)       # after a refusal, until it gives None
    await planning.responding(plan)                   # when a good response begins
    report = await planning.finish(plan, outcome)     # once for each `plan` call, on every path
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol

from providers.reply import Reply


class Rejected(Exception):
    """A request that prefixd itself refuses. The shell words it in the caller's dialect."""

    def __init__(self, status: int, message: str, code: str | None = None) -> None:
        super().__init__(message)
        self.status, self.code = status, code


class CallFailed(Exception):
    """One of prefixd's own calls got no good answer, after its retries."""

    def __init__(self, message: str, *, too_long: bool = False) -> None:
        super().__init__(message)
        self.too_long = too_long


class OwnCalls(Protocol):
    """Calls of prefixd's own to one upstream, with the caller's credential, which stays in memory.

    They pass the breaker, the retry budget and the throttle, at background priority.
    """

    async def post(self, path: str, body: bytes, headers: Mapping[str, str], timeout: float) -> bytes:
        """The body of a 2xx answer. `headers` are laid over the caller's own."""

    async def get(self, path: str, timeout: float) -> bytes: ...


class BackgroundModel(Protocol):
    """The model that the operator configured for summaries and memory, with its own key."""

    async def ask(self, instructions: str, text: str, *, tenant: str, job: str, max_tokens: int) -> str:
        """The model's prose, or `CallFailed`. Usage is accounted with `job` as its identity."""


@dataclass(frozen=True, slots=True)
class Target:
    """Where a request is about to go."""

    name: str
    kind: str
    model: str  # a fallback may name another than the client did
    calls: OwnCalls
    foreign: bool = False  # not the upstream that produced the history's encrypted reasoning


@dataclass(slots=True)
class Outgoing:
    """What a plan asks the shell to send and to tell the client."""

    body: bytes
    headers: dict[str, str] = field(default_factory=dict)  # laid over the caller's own
    response_headers: dict[str, str] = field(default_factory=dict)
    hide_usage: bool = False  # usage was asked for by us, so its chunk is not the client's
    wants_text: bool = False  # collect the reply's prose from a stream too


@dataclass(frozen=True, slots=True)
class Outcome:
    status: int  # what the client got; 0 when the attempt was given up for a fallback
    reply: Reply
    ending: str  # who ended the request and in which phase; "done" for a whole response
    seconds: float
    first_token_seconds: float | None = None

    @property
    def refused(self) -> bool:
        """Turned away, by the provider for good or by prefixd's own limits, or given up for a fallback."""
        if self.status in (429, 503):
            return self.reply.failure is None and self.ending != "shutdown"
        return self.status == 0 or 400 <= self.status < 499
