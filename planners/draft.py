"""The value that passes from one stage of planning to the next."""

from msgspec import Struct
from msgspec.structs import replace

from planners.edits.model import NO_EDITS, Edits
from providers.markers import Place
from providers.prompt import Prompt


class Change(Struct, frozen=True):
    """One change to a prompt, as the audit trail shows it."""

    kind: str
    reason: str
    tokens_before: int
    tokens_after: int
    checkpoint: str = ""


class GuardResult(Struct, frozen=True):
    """What the size guards found, and what came of it."""

    limits: dict[str, int] = {}
    trip: str = ""  # the reason to compact, if there was one
    compaction: str = ""  # done, adopted, deferred, blocked, or `vetoed:` and the reason
    obstacle: str = ""  # why no checkpoint was saved, for a prompt that does not fit without a cut
    vetoed_at: int = 0  # the size at which a compaction was found not worth making


class Draft(Struct, frozen=True):
    """A prompt on its way out, with the edits that it was rendered from."""

    prompt: Prompt
    edits: Edits = NO_EDITS
    scale: float = 1.0  # the provider's tokens for each of ours
    names: tuple[str, ...] = ()  # of all that it differs by, for `x-prefixd-edits`
    headers: dict[str, str] = {}
    markers: tuple[Place, ...] = ()  # those that we added
    changes: tuple[Change, ...] = ()  # those decided on this request
    guard: GuardResult = GuardResult()

    @property
    def tokens(self) -> int:
        return round(self.prompt.tokens * self.scale)

    @property
    def newest_records(self) -> int | None:
        """Where the first record or moved text of the newest exchange stands."""
        messages = self.prompt.messages
        newest = range(messages.newest_exchange, len(messages))
        return next((index for index in newest if messages[index].ours == "records"), None)

    def with_prompt(self, prompt: Prompt, *names: str) -> "Draft":
        return replace(self, prompt=prompt, names=(*self.names, *names))

    def with_changes(self, *changes: Change) -> "Draft":
        return replace(self, changes=(*self.changes, *changes))

    def with_guard(self, **fields: object) -> "Draft":
        return replace(self, guard=replace(self.guard, **fields))
