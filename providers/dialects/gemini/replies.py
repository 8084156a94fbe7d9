"""Gemini's replies. Each event of a stream is a whole reply that holds the next few parts."""

import json

from providers.dialects.gemini.signatures import signature_of
from providers.dialects.gemini.spelling import member
from providers.replies.json_array import ArrayFramer
from providers.replies.reading import Reading, ReplyFormat
from providers.util.loose_json import Object, as_count, as_object, as_objects, as_text

_STATUS_NAMES = {
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    503: "UNAVAILABLE",
    504: "DEADLINE_EXCEEDED",
}


class GeminiReading(Reading):
    @staticmethod
    def skim(event: bytes) -> int | None:
        """Events are few, and any may hold the last usage."""
        return None

    def body(self, body: Object) -> None:
        self.event(body)
        if isinstance(body.get("candidates"), list):
            self.finish()

    def event(self, event: Object) -> None:
        for candidate in as_objects(event.get("candidates")):
            index = as_count(candidate.get("index")) or 0
            for part in as_objects(member(candidate.get("content"), "parts")):
                self._part(part, first=not index)
            if member(candidate, "finishReason"):
                self.stopped.add(index)
                self.start()
        usage = as_object(member(event, "usageMetadata"))
        tier = as_text(member(usage, "serviceTier") or member(usage, "trafficType")).lower()
        names = {"id": member(event, "responseId"), "model": member(event, "modelVersion")}
        self.add_heading(names | {"service_tier": tier.removeprefix("on_demand_")})
        self._usage(usage)
        if member(member(event, "promptFeedback"), "blockReason"):  # no candidate follows
            self.finish()

    def _part(self, part: Object, first: bool) -> None:
        (self.add_text if first and not part.get("thought") else self.add_output)(part.get("text"))
        self.add_id(signature_of(part))
        if (call := member(part, "functionCall")) is not None:
            self._reply.calls_tool = True
            for argument in as_object(member(call, "args")).values():
                self.add_output(argument)
        self.add_output(member(member(part, "executableCode"), "code"))
        if any(part.values()):
            self.start()

    def _usage(self, usage: Object) -> None:
        """A count of zero is left out."""
        names = ("prompt", "toolUsePrompt", "cachedContent", "candidates", "thoughts")
        prompt, of_tools, cached, said, thought = (
            as_count(member(usage, f"{n}TokenCount")) or 0 for n in names
        )
        if prompt or said or thought:
            output = (
                {"completion_tokens": said + thought, "reasoning_tokens": thought} if said or thought else {}
            )
            self.add_usage({"prompt_tokens": prompt + of_tools, "cached_tokens": cached, **output})
            self._reply.context_tokens = prompt if prompt and of_tools else None


class GeminiReplies(ReplyFormat):
    reading = GeminiReading
    json_framing = ArrayFramer  # without `alt=sse`

    def error(self, status: int, message: str, code: str | None = None) -> bytes:
        name = _STATUS_NAMES.get(status, "INTERNAL" if status >= 500 else "INVALID_ARGUMENT")
        return json.dumps({"error": {"code": status, "message": message, "status": name}}).encode()

    def overflow(self, tokens: int, limit: int) -> bytes:
        message = f"The input token count ({tokens}) exceeds the maximum number of tokens allowed ({limit})."
        return self.error(400, message)


REPLIES: ReplyFormat = GeminiReplies()
