"""What a request's headers say about it. Ids are hints: the history is the identity."""

from collections.abc import Mapping
from functools import lru_cache
from itertools import chain

from msgspec import Struct

from providers import rawjson
from providers.hashing import digest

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

# Agents that compact by themselves, from the usage that we relay: the headers that name a conversation.
_AGENTS = (
    ("x-claude-code-session-id", "x-claude-code-agent-id"),
    ("x-codex-window-id", "thread-id"),
    ("x-opencode-session-id",),
)
_CHILD_HEADERS = ("x-claude-code-agent-id", "x-codex-parent-thread-id", "x-parent-session-id")
_OWN = ("session", "run", "scope", "purpose", "epoch", "project", "cache", "mode")
_HEADERS = frozenset(
    chain(
        *_AGENTS,
        _CHILD_HEADERS,
        ("x-session-id", "x-codex-turn-metadata"),
        (f"x-prefixd-{name}" for name in _OWN),
    )
)


class BadHint(ValueError):
    pass


class Hints(Struct, frozen=True, kw_only=True):
    identity: bytes  # of the session, purpose, scope and project, by which requests are tracked apart
    named: bool  # the caller gave an id
    declared: bool  # it is `x-prefixd-session`, which names one conversation, unlike an agent's own id
    purpose: str
    scope: str
    epoch: str
    project: str
    mode: str
    caching: bool
    self_compacting: bool


def read_hints(headers: Mapping[str, str], default_mode: str) -> Hints:
    return _read(tuple([item for item in headers.items() if item[0] in _HEADERS]), default_mode)


@lru_cache(256)
def _read(items: tuple[tuple[str, str], ...], default_mode: str) -> Hints:
    headers = dict(items)
    agent = next((names for names in _AGENTS if names[0] in headers), ())
    # The window id changes at each compaction, so it is an epoch and no part of the name.
    agent_ids = [headers.get(name, "") for name in agent if name != "x-codex-window-id"]
    session, run = _value(headers, "session"), _value(headers, "run")
    child = any(name in headers for name in _CHILD_HEADERS)
    scope = _choice(headers, "scope", SCOPES, "child" if child else "root")
    purpose = _choice(headers, "purpose", PURPOSES, _agent_purpose(headers))
    project = _value(headers, "project")
    # The runs of one session continue its conversation; those of its children are each their own.
    names = (
        session,
        "" if session and scope == "root" else run,
        *(agent_ids or [headers.get("x-session-id", "")]),
    )
    return Hints(
        identity=digest(purpose, scope, project, *names),
        named=any(names),
        declared=bool(session),
        purpose=purpose,
        scope=scope,
        epoch=_value(headers, "epoch") or headers.get("x-codex-window-id", ""),
        project=project,
        mode=_choice(headers, "mode", MODES, default_mode),
        caching=_choice(headers, "cache", ("on", "off"), "on") == "on",
        self_compacting=bool(agent),
    )


def _value(headers: Mapping[str, str], name: str) -> str:
    value = headers.get(f"x-prefixd-{name}", "").strip()
    if len(value) > MAX_VALUE:
        raise BadHint(f"The header `x-prefixd-{name}` is longer than {MAX_VALUE} characters.")
    return value


def _choice(headers: Mapping[str, str], name: str, choices: tuple[str, ...], default: str) -> str:
    value = _value(headers, name).lower() or default
    if value not in choices:
        raise BadHint(f"The header `x-prefixd-{name}` must be one of: {', '.join(choices)}.")
    return value


def _agent_purpose(headers: Mapping[str, str]) -> str:
    if metadata := headers.get("x-codex-turn-metadata"):
        try:
            if rawjson.loads(metadata.encode(errors="replace"))["request_kind"] == "compaction":
                return "compaction"
        except (ValueError, LookupError, TypeError, RecursionError):
            pass  # only a hint
    return "general"
