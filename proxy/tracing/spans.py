"""Spans as the rest of the proxy sees them. These do nothing, and `otel.py` has the ones that record."""

from collections.abc import Iterable, Mapping
from contextvars import ContextVar
from types import TracebackType

from yarl import URL

from providers.endpoints.endpoint import Route
from providers.replies.reply import Reply
from proxy.report import Report


class Span:
    """Inside `with span:` it is the current one, also for tasks that start there, and after that it ends."""

    def begin_request(self, method: str, headers: Iterable[tuple[bytes, bytes]]) -> "Span":
        """It continues the trace that the headers name."""
        return self

    def begin_step(self, name: str) -> "Span":
        return self

    def begin_call(self, dialect: str, kind: str, model: str, *, stream: bool = False) -> "Span":
        """For a call to a model, which ends in one report."""
        return self

    def begin_attempt(self, method: str, url: URL) -> "Span":
        """It is ended by `stop`, since a stream outlives the function that opens it."""
        return self

    def propagate(self, headers: Mapping[str, str]) -> Mapping[str, str]:
        """The headers, with this span as the parent that they name."""
        return headers

    def note_route(self, route: Route) -> None:
        pass

    def note_status(self, status: int) -> None:
        """0 if none was sent."""

    def note_ending(self, ending: str) -> None:
        pass

    def note_failure(self, kind: str) -> None:
        """Never an error's message, which can quote a prompt or a key."""

    def note_reply(self, reply: Reply) -> None:
        pass

    def note_report(self, report: Report) -> None:
        pass

    def stop(self) -> None:
        pass

    def __enter__(self) -> "Span":
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        pass


NO_SPAN = Span()
CURRENT = ContextVar("span", default=NO_SPAN)
current_span = CURRENT.get


class Tracer:
    """One worker's traces. A span that is begun from `root` has no parent in prefixd."""

    root = NO_SPAN

    async def close(self) -> None:
        """Export what is left."""


NO_TRACER = Tracer()
