"""From a request's path to its route, and from an upstream's address to its endpoints."""

import re

from providers.endpoints import azure, bedrock, google
from providers.endpoints.endpoint import (
    ANTHROPIC_V1,
    AWS,
    AZURE,
    GEMINI,
    OPENAI_V1,
    PLAIN,
    VERTEX,
    Endpoint,
    Route,
    api_route,
)
from providers.routes import API_ROOTS

_BASE_SEGMENTS = ("v1", "openai")
_VENDOR_PREFIX = r"/(?:openai|anthropic)(?:/v1)?"
_API_SUFFIX = re.compile(
    rf"(?:/openai/deployments/.*|{_VENDOR_PREFIX}|/v1(?:alpha|beta)?\d?(?:/openai|/projects/.*)?)$"
)
_ENDS_IN_VENDOR_PREFIX = re.compile(f"{_VENDOR_PREFIX}$")


def read_route(path: str, *, dated: bool = False, google_key: bool = False) -> Route:
    """Base URLs come with and without `/v1` and a closing slash, and some SDKs add `/v1` again.

    A `dated` request has Azure's `api-version` in its query.
    """
    segments, base = [segment for segment in path.split("/") if segment], []
    while segments and segments[0] in _BASE_SEGMENTS:
        base.append(segments.pop(0))
    rest = "/" + "/".join(segments)
    has_own_version = not base or rest.startswith(("/v1alpha", "/v1beta"))
    if route := bedrock.read_route(rest) or google.read_route(rest if has_own_version else f"/v1{rest}"):
        return route
    if segments[:2] == ["anthropic", "v1"]:
        return api_route(ANTHROPIC_V1, rest, rest.removeprefix("/anthropic"))
    # Anthropic has a `/v1/deployments` of its own.
    is_deployment = segments[:1] == ["deployments"] and ("openai" in base or _is_api(segments[2:]))
    if is_deployment or (dated and base[-1:] == ["openai"]):
        return azure.read_route(segments)
    if base[-2:] == ["openai", "v1"]:
        return api_route(OPENAI_V1, f"/openai/v1{rest}", f"/v1{rest}")
    if base or _is_api(segments):
        route = api_route(PLAIN, f"/v1{rest}", f"/v1{rest}")._replace(is_dated=dated)
    else:
        route = Route(PLAIN, path := "/" + path.lstrip("/"), path)
    return google.other_route(route.path) if google_key and not route.dialect else route


def root_of(base: str) -> str:
    """The path of an upstream's address, without the part that a cloud's own paths repeat."""
    return _API_SUFFIX.sub("", base)


def home_endpoint(cloud: str, base: str, dialect: str, *, is_own_host: bool) -> Endpoint | None:
    """Where an upstream serves a request that came in no cloud's spelling. None if its address cannot tell.

    An address that holds some other path, or a gateway's bare one, is taken as it is.
    """
    by_vendor = ANTHROPIC_V1 if dialect == "messages" else OPENAI_V1
    if cloud in AWS:
        return by_vendor
    if cloud == AZURE and (_ENDS_IN_VENDOR_PREFIX.search(base) or (is_own_host and not base)):
        return by_vendor
    if cloud == GEMINI and is_own_host and not base:
        return google.Compatible((GEMINI,), "/v1beta")
    if cloud != VERTEX or (dialect != "messages" and "/endpoints/" in base):
        return PLAIN
    if not (parent := google.parent_in(base)):
        return None
    return google.Claude(parent=parent) if dialect == "messages" else google.Compatible((VERTEX,), parent)


def native_endpoint(cloud: str, base: str) -> Endpoint | None:
    """Where an upstream serves its cloud's own dialect. None if its address cannot tell."""
    if cloud == VERTEX:
        return google.Native((VERTEX,), parent) if (parent := google.parent_in(base)) else None
    return google.Native((GEMINI,), "/v1beta") if cloud == GEMINI else bedrock.RUNTIME


def _is_api(segments: list[str]) -> bool:
    return bool(segments) and segments[0] in API_ROOTS
