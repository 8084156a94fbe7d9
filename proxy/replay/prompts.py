"""Prompts from request bodies and from recorded histories. Equal text is held once."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby, takewhile

from providers.dialect import Dialect
from providers.parsing.reader import Reader
from providers.parsing.segmenter import Segmenter
from providers.parsing.tokens import TokenCounter
from providers.prompt import Prompt, Segment, Segments
from providers.util.rawjson import dumps
from proxy.replay.chat_content import with_tool_names
from proxy.replay.shapes import ChatMessage, ChatRequest
from proxy.replay.translation import WORDINGS
from proxy.settings.planning import PlanningSettings

_OUTPUT_LIMIT = 8192  # Messages demands one, and a history does not say what it was


class Prompts:
    def __init__(self, settings: PlanningSettings) -> None:
        self._segmenter = Segmenter(TokenCounter(), settings.memory_cache_bytes, settings.max_nesting)
        self._reader = Reader(self._segmenter, settings.memory_cache_bytes, settings.max_messages)
        self._segments: dict[tuple[str, bytes], Segment] = {}
        self._values: dict[bytes, bytes] = {}

    def read(self, dialect: Dialect, body: bytes) -> Prompt:
        return self._reader.read(dialect, body, "")

    def kept(self, dialect: Dialect, body: bytes) -> Prompt:
        prompt = self.read(dialect, body)
        tools, system, messages = (
            Segments([self._shared(dialect, segment) for segment in run])
            for run in (prompt.tools, prompt.system, prompt.messages)
        )
        fields = {key: self._values.setdefault(raw, raw) for key, raw in prompt.fields.items()}
        return Prompt(dialect, fields, tools, system, messages, prompt.preface)

    def message(self, dialect: Dialect, raw: bytes) -> Segment:
        return self._shared(dialect, self._segmenter.message(dialect, raw))

    def stages(self, dialect: Dialect, model: str, recorded: ChatRequest) -> Iterator[tuple[Prompt, bool]]:
        """The history as it grew: after each reply, marked True, and after all that came between two."""
        wording = WORDINGS[dialect.name]
        instructions = list(takewhile(_instructs, recorded.messages))
        tools = wording.tools([tool.function for tool in recorded.tools]) if recorded.tools else {}
        opening = self.kept(dialect, dumps(tools | wording.opening(instructions)))
        opening = dialect.with_output_limit(dialect.with_model(opening, model), _OUTPUT_LIMIT)
        history: list[Segment] = []
        for is_reply, run in groupby(with_tool_names(recorded.messages[len(instructions) :]), _is_reply):
            history = history + [self.message(dialect, dumps(item)) for item in wording.items(list(run))]
            yield replace(opening, messages=Segments(history)), is_reply

    def marked(self, prompt: Prompt, lifetime: str = "") -> Prompt:
        """As a careful client sends it: a marker after the instructions, and at the end."""
        system = self._last_marked(prompt.dialect, prompt.system.segments, lifetime)
        messages = self._last_marked(prompt.dialect, prompt.messages.segments, lifetime)
        return prompt if prompt.marks else replace(prompt, system=system, messages=messages)

    def _last_marked(self, dialect: Dialect, segments: Sequence[Segment], lifetime: str) -> Segments:
        last = [
            self.message(dialect, dialect.marked(each.raw, "markers", lifetime)) for each in segments[-1:]
        ]
        return Segments([*segments[:-1], *last])

    def _shared(self, dialect: Dialect, segment: Segment) -> Segment:
        return self._segments.setdefault((dialect.name, segment.key), segment)


def _instructs(message: ChatMessage) -> bool:
    return message.role in ("system", "developer")


def _is_reply(message: ChatMessage) -> bool:
    return message.role == "assistant"
