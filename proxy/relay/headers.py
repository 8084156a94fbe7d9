"""Which headers cross the proxy."""

from collections.abc import Iterable, Mapping

from providers.endpoints.credentials import CREDENTIAL_HEADERS
from providers.endpoints.endpoint import AZURE
from proxy.relay.request import HttpRequest
from proxy.upstream.destination import Destination

_HOP_BY_HOP = frozenset(
    {"connection", "keep-alive", "proxy-connection", "proxy-authenticate", "proxy-authorization"}
    | {"te", "trailer", "transfer-encoding", "upgrade"}
)
# These describe bytes, which change when a body is decoded or edited.
_OF_THE_BYTES = frozenset(
    {"content-length", "content-encoding", "accept-encoding", "content-md5", "content-digest"}
)
_NEVER_SENT = _HOP_BY_HOP | {"host", "expect", *CREDENTIAL_HEADERS}
_NEVER_SENT_DECODED = _NEVER_SENT | _OF_THE_BYTES
_OF_THE_ACCOUNT = (
    "openai-organization",
    "openai-project",
    "chatgpt-account-id",
    "x-goog-user-project",
    "cookie",
)
_KEYS_IN_QUERY = ("key=", "api-key=", "api_key=")
_NEVER_RETURNED = frozenset(name.encode() for name in _HOP_BY_HOP | {"alt-svc"})
_NEVER_RETURNED_DECODED = _NEVER_RETURNED | {name.encode() for name in _OF_THE_BYTES}


def by_name(raw: Iterable[tuple[bytes, bytes]]) -> dict[str, str]:
    headers: dict[str, str] = {}
    for raw_name, raw_value in raw:
        name, value = raw_name.decode("latin-1"), raw_value.decode(errors="replace")
        headers[name] = f"{headers[name]}, {value}" if name in headers else value
    return headers


def for_upstream(headers: Mapping[str, str], destination: Destination, *, decoded: bool) -> dict[str, str]:
    dropped = _NEVER_SENT_DECODED if decoded else _NEVER_SENT
    sent = {
        name: value
        for name, value in headers.items()
        if name not in dropped and not name.startswith("x-prefixd-")
    }
    for name in headers.get("connection", "").lower().split(","):
        sent.pop(name.strip(), None)
    if not destination.own_account:
        for name in _OF_THE_ACCOUNT:
            sent.pop(name, None)
    sent.update(destination.credentials)
    return sent


def query_for(incoming: HttpRequest, destination: Destination) -> str:
    query, asked, endpoint = incoming.query, incoming.route.endpoint, destination.endpoint
    if type(endpoint) is not type(asked) and (endpoint.exclusive or asked.clouds == (AZURE,)):
        return ""  # Google refuses Anthropic's `beta`, and no other server knows Azure's `api-version`
    if destination.own_account:
        return query
    return "&".join(pair for pair in query.split("&") if not pair.startswith(_KEYS_IN_QUERY))


def for_client(raw: Iterable[tuple[bytes, bytes]], *, decoded: bool) -> list[tuple[bytes, bytes]]:
    dropped = _NEVER_RETURNED_DECODED if decoded else _NEVER_RETURNED
    headers = [(name.lower(), value) for name, value in raw]
    for name, value in headers:
        if name == b"connection" and value != b"keep-alive":
            dropped = dropped | {token.strip() for token in value.lower().split(b",")}
    return [pair for pair in headers if pair[0] not in dropped and not pair[0].startswith(b"x-prefixd-")]
