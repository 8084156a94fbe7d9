"""A prompt as the run of blocks that a provider counts and caches."""

from collections.abc import Hashable, Iterable
from math import ceil
from typing import NamedTuple

from providers.dialect import Dialect
from providers.parsing.media import recounted
from providers.parsing.parts import Located
from providers.parsing.segmenter import FRAMING_TOKENS
from providers.profiles.profile import Profile
from providers.prompt import Prompt, Segment
from providers.util import rawjson
from proxy.replay.calls import billed_bytes

_PIECE = 512  # characters: how closely an automatic cache follows a change inside a text


class Block(NamedTuple):
    identity: int
    tokens: int
    kind: str
    role: str = ""
    ends_message: bool = False
    mark: str | None = None  # the lifetime that its cache marker names, "" for the default


class Layout(NamedTuple):
    blocks: list[Block]
    fixed: int  # how many of them precede the history
    uncacheable: int  # tokens that the provider places after the history


class Blocks:
    def __init__(self, bytes_per_token: float) -> None:
        self._bytes_per_token = bytes_per_token
        self._known: dict[Hashable, list[Block]] = {}

    def tokens(self, size: int) -> int:
        return ceil(size / self._bytes_per_token)

    def count(self, dialect: Dialect, segments: Iterable[Segment]) -> int:
        return sum(block.tokens for segment in segments for block in self._of(dialect, segment, False))

    def layout(self, prompt: Prompt, profile: Profile) -> Layout:
        prompt = prompt.counted_by(profile.images)
        dialect, fine = prompt.dialect, profile.cache == "automatic"
        system, uncacheable = prompt.system.segments, 0
        if system and not profile.instructions_cached and dialect.instructions_as_message(system[0].raw):
            uncacheable = sum(block.tokens for block in self._of(dialect, system[0], fine))
            system = system[1:]
        fixed = [block for tool in prompt.prefix_tools for block in self._of(dialect, tool, fine)]
        fixed += [block for segment in system for block in self._of(dialect, segment, fine)]
        history = [
            block
            for segment in prompt.messages[prompt.messages.superseded :]
            for block in self._of(dialect, segment, fine)
        ]
        settings = [_settings(prompt, profile)]
        blocks = fixed + settings + history if profile.cache == "markers" else settings + fixed + history
        return Layout(blocks, len(fixed) + 1, uncacheable)

    def _of(self, dialect: Dialect, segment: Segment, fine: bool) -> list[Block]:
        key = (dialect.name, segment.key, fine, segment.image_rule)
        blocks = self._known.get(key)
        if blocks is None:
            blocks = self._tool(dialect, segment) if segment.name else self._message(dialect, segment, fine)
            self._known[key] = blocks
        return blocks

    def _tool(self, dialect: Dialect, tool: Segment) -> list[Block]:
        definition = dialect.read_tool(rawjson.loads(tool.raw)).definition
        tokens = self.tokens(len(rawjson.dumps(definition))) + FRAMING_TOKENS
        return [Block(hash(tool.digest), tokens, "tool", mark=next(iter(tool.marks), None))]

    def _message(self, dialect: Dialect, segment: Segment, fine: bool) -> list[Block]:
        value = rawjson.loads(segment.raw)
        located = list(dialect.locate(value))
        # A marker on a block that holds several parts, as a tool's result may, stands after the last.
        marked = {
            max((i for i, each in enumerate(located) if each.path[: len(holder)] == holder), default=-1): ttl
            for holder, ttl in dialect.markers(value)
        }
        blocks: list[Block] = []
        for index, each in enumerate(located):
            part = recounted(each.part, segment.image_rule)
            role = "tool" if part.kind == "result" else "user" if segment.role == "tool" else segment.role
            blocks += self._pieces(each._replace(part=part), role, fine)
            blocks[-1] = blocks[-1]._replace(ends_message=index == len(located) - 1, mark=marked.get(index))
        return blocks

    def _pieces(self, located: Located, role: str, fine: bool) -> list[Block]:
        part, block = located.part, hash(located.identity)
        tokens = (part.tokens or self.tokens(billed_bytes(part))) + FRAMING_TOKENS
        length = len(part.text) or 1
        step = _PIECE if fine else length
        return [
            Block(
                hash((role, block, part.kind, part.ref, part.name, start, part.text[start : start + step])),
                tokens * min(start + step, length) // length - tokens * start // length,
                part.kind,
                role,
            )
            for start in range(0, length, step)
        ]


def _settings(prompt: Prompt, profile: Profile) -> Block:
    """Options that are rendered into the prefix. Only with markers is the tool choice among them."""
    settings = prompt.dialect.settings_digest(prompt, with_tool_choice=profile.cache == "markers")
    return Block(hash(settings), 0, "settings")
