"""The simulated provider: it counts, caches, refuses what does not fit, and gives the recorded answer."""

from collections.abc import Callable
from dataclasses import dataclass

from msgspec.structs import replace

from providers.profiles.profile import Profile
from providers.prompt import Prompt
from providers.replies.reply import Failure, Reply
from proxy.replay.blocks import Blocks
from proxy.replay.cache import Cache
from proxy.replay.calls import Call, Said


@dataclass(frozen=True, slots=True)
class Destination:
    """Where a recorded call goes."""

    name: str
    kind: str
    profile: Profile


class Provider:
    def __init__(self, blocks: Blocks, window: int | None, clock: Callable[[], float]) -> None:
        self._blocks, self._window, self._clock = blocks, window, clock
        self._cache = Cache()

    def answer(self, call: Call, destination: Destination, sent: Prompt) -> Reply:
        profile = destination.profile
        blocks, uncacheable = self._blocks.layout(sent, profile)
        total, window = sum(block.tokens for block in blocks) + uncacheable, self._window or profile.window
        if window and total > window:
            return Reply(failure=Failure("overflow", 400, "The prompt is too long.", window, total))
        if profile.cache == "markers" and len(sent.marks) > profile.max_markers:
            return Reply(failure=Failure("invalid", 400, "The request has too many `cache_control` blocks."))
        owner = (call.tenant, destination.name, call.model, sent.dialect.name)
        usage = self._cache.serve(owner, sent, blocks, profile, self._clock())
        said = call.said or Said()
        output = self._blocks.tokens(said.size) if call.output_tokens is None else call.output_tokens
        return Reply(
            usage=replace(usage, plain=usage.plain + uncacheable, output=output),
            ids=list(said.ids),
            text=said.text,
            output_bytes=said.size,
            complete=True,
        )
