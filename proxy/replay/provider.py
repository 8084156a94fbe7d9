"""The simulated provider: it counts, caches, refuses what does not fit, and gives the recorded answer."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate

from msgspec.structs import replace

from providers.profiles.profile import Profile
from providers.prompt import Prompt
from providers.replies.reply import Failure, Reply
from providers.replies.usage import Usage
from proxy.replay.blocks import Block, Blocks
from proxy.replay.cache import Cache
from proxy.replay.calls import Call, Said
from proxy.replay.counts import LoggedCounts


@dataclass(frozen=True, slots=True)
class Destination:
    """Where a recorded call goes."""

    name: str
    kind: str
    profile: Profile


class Provider:
    """A log knows more of its calls than their text, and the provider follows it where the text is silent."""

    def __init__(
        self,
        blocks: Blocks,
        window: int | None,
        clock: Callable[[], float],
        counts: LoggedCounts | None = None,
    ) -> None:
        self._blocks, self._window, self._clock = blocks, window, clock
        self._cache, self._counts = Cache(), counts or LoggedCounts()

    def answer(self, call: Call, destination: Destination, sent: Prompt) -> Reply:
        profile, logged = destination.profile, call.logged
        layout = self._blocks.layout(sent, profile)
        sizes, window = self._sizes(call, layout.blocks, profile), self._window or profile.window
        if window and logged and logged.model == call.model and not self._window:
            window = max(window, logged.input_tokens)  # it was answered, perhaps by a larger variant
        total = sizes[-1] + layout.uncacheable
        if window and total > window:
            return Reply(failure=Failure("overflow", 400, "The prompt is too long.", window, total))
        if profile.cache == "markers" and len(sent.marks) > profile.max_markers:
            return Reply(failure=Failure("invalid", 400, "The request has too many `cache_control` blocks."))
        owner = (call.tenant, destination.name, call.model, sent.dialect.name)
        usage = self._cache.serve(owner, sent, layout.blocks, sizes, profile, self._clock())
        if logged and (sent.marks or profile.cache != "markers"):
            # Sessions share their instructions, which the filler in their place cannot show.
            usage = _reading_at_least(usage, min(logged.usage.cache_read, sizes[layout.fixed - 1]))
        said = call.said or Said()
        output = self._blocks.tokens(said.size) if call.output_tokens is None else call.output_tokens
        return Reply(
            usage=replace(usage, plain=usage.plain + layout.uncacheable, output=output),
            tiers=logged.reply.tiers if logged else (),
            ids=list(said.ids),
            calls_tool=said.calls_tool,
            text=said.text,
            output_bytes=said.size,
            complete=True,
        )

    def _sizes(self, call: Call, blocks: list[Block], profile: Profile) -> list[int]:
        """The tokens up to the end of each block."""
        if not call.logged:
            return list(accumulate(block.tokens for block in blocks))
        if call.factor is None:
            own = self._blocks.layout(call.prompt, profile).blocks
            call.factor = self._counts.learn(own, call.logged.input_tokens)
        return self._counts.sizes(blocks, call.factor)


def _reading_at_least(usage: Usage, tokens: int) -> Usage:
    more = max(0, tokens - usage.cache_read)
    unwritten = min(more, usage.cache_write)
    return Usage(
        plain=usage.plain - (more - unwritten),
        cache_read=usage.cache_read + more,
        cache_write=usage.cache_write - unwritten,
        cache_write_long=max(0, usage.cache_write_long - more),
    )
