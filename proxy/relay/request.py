"""A request to a provider route, and what its path means."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Literal
from urllib.parse import quote, unquote

from providers.dialect import Dialect
from providers.dialects import BY_NAME, DIALECTS
from providers.endpoints.endpoint import ANTHROPIC_V1, Route
from providers.endpoints.google import KEY_HEADER
from providers.endpoints.paths import read_route
from proxy.access import Caller
from proxy.errors import Rejected
from proxy.upstream.routing import Wanted

Action = Literal["generate", "compact", "count", "relay"]

_ACTIONS: dict[str, Action] = {
    **{dialect.path: "generate" for dialect in DIALECTS},
    **{dialect.compact_path: "compact" for dialect in DIALECTS if dialect.compact_path},
    **{dialect.count_path: "count" for dialect in DIALECTS if dialect.count_path},
}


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
        if self.method != "POST" or not self.route.dialect:
            return "relay"
        return _ACTIONS.get(self.route.api_path, "relay")

    def wanting(self, model: str) -> Wanted:
        return Wanted(self.route, self.dialect.name, model, self.caller)


def route_of(raw_path: bytes, query: str, headers: dict[str, str]) -> Route:
    return _read_route(raw_path, "api-version=" in query, KEY_HEADER in headers)


def dialect_of(route: Route, headers: dict[str, str]) -> Dialect:
    if route.dialect:
        return route.dialect
    is_claudes = route.endpoint is ANTHROPIC_V1 or "anthropic-version" in headers or "x-api-key" in headers
    return BY_NAME["messages" if is_claudes else "chat"]


def move_key_to_header(route: Route, query: str, headers: dict[str, str]) -> str:
    """Google takes a key in either place, and only a header names a tenant. Returns the rest of the query."""
    if not (route.endpoint.key_header == KEY_HEADER and "key=" in query):
        return query
    pairs = query.split("&")
    for pair in pairs:
        if pair.startswith("key="):
            headers.setdefault(KEY_HEADER, quote(unquote(pair[4:]), safe=":/+="))
    return "&".join(pair for pair in pairs if not pair.startswith("key="))


@lru_cache(256)
def _read_route(raw_path: bytes, dated: bool, google_key: bool) -> Route:
    path = quote(raw_path, safe="/%:@!$&'()*+,;=")
    if {".", ".."} & set(unquote(path).replace("\\", "/").split("/")):
        raise Rejected(400, "A path may not hold `.` or `..`.", "invalid_path")
    return read_route(path, dated=dated, google_key=google_key)
