"""The headers by which coding agents name their conversations."""

from collections.abc import Mapping
from itertools import chain
from typing import NamedTuple

from providers.util import rawjson
from providers.util.loose_json import as_object, load

_WINDOW, _SESSION, _METADATA = "x-codex-window-id", "x-session-id", "x-codex-turn-metadata"
# For Claude Code, Codex and opencode: a header that only it sends, and those that name its conversation.
_AGENTS = {
    "x-claude-code-session-id": ("x-claude-code-session-id", "x-claude-code-agent-id"),
    _WINDOW: ("thread-id",),
    "x-opencode-session-id": ("x-opencode-session-id",),
}
_SUB_AGENT = ("x-claude-code-agent-id", "x-codex-parent-thread-id", "x-parent-session-id")

CLIENT_HEADERS = frozenset(chain(_AGENTS, *_AGENTS.values(), _SUB_AGENT, (_SESSION, _METADATA)))


class ClientInfo(NamedTuple):
    """What a client's own headers say about a request."""

    ids: list[str]
    is_sub_agent: bool
    is_compaction: bool  # it asks for a summary of its history
    epoch: str  # changes each time that the client compacts
    compacts_itself: bool  # from the usage that it is told


def read_client(headers: Mapping[str, str]) -> ClientInfo:
    agent = next((names for sign, names in _AGENTS.items() if sign in headers), None)
    return ClientInfo(
        ids=[headers.get(name, "") for name in agent or (_SESSION,)],
        is_sub_agent=any(name in headers for name in _SUB_AGENT),
        is_compaction=_request_kind(headers) == "compaction",
        epoch=headers.get(_WINDOW, ""),
        compacts_itself=agent is not None,
    )


def recordable_headers(headers: Mapping[str, str]) -> dict[str, str]:
    """All that `read_client` needs. The rest of Codex's metadata describes the user's workspace."""
    kept = {name: value for name, value in headers.items() if name in CLIENT_HEADERS and name != _METADATA}
    if kind := _request_kind(headers):
        kept[_METADATA] = rawjson.dumps({"request_kind": kind}).decode()
    return kept


def _request_kind(headers: Mapping[str, str]) -> object:
    metadata = headers.get(_METADATA)
    return metadata and as_object(load(metadata.encode(errors="replace"))).get("request_kind")
