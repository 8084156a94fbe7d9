"""The prompts that the checks send, in any dialect. None holds anything of the user's."""

import random
from dataclasses import replace

from providers.content import Role
from providers.dialect import Dialect
from providers.parsing.reader import Reader
from providers.parsing.segmenter import Segmenter
from providers.parsing.tokens import TokenCounter
from providers.prompt import Prompt, Segments

OUTPUT_LIMIT = 32
QUESTION = "Reply with the word OK."
# Each is common enough to be one token in any vocabulary, so a text has about as many tokens as words.
_WORDS = (
    "air all and art bad bed big box boy car cat cup day dog end eye far few hat hot job key law low map "
    "new now oil old one red run sea set sky sun tea ten top two war way"
)
_OPENING_WORDS = 8
_CACHE_BYTES, _NESTING, _MESSAGES = 1 << 20, 32, 2


def filler(words: int) -> str:
    return " ".join(random.choices(_WORDS.split(), k=words))


class Prompts:
    """Writes prompts for one model."""

    def __init__(self, dialect: Dialect, model: str) -> None:
        self.dialect, self._model = dialect, model
        self._segmenter = Segmenter(TokenCounter(), _CACHE_BYTES, _NESTING)
        self._reader = Reader(self._segmenter, _CACHE_BYTES, _MESSAGES)

    def fresh(self, text: str = QUESTION) -> Prompt:
        """A question whose opening no cache has seen, and which has the same length each time."""
        instructions = f"Ignore these words: {filler(_OPENING_WORDS)}. Answer briefly."
        body = self.dialect.ask(self._model, instructions, text, OUTPUT_LIMIT)
        return self._reader.read(self.dialect, body, "")

    def followed(self, prompt: Prompt, *turns: tuple[Role, str]) -> Prompt:
        return self.followed_by_raw(prompt, *(self.dialect.text_message(role, text) for role, text in turns))

    def followed_by_raw(self, prompt: Prompt, *messages: bytes) -> Prompt:
        added = [self._segmenter.message(self.dialect, raw) for raw in messages]
        return replace(prompt, messages=Segments([*prompt.messages, *added]))

    def has_late_system(self) -> bool:
        """Whether the dialect has such a message at all."""
        return self.followed(self.fresh(), ("system", QUESTION)).messages[-1].role == "system"

    def with_tools(self, prompt: Prompt, *tools: bytes) -> Prompt:
        return replace(prompt, tools=Segments([self._segmenter.tool(self.dialect, raw) for raw in tools]))
