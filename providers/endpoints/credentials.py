"""Whose a credential is, as far as its form tells, and where each provider reads one."""

import re

from providers.endpoints import bedrock
from providers.endpoints.endpoint import (
    AWS,
    AZURE,
    BEDROCK,
    CLOUDS,
    GEMINI,
    MANTLE,
    PLAIN,
    VERTEX,
    Endpoint,
    Headers,
    Route,
)
from providers.endpoints.google import KEY_HEADER

SESSION_TOKEN_HEADER = "x-amz-security-token"
CREDENTIAL_HEADERS = ("authorization", "x-api-key", "api-key", KEY_HEADER, SESSION_TOKEN_HEADER)
# Where each provider's own SDK looks for a key.
KEY_VARIABLES = {
    "openai": "OPENAI_API_KEY",
    "anthropic": "ANTHROPIC_API_KEY",
    AZURE: "AZURE_OPENAI_API_KEY",
    BEDROCK: "AWS_BEARER_TOKEN_BEDROCK",
    MANTLE: "AWS_BEARER_TOKEN_BEDROCK",
    GEMINI: "GEMINI_API_KEY",
}
_SIGNATURE = re.compile(r"AWS4-\S+ +(?:Credential=([^/]*))?")
_ISSUERS_BY_HEADER = {"api-key": (AZURE,), KEY_HEADER: (GEMINI, VERTEX)}
_ISSUERS_BY_START = {
    "AWS4-": AWS,
    "ABSK": AWS,
    "bedrock-api-key-": AWS,
    "AIza": (GEMINI, VERTEX),
    "ya29.": (VERTEX, GEMINI),
}
_VENDOR_KEY, _JWT = "sk-", "eyJ"
_LASTING_KEYS, _CLAUDE_OAUTH = (_VENDOR_KEY, "ABSK", "AIza"), "sk-ant-oat"


def strip_bearer(credential: str) -> str:
    return credential[7:].strip() if credential[:7].lower() == "bearer " else credential


def is_signed(credentials: Headers) -> bool:
    """A SigV4 signature covers the host and the body, so it is void once a proxy has changed either."""
    return credentials.get("authorization", "").startswith("AWS4-")


def without_signature(credentials: Headers) -> dict[str, str]:
    """What stays the same between the requests of a caller that signs them."""
    found = _SIGNATURE.match(credentials.get("authorization", ""))
    return {**credentials, "authorization": found[1] or ""} if found else dict(credentials)


def may_expire(headers: Headers) -> bool:
    """Whether a request's credential could be a token, which its client renews, rather than an API key."""
    secret = strip_bearer(headers.get("authorization") or headers.get("x-api-key", ""))
    is_key = secret.startswith(_LASTING_KEYS) and not secret.startswith(_CLAUDE_OAUTH)
    return bool(secret) and not is_key and "api-key" not in headers


def find_clouds(route: Route, model: str, credentials: Headers) -> tuple[str, ...]:
    """Those that a request may be meant for, the likeliest first. None for a vendor's own request."""
    by_path, issuers = route.endpoint.clouds, _find_issuers(credentials)
    if len(by_path) == 1:
        return by_path
    if route.endpoint is PLAIN and not issuers:
        return (AZURE,) if route.is_dated else ()
    if issuers == AWS or (not issuers and bedrock.is_model_id(model)):
        return AWS if bedrock.is_cross_region(model) else (MANTLE, BEDROCK)
    return issuers or ((AZURE,) if _holds(credentials, _JWT) else by_path)


def may_be_for(kind: str, credentials: Headers) -> bool:
    """Whether a credential that came in a cloud's request could be one of this provider's."""
    if issuers := _find_issuers(credentials):
        return kind in issuers
    if kind in ("openai", "anthropic"):
        return _holds(credentials, _VENDOR_KEY)
    return not _holds(credentials, _VENDOR_KEY if kind in CLOUDS else _JWT)


def key_headers(kind: str, endpoint: Endpoint, dialect: str, key: str) -> dict[str, str]:
    names: tuple[str, ...]
    if endpoint.key_header:
        names = (endpoint.key_header,)
    elif dialect != "messages":
        names = ("api-key" if kind == AZURE else "authorization",)
    elif kind in ("anthropic", *AWS) or (kind == AZURE and endpoint is not PLAIN):
        names = ("x-api-key",)
    else:  # servers that imitate Messages differ in which of the two they read
        names = ("x-api-key", "authorization")
    return {name: f"Bearer {key}" if name == "authorization" else key for name in names}


def _find_issuers(credentials: Headers) -> tuple[str, ...]:
    for name, value in credentials.items():
        secret = strip_bearer(value)
        by_start = (issuers for start, issuers in _ISSUERS_BY_START.items() if secret.startswith(start))
        if issuers := _ISSUERS_BY_HEADER.get(name) or next(by_start, ()):
            return issuers
    return ()


def _holds(credentials: Headers, start: str) -> bool:
    return any(strip_bearer(value).startswith(start) for value in credentials.values())
