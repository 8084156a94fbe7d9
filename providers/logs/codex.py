"""Codex's rollouts: the items of one thread in order, with events between them that state each call's usage.

A fork or a sub-agent either starts with a copy of its parent's entries, or names the file that has them.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import takewhile

from providers.dialects import BY_NAME
from providers.logs.log import Log, LoggedCall, name_conversation, read_time
from providers.util.loose_json import Object, as_count, as_object, as_objects, as_text
from providers.util.rawjson import dumps, loads

_KINDS = ("session_meta", "response_item", "turn_context", "event_msg", "compacted", "token_usage_record")
_CALLS = ("function_call", "custom_tool_call")
_NOT_SENT = "internal_chat_message_metadata_passthrough"
_CONTEXT = ("<", "# AGENTS.md")  # how the user messages start that Codex writes itself
_FASTEST_CALL = 0.05  # seconds; a parent's calls are copied faster than a model answers


class CodexLog(Log):
    """Holds the current history. A call is a run of the model's items and a usage, in either order."""

    agent, flag, dialect = "Codex", "codex", BY_NAME["responses"]

    def __init__(self, entries_of: Callable[[str], Iterable[Object]]) -> None:
        super().__init__(entries_of)
        self._thread: Object = {}
        self._opened: float | None = None
        self._model, self._compactions = "", 0
        self._items: list[bytes] = []
        self._open_calls: dict[str, tuple[str, bytes]] = {}  # by id: the type and the item
        self._sent: float | None = None  # the time of the latest entry before the reply
        self._reply_start: int | None = None
        self._usage: tuple[str, Object] | None = None  # with the call's id
        self._is_copy = False
        self._totals: Object = {}
        self._has_records = False  # newer versions state each usage twice, and the record has an id

    @staticmethod
    def folders(variables: Mapping[str, str]) -> list[str]:
        home = variables.get("CODEX_HOME") or "~/.codex"
        return [f"{home}/sessions", f"{home}/archived_sessions"]

    @staticmethod
    def writes(entry: Object) -> bool:
        return "payload" in entry and entry.get("type") in _KINDS

    @staticmethod
    def opening(instructions: str) -> Object:
        return {"input": [{"role": "developer", "content": instructions}] * bool(instructions)}

    def add(self, entry: Object) -> Iterator[LoggedCall]:
        payload, kind = as_object(entry.get("payload")), entry.get("type")
        match payload.get("type") if kind == "event_msg" else kind:
            case "session_meta" if not self._thread:
                self._open(payload, read_time(entry))
            case "response_item" if payload.get("type") not in (None, "ghost_snapshot"):
                yield from self._add_item(payload)
            case "token_usage_record":
                self._has_records, self._model = True, as_text(payload.get("model")) or self._model
                yield from self._add_usage(entry, as_text(payload.get("response_id")), payload.get("usage"))
            case "token_count" if self._is_new_count(info := as_object(payload.get("info"))):
                self._totals = as_object(info.get("total_token_usage"))
                name = self._family() + dumps(self._totals).decode() if self._totals else ""
                yield from self._add_usage(entry, name, info.get("last_token_usage"))
            case "turn_context":
                yield from self.finish()
                self._model = as_text(payload.get("model")) or self._model
            case "compacted":
                yield from self.finish()
                self._compact(payload)
            case "thread_rolled_back":
                yield from self.finish()
                self._roll_back(as_count(payload.get("num_turns")) or 0)
            case _:
                self.unused += 1
                return
        if self._reply_start is None:
            self._sent = read_time(entry) or self._sent

    def finish(self) -> Iterator[LoggedCall]:
        """A reply without usage was cut off, and stays in the history without being a call."""
        usage, start, self._usage, self._reply_start = self._usage, self._reply_start, None, None
        if usage and self._is_copy:
            self.copies += 1
        elif usage:
            yield self._call(*usage, len(self._items) if start is None else start)

    def _open(self, thread: Object, time: float | None) -> None:
        self._thread, self._opened = thread, time
        if base := as_object(thread.get("history_base")):
            parent, end = CodexLog(self.entries_of), as_count(base.get("end_ordinal_exclusive")) or 0
            entries = self.entries_of(as_text(base.get("thread_id")))
            for entry in takewhile(lambda each: (as_count(each.get("ordinal")) or 0) < end, entries):
                list(parent.add(entry))
            self._items, self._open_calls, self._model = parent._items, parent._open_calls, parent._model

    def _add_item(self, item: Object) -> Iterator[LoggedCall]:
        if self.dialect.role(item) != "assistant":
            yield from self.finish() if self._usage else ()
        elif self._reply_start is None:
            self._abort_open_calls()
            self._reply_start = len(self._items)
        self._items.append(_as_sent(item))
        if (
            self._open_calls.pop(call := as_text(item.get("call_id")), None) is None
            and item["type"] in _CALLS
        ):
            self._open_calls[call] = (item["type"], self._items[-1])

    def _abort_open_calls(self) -> None:
        """Codex sends an output for a tool call that never ended, and does not log it."""
        for call, (kind, raw) in self._open_calls.items():
            if raw in self._items:
                output = {"type": f"{kind}_output", "call_id": call, "output": "aborted"}
                self._items.insert(self._items.index(raw) + 1, dumps(output))
        self._open_calls.clear()

    def _is_new_count(self, info: Object) -> bool:
        """A count is repeated with each change of the rate limits, and estimated after a compaction."""
        is_repeat = self._totals and info.get("total_token_usage") == self._totals
        is_call = as_object(info.get("last_token_usage")).get("input_tokens")
        return bool(is_call) and not (is_repeat or self._has_records)

    def _add_usage(self, entry: Object, name: str, usage: object) -> Iterator[LoggedCall]:
        yield from self.finish() if self._usage else ()
        self._usage, self._is_copy = (name, as_object(usage)), self._is_inherited(entry)
        yield from self.finish() if self._reply_start is not None else ()

    def _is_inherited(self, entry: Object) -> bool:
        """Copies keep their times in some versions, and in others get the time of the fork."""
        own_start, time = as_count(self._thread.get("subagent_history_start_ordinal")), read_time(entry)
        if own_start is not None and (ordinal := as_count(entry.get("ordinal"))) is not None:
            return ordinal < own_start
        if not (self._parent() and time and self._opened and self._sent):
            return False
        return time < self._opened or time - self._sent < _FASTEST_CALL

    def _compact(self, compaction: Object) -> None:
        self._compactions += 1
        if "replacement_history" in compaction:
            self._items = [_as_sent(item) for item in as_objects(compaction["replacement_history"])]
        else:  # older versions keep what the user said, and add the summary
            kept = [item for item in self._items if self.dialect.role(loads(item)) in ("system", "user")]
            self._items = [*kept, self.dialect.text_message("user", as_text(compaction.get("message")))]

    def _roll_back(self, turns: int) -> None:
        while turns and self._items:
            raw = self._items.pop()
            texts = (part.text for part in self.dialect.parts(raw))
            turns -= loads(raw).get("role") == "user" and not next(texts, "").startswith(_CONTEXT)

    def _spawner(self) -> str:
        spawn = as_object(
            as_object(as_object(self._thread.get("source")).get("subagent")).get("thread_spawn")
        )
        return as_text(self._thread.get("parent_thread_id") or spawn.get("parent_thread_id"))

    def _parent(self) -> str:
        return as_text(self._thread.get("forked_from_id")) or self._spawner()

    def _family(self) -> str:
        return self._parent() or as_text(self._thread.get("id"))

    def _call(self, name: str, usage: Object, start: int) -> LoggedCall:
        thread, spawner = as_text(self._thread.get("id")), self._spawner()
        session = as_text(self._thread.get("session_id")) or spawner or thread
        items = takewhile(
            lambda item: self.dialect.role(item) == "assistant", map(loads, self._items[start:])
        )
        # Ids start with the time, so their ends tell them apart.
        label = f"{session[-8:]}, agent {thread[-8:]}" if spawner else thread[-8:]
        return LoggedCall(
            id=name,
            time=self._sent,
            conversation=name_conversation(self._thread.get("cwd"), label),
            family=self._family(),
            model=self._model,
            fields={"store": False, "prompt_cache_key": session},
            headers={"thread-id": thread, "x-codex-window-id": f"{thread}:{self._compactions}"}
            | ({"x-codex-parent-thread-id": spawner} if spawner else {}),
            history=tuple(self._items[:start]),
            reply=self.dialect.replies.read_object({"output": list(items), "usage": usage}),
        )


def _as_sent(item: Object) -> bytes:
    return dumps({key: value for key, value in item.items() if key != _NOT_SENT})
