"""Anthropic Messages replies."""

import json
import re

from msgspec.structs import replace

from providers.dialects.messages.passes import read_passes
from providers.replies.reading import JSON_STRING, Reading, ReplyFormat
from providers.replies.usage import sum_usage
from providers.util.loose_json import Object, as_object, as_objects, as_text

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
    counts_cache_apart = True

    def __init__(self, wants_text: bool) -> None:
        super().__init__(wants_text)
        self._declined: list[object] = []
        self._has_output = False  # from the latest model
        self._silent_refusal: Object | None = None
        self._signature: list[str] = []

    @staticmethod
    def skim(event: bytes) -> int | None:
        found = _match_plain_delta(event)
        return len(found[1]) if found else None

    def body(self, body: Object) -> None:
        for block in as_objects(body.get("content")):
            self._block(block)
        self._add_names(body)
        self._add_stop(body)
        self._merge_usage(body.get("usage"))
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
                self._add_stop(delta)
                self._merge_usage(event.get("usage") or delta.get("usage"))
            case "message_stop":
                if "usage" in event:
                    self._merge_usage(event["usage"])
                self.finish()
        self.start()

    def _add_names(self, message: Object) -> None:
        self.add_heading(message)
        self.add_stored(as_object(message.get("container")).get("id"))

    def _block(self, block: Object) -> None:
        self._has_output = block.get("type") != "fallback"
        if not self._has_output:
            self._declined.append(as_object(block.get("trigger")).get("category"))
        for output in as_objects(as_object(block.get("content")).get("content")):  # of code that it ran
            self.add_stored(output.get("file_id"))
        if field := _ECHOED_FIELD.get(as_text(block.get("type"))):
            self.add_id(block.get(field))
        self._reply.calls_tool |= block.get("type") == "tool_use"
        self._reply.ran_tools |= as_text(block.get("type")).endswith(("_tool_use", "_tool_result"))
        self.add_text(block.get("text"))
        self.add_output(block.get("thinking"))
        for argument in as_object(block.get("input")).values():
            self.add_output(argument)

    def _delta(self, delta: Object) -> None:
        self.add_text(delta.get("text"))
        self.add_output(delta.get("thinking") or delta.get("partial_json"))
        if signature := as_text(delta.get("signature")):
            self._signature.append(signature)

    def _add_stop(self, message: Object) -> None:
        if reason := message.get("stop_reason"):
            self.stopped.add(0)
            if reason == "refusal" and not self._has_output:
                self._silent_refusal = as_object(message.get("stop_details"))

    def _merge_usage(self, usage: object) -> None:
        self.add_usage(usage)
        reply, counts = self._reply, self._counts
        if not (reply.usage or counts.get("iterations")):
            return
        passes = read_passes(counts, self._declined, self._silent_refusal)
        if not counts.get("iterations"):
            reply.tiers, reply.passes = passes[0].tiers, passes if passes[0].free else []
            return
        billed, reasoning = sum_usage(passes), reply.usage.reasoning if reply.usage else 0
        reply.usage, reply.passes = replace(billed, reasoning=min(reasoning, billed.output)), passes
        # Later passes read a summary of the prompt, or what the reply has added to it.
        context = next((each.usage.input for each in passes if each.kind != "advice"), billed.input)
        reply.context_tokens = None if context == billed.input else context


class MessagesReplies(ReplyFormat):
    reading = MessagesReading

    def error(self, status: int, message: str, code: str | None = None) -> bytes:
        kind = _ERROR_TYPES.get(status, "api_error" if status >= 500 else "invalid_request_error")
        details = {"details": {"error_code": code}} if code else {}
        return json.dumps({"type": "error", "error": {"type": kind, "message": message, **details}}).encode()

    def overflow(self, tokens: int, limit: int) -> bytes:
        return self.error(400, f"prompt is too long: {tokens} tokens > {limit} maximum")


REPLIES: ReplyFormat = MessagesReplies()
