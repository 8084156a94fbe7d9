"""A request to a provider route, and what its path means."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import quote, unquote

from providers.dialect import Dialect
from providers.dialects import BY_NAME, DIALECTS
from proxy.access import Caller
from proxy.errors import Rejected

_BY_PATH = {dialect.path: dialect for dialect in DIALECTS}


class Route(NamedTuple):
    path: str  # what `Upstream.url` takes
    api_path: str  # the same in the vendors' plain form, `/v1/…`
    dialect: Dialect | None  # set on a planned route


@dataclass(slots=True)
class HttpRequest:
    method: str
    route: Route
    query: str
    headers: dict[str, str]
    caller: Caller
    dialect: Dialect  # whose words its errors take, and whose vendor it is for
    started: float


@lru_cache(256)
def route_of(raw_path: bytes) -> Route:
    """Base URLs come with and without `/v1` and a closing slash, and some SDKs add `/v1` again."""
    path = quote(raw_path, safe="/%:@!$&'()*+,;=")
    if {".", ".."} & set(unquote(path).replace("\\", "/").split("/")):
        raise Rejected(400, "A path may not hold `.` or `..`.", "invalid_path")
    segments = [segment for segment in path.split("/") if segment]
    while segments and segments[0] in ("v1", "openai"):
        del segments[0]
    in_deployment = segments[:1] == ["deployments"]  # the form that Azure's own clients use
    api_path = "/v1/" + "/".join(segments[2:] if in_deployment else segments)
    return Route(
        "/openai/" + "/".join(segments) if in_deployment else api_path, api_path, _BY_PATH.get(api_path)
    )


def dialect_of(route: Route, headers: dict[str, str]) -> Dialect:
    if route.dialect:
        return route.dialect
    if route.api_path.startswith("/v1/responses/"):
        return BY_NAME["responses"]
    if route.api_path.startswith("/v1/messages/") or "anthropic-version" in headers or "x-api-key" in headers:
        return BY_NAME["messages"]
    return BY_NAME["chat"]
