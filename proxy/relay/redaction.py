"""What of a request may be written to disk: its prompt and its hints, and no credential."""

from collections.abc import Mapping
from typing import Any

from planners.conversation.hints import OWN_HEADERS
from providers.clients import recordable_headers
from providers.util import rawjson
from proxy.access import CREDENTIAL_HEADERS

_REDACTED = "[redacted]"
_SHORTEST_SECRET = 12  # a placeholder such as `none` is also a word in prompts
_MOST_SECRETS = 16  # each takes a pass over the body
_SECRET_HEADERS = (*CREDENTIAL_HEADERS, "x-prefixd-key", "proxy-authorization")
# Where bodies carry keys: for a gateway, or for a server that the provider calls as a tool.
_SECRET_KEYS = frozenset(
    {"api_key", "authorization", "authorization_token", "headers", "extra_headers"}
    | {"server_url", "url", "domain_secrets"}
)
_CLIENTS_OWN = ("parameters", "input_schema", "schema", "json_schema")  # any name may be a property
_HINTS = OWN_HEADERS - {"x-prefixd-mode"} | {"anthropic-beta"}


def hint_headers(headers: Mapping[str, str]) -> dict[str, str]:
    """Only the headers that planning reads."""
    return {name: value for name, value in headers.items() if name in _HINTS} | recordable_headers(headers)


def without_secret_fields(body: bytes) -> bytes:
    """Raises `ValueError` unless the body is a JSON object."""
    fields = rawjson.members(body)
    for key, raw in fields.items():
        if key in _SECRET_KEYS:
            fields[key] = rawjson.dumps(_REDACTED)
        elif key == "input" and raw[:1] == b"[":
            items = rawjson.elements(raw)
            fields[key] = rawjson.array(_scrub_json(item) if b'"tools"' in item else item for item in items)
        elif key != "messages":
            fields[key] = _scrub_json(raw)
    return rawjson.obj(fields)


def without_own_keys(text: bytes, headers: Mapping[str, str]) -> bytes:
    """An agent that prints its environment puts the request's own key into the prompt."""
    words = (word for name in _SECRET_HEADERS for word in headers.get(name, "").replace(",", " ").split())
    secrets = dict.fromkeys(word for word in words if len(word) >= _SHORTEST_SECRET)
    if len(secrets) > _MOST_SECRETS:
        raise ValueError("too many credentials to search for")
    for word in secrets:
        text = text.replace(rawjson.dumps(word)[1:-1], _REDACTED.encode())
    return text


def _scrub_json(raw: bytes) -> bytes:
    value = rawjson.loads(raw)
    clean = _scrub(value)
    return raw if clean == value else rawjson.dumps(clean)


def _scrub(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_scrub, value))
    if not isinstance(value, dict):
        return value
    return {
        key: _REDACTED if key in _SECRET_KEYS else inner if key in _CLIENTS_OWN else _scrub(inner)
        for key, inner in value.items()
    }
