"""What is stored about one request, for the next to be compared with."""

from msgspec import Struct

from providers.prompt import Prompt, Segment, Segments

SHORT = 8  # bytes of a segment's digest that are kept


class Outline(Struct, frozen=True, array_like=True, gc=False):
    """Enough of a prompt to find where a later one departs from it."""

    tools: bytes
    system: bytes
    settled: int  # the messages before the newest exchange are known by one digest
    settled_digest: bytes
    newest: bytes
    first: bytes = b""  # the opening messages, which a sliding window may keep

    @property
    def count(self) -> int:
        return self.settled + len(self.newest) // SHORT

    def ends_with(self, segments: list[Segment]) -> bool:
        """As far as it names its messages."""
        digests = short_digests(segments)
        return bool(digests) and (self.newest.endswith(digests) or digests.endswith(self.newest))

    def shared_messages(self, messages: Segments) -> int:
        if len(messages) < self.settled or messages.digest(self.settled) != self.settled_digest:
            return count_shared(self.first, messages[: len(self.first) // SHORT])
        return self.settled + count_shared(self.newest, messages[self.settled : self.count])


class Pauses(Struct, frozen=True, array_like=True, gc=False):
    """The gaps between a conversation's requests, for choosing a cache lifetime."""

    count: int = 0  # those that only the longer cache lifetime outlasts
    tokens: int = 0  # unused; format 1 has it in this position
    long: bool = False  # the longer lifetime is in use


class DirectEnd(Struct, frozen=True, array_like=True, gc=False):
    """A prefix that the provider would have cached if the client had called it directly."""

    messages: int
    fixed: bytes  # names the tools, instructions and settings before them
    time: float


class Turn(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """One stored request. Its size depends on the newest exchange, not on the whole history."""

    version: int
    conversation: str
    time: float
    calls: int = 1

    # Who asked, and under which instructions.
    identity: bytes
    variant: bytes  # all but the history that could make two requests different people's
    template: bytes  # the instructions without their dates, times and nonces
    values: bytes = b""
    toolset: bytes = b""
    project: str = ""
    generation: bytes = b""  # set when the client has replaced its own history

    # The ledger.
    head: str = ""
    entry: bytes = b""  # a copy of the head's entry if this request made it, to save a round trip

    # Telling look-alikes apart.
    unique_from: int = 0  # a history this long holds an id that we relayed
    reply_ids: tuple[bytes, ...] = ()
    reply_text: bytes = b""
    asked: int = 1  # how often this very request was answered
    branches: int = 1  # how many requests have continued the one before it
    presumed: bool = False  # only in format 1: its edits may hold text that was inherited without proof
    novel: bool = False  # its instructions had not been seen before
    family: int = 0  # of such instructions, if it opened its conversation and resembled others

    # For the next request's observation.
    dialect: str
    upstream: str = ""
    model: str = ""
    received: Outline
    sent: Outline
    provisional: int | None = None  # where it was sent text of ours that the next request may not repeat
    compaction: str = ""
    key: bytes = b""
    key_tenant: str = ""  # the tenant in our cache key, if the conversation began under another
    client_key: bytes = b""
    settings: bytes = b""
    each_setting: dict[str, bytes] | None = None  # a digest by name; the first release kept none
    caching: bool = True
    warm_until: float | None = None
    unanswered_reset: str = ""  # its reset reason, until it is answered, for a retry to repeat
    direct_ends: tuple[DirectEnd, ...] = ()  # where the provider would hold entries without us
    rewrites: bool = False  # the client has rewritten its tail
    slides: bool = False  # the client has dropped its oldest messages
    misses: int = 0  # requests in a row, up to this one, that could not read all of the one before
    unwritten: bool = False  # we kept its tail out of the cache
    written: int = 0  # and wrote this many of its messages
    pauses: Pauses = Pauses()
    calls_tool: bool = False  # its reply did
    markers: tuple[tuple[int, int, int], ...] = ()  # the places of ours, for a call that continues this one
    long_ttl: bool = False

    # Sizes.
    tokens: int = 0  # of the prompt as sent; the provider's count when `counted`
    counted: bool = False
    scale: float = 1.0  # the provider's tokens for each of ours
    spent: int = 0
    vetoed_at: int = 0  # the size at which a compaction was last found not worth making

    def has_expired(self, now: float) -> bool:
        return self.warm_until is not None and now > self.warm_until


TURN_VERSION = 1
_FIRST_MESSAGES = 4


def outline(prompt: Prompt, depth: int = 0) -> Outline:
    """It names the messages of the newest exchange one by one, and at least the last `depth`."""
    messages = prompt.messages
    settled = min(messages.newest_exchange, max(0, len(messages) - depth))
    return Outline(
        *fixed_digests(prompt),
        settled,
        messages.digest(settled),
        short_digests(messages[settled:]),
        short_digests(messages[: min(settled, _FIRST_MESSAGES)]),
    )


def fixed_digests(prompt: Prompt) -> tuple[bytes, bytes]:
    return short_digests(prompt.prefix_tools.segments), short_digests(prompt.system.segments)


def short_digests(segments: list[Segment]) -> bytes:
    return b"".join([segment.digest[:SHORT] for segment in segments])


def count_shared(digests: bytes, segments: list[Segment]) -> int:
    """How many leading segments the short digests name."""
    for index, segment in enumerate(segments):
        if not digests.startswith(segment.digest[:SHORT], index * SHORT):
            return index
    return len(segments)
