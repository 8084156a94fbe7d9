"""prefixd's own errors, in the caller's dialect."""

from providers.dialect import Dialect
from proxy.errors import Busy, Rejected
from proxy.relay.downstream import Downstream, RawHeaders
from proxy.upstream.transport import TransportError

JSON = (b"content-type", b"application/json")
_NO_ANSWER = {
    "connect": (502, "could not be reached"),
    "timeout": (504, "was silent for too long"),
    "reset": (502, "closed the connection before it had answered"),
    "oversize": (502, "sent more than prefixd's limits allow"),
}


def no_answer(upstream: str, error: TransportError) -> Rejected:
    status, what = _NO_ANSWER[error.kind]
    return Rejected(status, f"Upstream {upstream} {what}.", f"upstream_{error.kind}")


async def send_error(client: Downstream, dialect: Dialect, error: Rejected, extra: RawHeaders = ()) -> None:
    headers = [JSON, *extra]
    if isinstance(error, Busy):
        headers.append((b"retry-after", b"%d" % error.retry_after))
    elif error.status == 429:  # no wait cures it
        headers.append((b"x-should-retry", b"false"))
    await client.respond(error.status, headers, dialect.replies.error(error.status, str(error), error.code))
