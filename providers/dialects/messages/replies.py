"""Anthropic Messages replies."""

import json
import re

from msgspec.structs import replace

from providers.replies.reading import JSON_STRING, Reading, ReplyFormat
from providers.replies.usage import Usage
from providers.util.loose_json import Object, as_count, as_object, as_objects, as_text

_match_plain_delta = re.compile(
    rb'(?:event: ?content_block_delta\r?\n)?data: ?\{"type": ?"content_block_delta", ?"index": ?\d+, ?'
    rb'"delta": ?\{"type": ?"(?:text|thinking|input_json)_delta", ?"(?:text|thinking|partial_json)": ?'
    + JSON_STRING
).match
_ECHOED_FIELD = {"tool_use": "id", "thinking": "signature", "redacted_thinking": "data"}
_ERROR_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    503: "overloaded_error",
    504: "timeout_error",
    529: "overloaded_error",
}


class MessagesReading(Reading):
    def __init__(self, wants_text: bool) -> None:
        super().__init__(wants_text)
        self._counts: Object = {}
        self._signature: list[str] = []

    @staticmethod
    def skim(event: bytes) -> int | None:
        found = _match_plain_delta(event)
        return len(found[1]) if found else None

    def body(self, body: Object) -> None:
        for block in as_objects(body.get("content")):
            self._block(block)
        self._add_names(body)
        self._merge_usage(as_object(body.get("usage")))
        if isinstance(body.get("content"), list):
            self.finish()

    def event(self, event: Object) -> None:
        match event.get("type"):
            case "ping":
                return
            case "message_start":
                self._add_names(message := as_object(event.get("message")))
                # Its output count is a placeholder, which must not stand if the stream breaks.
                self._merge_usage({**as_object(message.get("usage")), "output_tokens": None})
                return
            case "content_block_start":
                self._block(as_object(event.get("content_block")))
            case "content_block_delta":
                self._delta(as_object(event.get("delta")))
            case "content_block_stop":
                self.add_id("".join(self._signature))
                self._signature.clear()
            case "message_delta":
                self._add_names(delta := as_object(event.get("delta")))
                if delta.get("stop_reason"):
                    self.stopped.add(0)
                self._merge_usage(as_object(event.get("usage")))
            case "message_stop":
                self.finish()
        self.start()

    def _add_names(self, message: Object) -> None:
        self._reply.id = self._reply.id or as_text(message.get("id"))
        self.add_stored(as_object(message.get("container")).get("id"))

    def _block(self, block: Object) -> None:
        for output in as_objects(as_object(block.get("content")).get("content")):  # of code that it ran
            self.add_stored(output.get("file_id"))
        if field := _ECHOED_FIELD.get(as_text(block.get("type"))):
            self.add_id(block.get(field))
        self._reply.calls_tool |= block.get("type") == "tool_use"
        self.add_text(block.get("text"))
        self.add_output(block.get("thinking"))
        for argument in as_object(block.get("input")).values():
            self.add_output(argument)

    def _delta(self, delta: Object) -> None:
        self.add_text(delta.get("text"))
        self.add_output(delta.get("thinking") or delta.get("partial_json"))
        if signature := as_text(delta.get("signature")):
            self._signature.append(signature)

    def _merge_usage(self, usage: Object) -> None:
        """Later counts are cumulative: they replace earlier ones, field by field."""
        self._counts.update((key, value) for key, value in usage.items() if value is not None)
        counts = self._counts
        iterations = as_objects(counts.get("iterations"))
        missing = [as_count(counts.get(key)) is None for key in ("input_tokens", "output_tokens")]
        if all(missing) and not iterations:
            return
        billed = _sum(iterations or [counts])
        thinking = as_count(as_object(counts.get("output_tokens_details")).get("thinking_tokens")) or 0
        self._reply.usage = replace(
            billed, reasoning=min(thinking, billed.output), source="mixed" if any(missing) else "provider"
        )
        sampled = [entry for entry in iterations if entry.get("type") in ("message", "fallback_message")]
        context = _sum(sampled[-1:]).input if sampled else billed.input
        self._reply.context_tokens = None if context == billed.input else context


def _sum(entries: list[Object]) -> Usage:
    def total(key: str, objects: list[Object] = entries) -> int:
        return sum(as_count(entry.get(key)) or 0 for entry in objects)

    written = total("cache_creation_input_tokens")
    splits = [as_object(entry.get("cache_creation")) for entry in entries]
    return Usage(
        plain=total("input_tokens"),
        cache_read=total("cache_read_input_tokens"),
        cache_write=written,
        cache_write_long=min(total("ephemeral_1h_input_tokens", splits), written),
        output=total("output_tokens"),
    )


class MessagesReplies(ReplyFormat):
    reading = MessagesReading

    def error(self, status: int, message: str, code: str | None = None) -> bytes:
        kind = _ERROR_TYPES.get(status, "api_error" if status >= 500 else "invalid_request_error")
        details = {"details": {"error_code": code}} if code else {}
        return json.dumps({"type": "error", "error": {"type": kind, "message": message, **details}}).encode()

    def overflow(self, tokens: int, limit: int) -> bytes:
        return self.error(400, f"prompt is too long: {tokens} tokens > {limit} maximum")


REPLIES: ReplyFormat = MessagesReplies()
