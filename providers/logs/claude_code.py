"""Claude Code's transcripts: a tree of entries, each naming its parent. A call's history is the path to it.

A reply is logged as an entry for each of its blocks, all with one message id. The results of parallel tool
calls hang off different blocks, so they are found by the id of their call, and not along the path.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from providers.dialects import BY_NAME
from providers.logs.log import Log, LoggedCall, name_conversation, read_time
from providers.util.loose_json import Object, as_count, as_object, as_objects, as_text
from providers.util.rawjson import dumps

_FIELDS = {"max_tokens": 32_000, "thinking": {"type": "adaptive"}}
_NO_CALL = "<synthetic>"  # the model of a reply that Claude Code made up, such as an error
_LONGEST_WAIT = 600  # seconds; a reply that began later than this after its input was asked for again


@dataclass(slots=True)
class _Reply:
    id: str
    history: tuple[bytes, ...] = ()
    time: float | None = None
    blocks: list[Object] = field(default_factory=list)
    message: Object = field(default_factory=dict)  # of the entry with the fullest usage
    session: str = ""
    name: str = ""
    lifetime: str = ""


class _Position(NamedTuple):
    """Where an entry leaves its conversation."""

    agent: str  # empty outside a sub-agent
    root: str
    reply: _Reply | None = None  # the latest one
    since: tuple[Object, ...] = ()  # the blocks after it, but for tool results
    time: float | None = None


class _Entry(NamedTuple):
    parent: str
    reply: _Reply | None
    blocks: tuple[Object, ...]


class ClaudeCodeLog(Log):
    """Holds the entries since the latest compaction, because a rewind can go back to any of them."""

    agent, flag, dialect = "Claude Code", "claude-code", BY_NAME["messages"]

    def __init__(self, entries_of: Callable[[str], Iterable[Object]]) -> None:
        super().__init__(entries_of)
        self._entries: dict[str, _Entry] = {}
        self._positions: dict[str, _Position] = {}
        self._latest: dict[str, _Position] = {}  # by agent
        self._open: dict[str, tuple[_Reply, str]] = {}  # by agent: a reply that may go on, and its family
        self._results: dict[str, Object] = {}
        self._kept: dict[str, list[str]] = {}  # what a compaction keeps, by the entry that it is to follow

    @staticmethod
    def folders(variables: Mapping[str, str]) -> list[str]:
        if home := variables.get("CLAUDE_CONFIG_DIR"):
            return [f"{home}/projects"]
        return ["~/.claude/projects", f"{variables.get('XDG_CONFIG_HOME') or '~/.config'}/claude/projects"]

    @staticmethod
    def writes(entry: Object) -> bool:
        return "type" in entry and ("parentUuid" in entry or "sessionId" in entry or "leafUuid" in entry)

    @staticmethod
    def opening(instructions: str) -> Object:
        return {"system": [{"type": "text", "text": instructions}] * bool(instructions), "messages": []}

    def add(self, entry: Object) -> Iterator[LoggedCall]:
        name = as_text(entry.get("uuid"))
        if not name or name in self._positions:
            self.unused += 1
            return
        position, message = self._parent_of(entry, name), as_object(entry.get("message"))
        if entry.get("subtype") == "compact_boundary":
            position = self._compact(position, as_object(entry.get("compactMetadata")))
        reply, blocks = None, tuple[Object, ...]()
        if entry.get("type") == "assistant" and message.get("model") != _NO_CALL:
            reply = self._continued(position, as_text(message.get("id")))
            if reply is None:
                yield from self._close(position.agent)
                reply = self._begin(position, entry, as_text(message.get("id")) or name)
            _extend(reply, message)
        else:
            blocks = self._input_of(entry, message)
        self._entries[name] = node = _Entry(as_text(entry.get("parentUuid")), reply, blocks)
        position = _after(position, node)._replace(time=_later(position.time, read_time(entry)))
        self._positions[name] = self._latest[position.agent] = self._with_kept(position, name)

    def finish(self) -> Iterator[LoggedCall]:
        for agent in list(self._open):
            yield from self._close(agent)

    def _parent_of(self, entry: Object, name: str) -> _Position:
        parent, agent = as_text(entry.get("parentUuid")), as_text(entry.get("agentId"))
        if known := self._positions.get(parent):
            return known
        if parent or entry.get("subtype") == "compact_boundary":  # its parent is damaged, or forgotten
            return self._latest.get(agent) or _Position(agent, name)
        return _Position(agent or (name if entry.get("isSidechain") is True else ""), name)

    def _input_of(self, entry: Object, message: Object) -> tuple[Object, ...]:
        """Reminders are logged as attachments. Older versions do not log the text that was sent for them."""
        sources = [message] if entry.get("type") == "user" else as_objects(entry.get("rendered"))
        blocks = [block for source in sources for block in _blocks(source)]
        self.unused += not blocks
        self._results |= {as_text(block.get("tool_use_id")): block for block in blocks if _is_result(block)}
        return tuple(block for block in blocks if not _is_result(block))

    def _continued(self, position: _Position, name: str) -> _Reply | None:
        latest = self._open[position.agent][0] if position.agent in self._open else None
        return next((reply for reply in (position.reply, latest) if reply and reply.id == name), None)

    def _begin(self, position: _Position, entry: Object, name: str) -> _Reply:
        session, began, sent = as_text(entry.get("sessionId")), read_time(entry), position.time
        reply = _Reply(name, self._history(position), session=session)
        reply.time = sent if sent and began and 0 <= began - sent < _LONGEST_WAIT else began
        reply.name = name_conversation(entry.get("cwd"), session[:8])
        reply.name += f", agent {position.agent[:8]}" if position.agent else ""
        reply.lifetime = position.reply.lifetime if position.reply else ""
        self._open[position.agent] = (reply, position.root)
        return reply

    def _history(self, position: _Position) -> tuple[bytes, ...]:
        reply, history, blocks = position.reply, tuple[bytes, ...](), list(position.since)
        if reply:
            calls = (as_text(block.get("id")) for block in reply.blocks if block.get("type") == "tool_use")
            blocks[:0] = (self._results.get(call) or _no_result(call) for call in calls)
            history = reply.history + _message("assistant", reply.blocks)
        return history + _message("user", blocks)

    def _compact(self, position: _Position, about: Object) -> _Position:
        listed, segment = as_object(about.get("preservedMessages")), as_object(about.get("preservedSegment"))
        names = listed.get("uuids")
        kept = [as_text(name) for name in names] if isinstance(names, list) else self._path(segment)
        self._entries = {name: self._entries[name] for name in kept if name in self._entries}
        self._kept = {as_text((listed or segment).get("anchorUuid")): list(self._entries)}
        replies = (entry.reply for entry in self._entries.values() if entry.reply)
        calls = {as_text(block.get("id")) for reply in replies for block in reply.blocks}
        self._results = {call: self._results[call] for call in calls & self._results.keys()}
        self._positions = {name: at for name, at in self._positions.items() if at.agent != position.agent}
        return _Position(position.agent, position.root, time=position.time)

    def _path(self, segment: Object) -> list[str]:
        path, name = dict[str, None](), as_text(segment.get("tailUuid"))
        while name in self._entries and name not in path and as_text(segment.get("headUuid")) not in path:
            path[name], name = None, self._entries[name].parent
        return list(reversed(path))

    def _with_kept(self, position: _Position, anchor: str) -> _Position:
        """The entries that a compaction keeps are not logged again, and have a new history."""
        for name in self._kept.pop(anchor, ()):
            entry = self._entries[name]
            if (old := entry.reply) and not (position.reply and position.reply.id == old.id):
                moved = _Reply(old.id, self._history(position), blocks=old.blocks, lifetime=old.lifetime)
                entry = entry._replace(reply=moved)
            self._positions[name] = position = _after(position, entry)
        return position

    def _close(self, agent: str) -> Iterator[LoggedCall]:
        if agent not in self._open:
            return
        reply, family = self._open.pop(agent)
        answer = self.dialect.replies.read_object(reply.message | {"content": reply.blocks})
        yield LoggedCall(
            id=reply.id,
            time=reply.time,
            conversation=reply.name,
            family=family,
            model=answer.model,
            fields=_FIELDS,
            headers={"x-claude-code-session-id": reply.session}
            | ({"x-claude-code-agent-id": agent} if agent else {}),
            history=reply.history,
            reply=answer,
            lifetime=reply.lifetime,
        )


def _after(position: _Position, entry: _Entry) -> _Position:
    if entry.reply and not (position.reply and position.reply.id == entry.reply.id):
        return position._replace(reply=entry.reply, since=())
    return position._replace(since=position.since + entry.blocks)


def _extend(reply: _Reply, message: Object) -> None:
    """Some versions log a block again as it grows, with the usage so far."""
    for block in _blocks(message):
        earlier = next((at for at, old in enumerate(reply.blocks) if _repeats(block, old)), len(reply.blocks))
        reply.blocks[earlier : earlier + 1] = [block]
    if _output(message) >= _output(reply.message):
        reply.message = message
    writes = as_object(as_object(message.get("usage")).get("cache_creation"))
    if writes.get("ephemeral_1h_input_tokens") or writes.get("ephemeral_5m_input_tokens"):
        reply.lifetime = "1h" if writes.get("ephemeral_1h_input_tokens") else ""


def _repeats(block: Object, old: Object) -> bool:
    kind = as_text(block.get("type"))
    if kind != old.get("type") or "id" in block:
        return kind == old.get("type") and block["id"] == old.get("id")
    so_far = as_text(old.get(kind))  # a text block has `text`, and a thinking block `thinking`
    return as_text(block.get(kind)).startswith(so_far) if so_far else block == old


def _output(message: Object) -> int:
    return as_count(as_object(message.get("usage")).get("output_tokens")) or 0


def _blocks(message: Object) -> list[Object]:
    content = message.get("content")
    return (
        [{"type": "text", "text": content}] if content and isinstance(content, str) else as_objects(content)
    )


def _is_result(block: Object) -> bool:
    return block.get("type") == "tool_result"


def _no_result(call: str) -> Object:
    return {"type": "tool_result", "tool_use_id": call, "content": "Interrupted."}


def _message(role: str, blocks: list[Object]) -> tuple[bytes, ...]:
    return (dumps({"role": role, "content": blocks}),) if blocks else ()


def _later(first: float | None, second: float | None) -> float | None:
    return max(first, second) if first and second else first or second
