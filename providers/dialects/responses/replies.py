"""Responses replies."""

import json
import re

from providers.dialects.openai_errors import OVERFLOW_CODE, envelope
from providers.replies.reading import JSON_STRING, Reading, ReplyFormat
from providers.util.loose_json import Object, as_object, as_objects, as_text

# `in_progress` repeats the first event, with the request's tools and instructions, so it is skipped too.
_match_skippable = re.compile(
    rb'(?:event: ?|data: ?\{"type": ?")response\.(?:(in_progress)|[a-z_.]+\.delta)["\r\n]'
).match
_find_delta = re.compile(rb'"delta": ?' + JSON_STRING).search
_OPENING = ("response.queued", "response.in_progress", "keepalive", "ping")
_TERMINAL = {f"response.{end}" for end in ("completed", "incomplete", "failed", "cancelled", "done")}


class ResponsesReading(Reading):
    @staticmethod
    def skim(event: bytes) -> int | None:
        skippable = _match_skippable(event)
        if skippable is None:
            return None
        if skippable[1]:
            return 0
        found = _find_delta(event)
        return len(found[1]) if found else None

    def body(self, body: Object) -> None:
        self._response(body)
        unfinished = self._reply.running or body.get("status") == "cancelled"
        if isinstance(body.get("output"), list) and not unfinished:
            self.finish()

    def event(self, event: Object) -> None:
        kind = as_text(event.get("type"))
        if kind in _TERMINAL:
            self._response(response := as_object(event.get("response")))
            if kind == "response.failed":
                self.fail(response.get("error"))
            self.finish()
        elif kind == "response.created":
            self._reply.id, self._reply.running = as_text(as_object(event.get("response")).get("id")), True
        elif kind not in _OPENING:
            self.start()
            if kind == "response.output_text.delta":
                self.add_text(event.get("delta"))
            elif kind.endswith(".delta"):
                self.add_output(event.get("delta"))
            elif kind == "response.output_item.done":
                self._add_ids(as_object(event.get("item")))

    def may_be_error(self, event: Object) -> bool:
        """A tool's own failure does not end the response."""
        return as_text(event.get("type")).count(".") < 2

    def _response(self, response: Object) -> None:
        if response.get("status") == "failed" or response.get("error"):
            self.fail(response.get("error"))
        self.add_heading(response)
        self._reply.running = response.get("status") in ("queued", "in_progress")
        streamed = self._reply.output_bytes > 0
        for item in as_objects(response.get("output")):
            self._add_ids(item)
            if not streamed:
                self._add_content(item)
        self.add_usage(response.get("usage"))

    def _add_ids(self, item: Object) -> None:
        self.add_id(item.get("id" if item.get("type") == "reasoning" else "call_id"))
        self._reply.calls_tool |= "call_id" in item
        kind = as_text(item.get("type"))
        self._reply.ran_tools |= kind.endswith("_output") or (
            kind.endswith("_call") and "call_id" not in item
        )
        self.add_stored(item.get("container_id") or as_object(item.get("environment")).get("container_id"))

    def _add_content(self, item: Object) -> None:
        self.add_output(item.get("arguments") or item.get("input"))
        for part in as_objects(item.get("content")):
            add = self.add_text if part.get("type") == "output_text" else self.add_output
            add(part.get("text"))


def _overflow_message(tokens: int, limit: int) -> str:
    return (
        "Your input exceeds the context window of this model. Please adjust your input and try again. "
        f"The maximum context length is {limit} tokens, and your input resulted in {tokens} tokens."
    )


class ResponsesReplies(ReplyFormat):
    reading = ResponsesReading

    def error(self, status: int, message: str, code: str | None = None) -> bytes:
        return envelope(status, message, code)

    def overflow(self, tokens: int, limit: int) -> bytes:
        return envelope(400, _overflow_message(tokens, limit), OVERFLOW_CODE, "input")

    def overflow_stream(self, tokens: int, limit: int) -> bytes:
        """Codex compacts after this, but not after a 400."""
        response = {"id": "resp_prefixd_overflow", "object": "response", "created_at": 0, "output": []}
        error = {"code": OVERFLOW_CODE, "message": _overflow_message(tokens, limit)}
        created = _event("response.created", 0, {**response, "status": "in_progress", "error": None})
        return created + _event("response.failed", 1, {**response, "status": "failed", "error": error})


def _event(kind: str, number: int, response: Object) -> bytes:
    data = json.dumps({"type": kind, "sequence_number": number, "response": response})
    return f"event: {kind}\ndata: {data}\n\n".encode()


REPLIES: ReplyFormat = ResponsesReplies()
