"""The errors that cross between the parts of the proxy."""

import math

from providers.replies.reply import Failure


class Rejected(Exception):
    """A request that prefixd itself refuses. The relay words it in the caller's dialect."""

    def __init__(self, status: int, message: str, code: str | None = None) -> None:
        super().__init__(message)
        self.status, self.code = status, code


class Busy(Rejected):
    """A refusal under load, which the client may retry after `retry_after` seconds."""

    def __init__(self, status: int, message: str, code: str, retry_after: float = 1) -> None:
        super().__init__(status, message, code)
        self.retry_after = max(1, math.ceil(retry_after))


class CallFailed(Exception):
    """An internal call got no good answer, after its retries."""

    def __init__(
        self, message: str, *, too_long: bool = False, failure: Failure | None = None, transport: str = ""
    ) -> None:
        super().__init__(message)
        self.too_long = too_long
        self.failure = failure  # it holds the provider's own words, which are not for logs
        self.transport = transport  # the kind of `TransportError`, if no answer came
