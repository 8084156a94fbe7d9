"""A request to a provider route, and what its path means."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, NamedTuple
from urllib.parse import quote, unquote

from providers.dialect import Dialect
from providers.dialects import BY_NAME, DIALECTS
from providers.routes import API_ROOTS
from proxy.access import Caller
from proxy.errors import Rejected

Action = Literal["generate", "compact", "count", "relay"]

_ACTIONS: dict[str, Action] = {
    **{dialect.path: "generate" for dialect in DIALECTS},
    **{dialect.compact_path: "compact" for dialect in DIALECTS if dialect.compact_path},
    **{dialect.count_path: "count" for dialect in DIALECTS if dialect.count_path},
}
_BASE_SEGMENTS = ("v1", "openai")


class Route(NamedTuple):
    """What a request's path asks for."""

    path: str  # what `Upstream.url` takes
    api_path: str  # the same in the vendors' plain form, `/v1/…`, unless it lies outside that
    dialect: Dialect | None  # set on a dialect's own route, and those under it


@dataclass(slots=True)
class HttpRequest:
    """A request's head, and its caller."""

    method: str
    route: Route
    query: str
    headers: dict[str, str]
    caller: Caller
    dialect: Dialect  # whose words its errors take, and whose vendor it is for
    started: float

    @property
    def action(self) -> Action:
        return _ACTIONS.get(self.route.api_path, "relay") if self.method == "POST" else "relay"


@lru_cache(256)
def route_of(raw_path: bytes) -> Route:
    """Base URLs come with and without `/v1` and a closing slash, and some SDKs add `/v1` again."""
    path = quote(raw_path, safe="/%:@!$&'()*+,;=")
    if {".", ".."} & set(unquote(path).replace("\\", "/").split("/")):
        raise Rejected(400, "A path may not hold `.` or `..`.", "invalid_path")
    segments, base = [segment for segment in path.split("/") if segment], []
    while segments and segments[0] in _BASE_SEGMENTS:
        base.append(segments.pop(0))
    # The form that Azure's own clients use. Anthropic has a `/v1/deployments` of its own.
    if segments[:1] == ["deployments"] and ("openai" in base or _is_api(segments[2:])):
        return _api_route("/openai/" + "/".join(segments), segments[2:])
    if base or _is_api(segments):
        return _api_route("/v1/" + "/".join(segments), segments)
    path = "/" + path.lstrip("/")
    return Route(path, path, None)


def dialect_of(route: Route, headers: dict[str, str]) -> Dialect:
    if route.dialect:
        return route.dialect
    return BY_NAME["messages" if "anthropic-version" in headers or "x-api-key" in headers else "chat"]


def _is_api(segments: list[str]) -> bool:
    return bool(segments) and segments[0] in API_ROOTS


def _api_route(path: str, segments: list[str]) -> Route:
    api_path = "/v1/" + "/".join(segments)
    owners = (dialect for dialect in DIALECTS if f"{api_path}/".startswith(f"{dialect.path}/"))
    return Route(path, api_path, next(owners, None))
