"""How planning is driven, by the relay and by replay alike.

    request = await planning.read(dialect, body, tenant, headers)
    report = await planning.send(request, target, sender)    # again for each fallback target

Planning calls the `Sender`, so no caller can take the steps out of order.
"""

from dataclasses import dataclass, field
from typing import Literal, Protocol

from providers.replies.reply import Failure, Reply
from proxy.errors import Rejected
from proxy.internal_calls import UpstreamClient


@dataclass(frozen=True, slots=True)
class Target:
    """Where a request is about to go."""

    name: str
    kind: str
    model: str  # a fallback may name another than the client did
    client: UpstreamClient  # for internal calls, with the caller's credential
    foreign: bool = False  # not the upstream that produced the history's encrypted reasoning


@dataclass(frozen=True, slots=True)
class Outgoing:
    """What to send upstream, and what to tell the client."""

    body: bytes
    response_headers: dict[str, str]
    headers: dict[str, str] = field(default_factory=dict)  # laid over the caller's own
    hide_usage: bool = False  # usage was asked for by us, so its chunk is not the client's
    wants_text: bool = False  # collect the reply's prose from a stream too


@dataclass(frozen=True, slots=True)
class Outcome:
    """How a call ended."""

    status: int  # what the client got; 0 when the call was given up for a fallback
    reply: Reply
    ending: str  # who ended the request and in which phase; "done" for a whole response
    seconds: float
    first_token_seconds: float | None = None

    @property
    def answered(self) -> bool:
        """An error at the very start of a stream comes with status 200, but nothing was generated."""
        reply = self.reply
        return bool(reply.usage or (self.status == 200 and (reply.output_bytes or not reply.failure)))

    @property
    def refused(self) -> bool:
        """Turned away, by the provider for good or by prefixd's own limits, or given up for a fallback."""
        if self.status in (429, 503):
            return self.reply.failure is None and self.ending != "shutdown"
        return self.status == 0 or 400 <= self.status < 499


class Sender(Protocol):
    """Carries one request to one upstream, and the answer to the client."""

    async def send(self, outgoing: Outgoing) -> Literal["accepted", "failed"] | Failure:
        """Read the answer far enough to judge it. A `Failure` is one that another body might cure."""

    async def deliver(self) -> None:
        """Give the client whatever the last `send` ended with."""

    async def refuse(self, outgoing: Outgoing, refusal: Rejected) -> None:
        """Give the client an error of prefixd's own instead."""

    async def close(self) -> Outcome:
        """Called once, at the end, on every path."""
