"""Read a request's headers: its ids, purpose, mode and caching."""

from collections.abc import Mapping
from functools import lru_cache

from msgspec import Struct

from providers.clients import CLIENT_HEADERS, read_client
from providers.util.hashing import digest

PURPOSES = (
    "general",
    "classification",
    "extraction",
    "branch_generation",
    "compaction",
    "interjection_classification",
)
SCOPES = ("root", "child", "detached")
MODES = ("observe", "plan", "economy")
MAX_VALUE = 256
_SWITCH = ("on", "off")

OWN_HEADERS = frozenset(
    f"x-prefixd-{name}"
    for name in ("session", "run", "scope", "purpose", "epoch", "project", "cache", "mode", "rearrange")
)
_HEADERS = OWN_HEADERS | CLIENT_HEADERS


class InvalidInput(ValueError):
    """An `x-prefixd-` header or the `prefixd` field is wrong. The message is for the caller."""


class Hints(Struct, frozen=True, kw_only=True):
    """What a request's headers say about it. Its ids help recognition, but the history decides."""

    identity: bytes  # of the session, purpose, scope and project, by which requests are tracked apart
    named: bool  # the caller gave an id
    sessions: tuple[str, ...]  # a digest of each id, by which people find its calls
    declared: bool  # it is `x-prefixd-session`, which names one conversation, unlike an agent's own id
    purpose: str
    scope: str
    epoch: str
    project: str
    mode: str
    caching: bool
    rearrange: bool | None  # None leaves it to the settings
    self_compacting: bool


def read_hints(headers: Mapping[str, str], default_mode: str) -> Hints:
    return _read(tuple([item for item in headers.items() if item[0] in _HEADERS]), default_mode)


def session_digest(name: str) -> str:
    return digest("session", name)[:8].hex()


@lru_cache(256)
def _read(items: tuple[tuple[str, str], ...], default_mode: str) -> Hints:
    headers = dict(items)
    client = read_client(headers)
    session, run = _value(headers, "session"), _value(headers, "run")
    scope = _choice(headers, "scope", SCOPES, "child" if client.is_sub_agent else "root")
    purpose = _choice(headers, "purpose", PURPOSES, "compaction" if client.is_compaction else "general")
    project = _value(headers, "project")
    # The runs of one session continue its conversation; those of its children are each their own.
    names = (session, "" if session and scope == "root" else run, *client.ids)
    return Hints(
        identity=digest(purpose, scope, project, *names),
        named=any(names),
        sessions=tuple(session_digest(name) for name in dict.fromkeys((session, run, *client.ids)) if name),
        declared=bool(session),
        purpose=purpose,
        scope=scope,
        epoch=_value(headers, "epoch") or client.epoch,
        project=project,
        mode=_choice(headers, "mode", MODES, default_mode),
        caching=_choice(headers, "cache", _SWITCH, "on") == "on",
        rearrange=_choice(headers, "rearrange", _SWITCH, "") == "on"
        if _value(headers, "rearrange")
        else None,
        self_compacting=client.compacts_itself,
    )


def _value(headers: Mapping[str, str], name: str) -> str:
    value = headers.get(f"x-prefixd-{name}", "").strip()
    if len(value) > MAX_VALUE:
        raise InvalidInput(f"The header `x-prefixd-{name}` is longer than {MAX_VALUE} characters.")
    return value


def _choice(headers: Mapping[str, str], name: str, choices: tuple[str, ...], default: str) -> str:
    value = _value(headers, name).lower() or default
    if value not in choices:
        raise InvalidInput(f"The header `x-prefixd-{name}` must be one of: {', '.join(choices)}.")
    return value
