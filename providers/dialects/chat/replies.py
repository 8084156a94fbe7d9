"""Chat Completions replies, in the spellings of OpenAI and of the servers that imitate it."""

import re

from providers.dialects.openai_errors import OVERFLOW_CODE, envelope
from providers.replies.reading import JSON_STRING, Reading, ReplyFormat
from providers.util.loose_json import Object, as_count, as_object, as_objects

# A delta that holds one piece of text, reasoning or arguments, and nothing else that we read.
_find_plain_delta = re.compile(
    rb'"delta": ?\{(?:"role": ?"assistant", ?)?(?:"content": ?null, ?)?'
    rb'(?:"(?:content|reasoning_content|reasoning)"'
    rb'|("tool_calls"): ?\[\{"index": ?\d+, ?"function": ?\{"arguments"): ?'
    + JSON_STRING
    + rb'(?(1)\}\}\])(?:, ?"\w+": ?(?:null|"assistant"))*+\}'
).search


class ChatReading(Reading):
    @staticmethod
    def skim(event: bytes) -> int | None:
        found = _find_plain_delta(event)
        if found is None or event.find(b'"error') >= 0:
            return None
        for key in (b'"usage"', b'"finish_reason"'):
            if (at := event.find(key)) >= 0 and not event.startswith((b":null", b": null"), at + len(key)):
                return None
        return len(found[2]) or None

    def body(self, body: Object) -> None:
        self._take(body, "message")
        self.add_heading(body)
        if isinstance(body.get("choices"), list):
            self.finish()

    def event(self, event: Object) -> None:
        self._take(event, "delta")

    def is_usage_only(self, event: Object) -> bool:
        return isinstance(event.get("usage"), dict) and not event.get("choices") and not event.get("error")

    def _take(self, chunk: Object, message_key: str) -> None:
        if error := as_object(chunk.get("x_groq")).get("error"):
            self.fail(error)
        for choice in as_objects(chunk.get("choices")):
            self._message(as_object(choice.get(message_key)), first=not choice.get("index"))
            if choice.get("error") or choice.get("finish_reason") == "error":
                self.fail(choice.get("error"))
            elif choice.get("finish_reason"):
                self.stopped.add(as_count(choice.get("index")) or 0)
                self.add_heading(chunk)
                self.start()
            self.add_usage(choice.get("usage"))  # Kimi
        if "timings" in chunk:
            self.add_usage(_timed_counts(as_object(chunk["timings"])))
        if usage := chunk.get("usage") or as_object(chunk.get("x_groq")).get("usage"):
            self.add_heading(chunk)
            self.add_usage(usage)

    def _message(self, message: Object, first: bool) -> None:
        add = self.add_text if first else self.add_output
        add(message.get("content"))
        for part in as_objects(message.get("content")):  # Mistral's reasoning models
            add(part.get("text"))
        self.add_output(message.get("reasoning_content") or message.get("reasoning"))
        self.add_output(message.get("refusal"))
        self._reply.ran_tools |= bool(message.get("executed_tools") or message.get("annotations"))
        for call in as_objects(message.get("tool_calls")):
            self._reply.calls_tool = True
            self.add_id(call.get("id"))
            self.add_output(as_object(call.get("function")).get("arguments"))
            self.add_output(as_object(call.get("custom")).get("input"))
        if any(value for key, value in message.items() if key != "role"):
            self.start()


def _timed_counts(timings: Object) -> Object:
    """llama.cpp's own counts, which it sends even when it was not asked for usage."""
    if (evaluated := as_count(timings.get("prompt_n"))) is None:
        return {}
    cached = as_count(timings.get("cache_n")) or 0
    output = timings.get("predicted_n")
    return {"prompt_tokens": evaluated + cached, "cached_tokens": cached, "completion_tokens": output}


class ChatReplies(ReplyFormat):
    reading = ChatReading
    usage_on_request = True

    def error(self, status: int, message: str, code: str | None = None) -> bytes:
        return envelope(status, message, code)

    def overflow(self, tokens: int, limit: int) -> bytes:
        message = (
            f"This model's maximum context length is {limit} tokens. However, your messages resulted in "
            f"{tokens} tokens. Please reduce the length of the messages."
        )
        return envelope(400, message, OVERFLOW_CODE, "messages")


REPLIES: ReplyFormat = ChatReplies()
