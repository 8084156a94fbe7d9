"""The body of a token count, in which some dialects wrap the request to be counted."""

from contextlib import suppress
from typing import NamedTuple

from providers.dialect import Dialect
from providers.util import rawjson
from proxy.planning.parsing import OWN_FIELD


class CountBody(NamedTuple):
    """A request to be counted, and what stood around it."""

    request: bytes
    wrapping: bytes = b""
    path: rawjson.Path = ()

    def wrap(self, request: bytes) -> bytes:
        """The client's own body, if that is what this request came in."""
        is_own = self.path and request is self.request
        return self.wrapping if is_own else rawjson.replaced(self.wrapping, self.path, request)


def unwrap(dialect: Dialect, body: bytes) -> CountBody:
    """A body of any other shape is taken for the request itself, and is checked as one."""
    for path in dialect.counted_paths:
        with suppress(KeyError, ValueError, RecursionError):
            request, own = rawjson.at(body, path), rawjson.members(body).get(OWN_FIELD)
            if own:
                request = rawjson.replaced(request, (OWN_FIELD,), own)
                return CountBody(request, rawjson.replaced(body, (OWN_FIELD,), None), path)
            if request[:1] == b"{":
                return CountBody(request, body, path)
    return CountBody(body)
