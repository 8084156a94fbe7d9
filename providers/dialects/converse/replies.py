"""Converse replies. A stream's frames reach this as events that are named by their type."""

import json
import re

from providers.replies.reading import JSON_STRING, Reading, ReplyFormat
from providers.util.loose_json import Object, as_count, as_object, as_objects, as_text

_match_plain_delta = re.compile(
    rb'event: contentBlockDelta\ndata: \{(?:"contentBlockIndex": ?\d+, ?)?"delta": ?\{'
    rb'(?:"text"|("reasoningContent": ?\{"text"|"toolUse": ?\{"input")): ?' + JSON_STRING + rb"(?(1)\})\}"
    rb'(?:, ?"(?:p|contentBlockIndex)": ?(?:\d+|"\w*"))*+\}\n'
).match


class ConverseReading(Reading):
    counts_cache_apart = True

    def __init__(self, wants_text: bool) -> None:
        super().__init__(wants_text)
        self._signature: list[str] = []

    @staticmethod
    def skim(event: bytes) -> int | None:
        found = _match_plain_delta(event)
        return (len(found[2]) or None) if found else None

    def body(self, body: Object) -> None:
        content = as_object(as_object(body.get("output")).get("message")).get("content")
        for block in as_objects(content):
            self._block(block)
            self._end_block()
        self._metadata(body)
        if isinstance(content, list):
            self.finish()

    def event(self, event: Object) -> None:
        match event.get("type"):
            case "messageStart":
                return
            case "contentBlockStart":
                self._block(as_object(event.get("start")))
            case "contentBlockDelta":
                self._block(as_object(event.get("delta")))
            case "contentBlockStop":
                self._end_block()
            case "messageStop":
                self.stopped.add(0)
            case "metadata":
                self._metadata(event)
                if self.stopped:
                    self.finish()
        self.start()

    def _block(self, block: Object) -> None:
        """A whole one, its start, or a delta."""
        self.add_text(block.get("text"))
        for piece in as_objects(as_object(block.get("citationsContent")).get("content")):
            self.add_text(piece.get("text"))
        if call := as_object(block.get("toolUse")):
            self._call(call)
        if content := as_object(block.get("reasoningContent")):
            thought = as_object(content.get("reasoningText")) or content
            self.add_output(thought.get("text"))
            self._signature.append(as_text(thought.get("signature") or content.get("redactedContent")))

    def _call(self, call: Object) -> None:
        if call.get("type") == "server_tool_use":
            self._reply.ran_tools = True
        elif call.get("toolUseId"):
            self._reply.calls_tool = True
        self.add_id(call.get("toolUseId"))
        arguments = call.get("input")
        for argument in arguments.values() if isinstance(arguments, dict) else [arguments]:
            self.add_output(argument)

    def _end_block(self) -> None:
        self.add_id("".join(self._signature))
        self._signature.clear()

    def _metadata(self, metadata: Object) -> None:
        routed_to = as_object(as_object(metadata.get("trace")).get("promptRouter")).get("invokedModelId")
        tier = as_object(metadata.get("serviceTier")).get("type")
        self.add_heading({"model": as_text(routed_to).rpartition("/")[2], "service_tier": tier})
        if usage := as_object(metadata.get("usage")):
            long = (each for each in as_objects(usage.get("cacheDetails")) if each.get("ttl") == "1h")
            counts = {
                "input_tokens": usage.get("inputTokens"),
                "output_tokens": usage.get("outputTokens"),
                "cache_read_input_tokens": usage.get("cacheReadInputTokens"),
                "cache_creation_input_tokens": usage.get("cacheWriteInputTokens"),
            }
            written_long = sum(as_count(each.get("inputTokens")) or 0 for each in long)
            self.add_usage(counts | {"cache_creation": {"ephemeral_1h_input_tokens": written_long}})


class ConverseReplies(ReplyFormat):
    reading = ConverseReading

    def error(self, status: int, message: str, code: str | None = None) -> bytes:
        """Its type goes in a header."""
        return json.dumps({"message": message}).encode()

    def overflow(self, tokens: int, limit: int) -> bytes:
        """Clients look for Bedrock's own words, or for Claude's."""
        figures = f"prompt is too long: {tokens} tokens > {limit} maximum"
        return self.error(400, f"Input is too long for requested model: {figures}")


REPLIES: ReplyFormat = ConverseReplies()
