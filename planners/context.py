"""The planners' input: all that they may look at for one attempt at one upstream."""

from collections.abc import Sequence
from functools import cached_property
from itertools import islice

from msgspec import Struct

from planners.caching.gaps import GapStats
from planners.caching.statistics import Reuse, Tally, TrafficStats
from planners.conversation.hints import Hints
from planners.conversation.matching import Match
from planners.conversation.turn import Turn
from planners.edits.ledger_format import Head
from planners.edits.model import Record
from planners.edits.system_text import SystemText
from planners.learned_limits import TEXT_EDITS, LearnedLimits
from planners.sharing.index import Sharing
from planners.sharing.text import Text
from providers.content import Role
from providers.parsing.segmenter import Segmenter
from providers.profiles.profile import Profile
from providers.prompt import Prompt

_LONGEST_QUESTION = 500  # tokens
_ONE_SHOT_PURPOSES = ("classification", "extraction", "interjection_classification", "compaction")


class Policy(Struct, frozen=True, kw_only=True):
    """The operator's settings that planners follow."""

    max_bytes: int
    max_percent: float | None
    max_tokens: int | None
    window: int | None
    resume_tokens: int
    long_ttl: bool
    keep_warm_calls: int
    checkpoint_required: bool
    rearrange: bool | None
    hold_window: bool
    wording: int


class Scales(Struct, frozen=True):
    """The provider's tokens for each of ours."""

    counted: float
    guessed: float


class Retry(Struct, frozen=True):
    """What the upstream's refusals of this request have led to so far."""

    remedies: tuple[str, ...] = ()
    refused_size: int = 0  # of the last body that was refused
    scales: Scales | None = None  # from an overflow error


class PlanContext(Struct, frozen=True, kw_only=True, dict=True):
    """A request, what is stored about it, and where it is going."""

    prompt: Prompt  # as received
    system: SystemText
    instructions: Text
    toolset: bytes
    variant: bytes
    stated: Sequence[Record]  # in the `prefixd` field
    hints: Hints
    tenant: str

    conversation: str
    match: Match
    head: Head  # the ledger entry that the request builds on
    traffic: TrafficStats | None  # of all conversations under these instructions
    novel: Reuse  # of conversations whose instructions had not been seen before
    family: int = 0  # of such instructions that fill one template
    family_openings: Tally = Tally()
    compaction_requested: bool
    tenant_gaps: GapStats = GapStats()  # of conversations on this model whose instructions were new
    trusts_ids: bool = True  # false once the model has given one id to two callers
    shared_instructions: Sharing | None = None  # None if they are those of the request before, or too short
    shared_input: Sharing | None = None
    unheld: Prompt | None = None  # the client's own, if `prompt` has messages that its window dropped
    first_tools: tuple[str, ...] = ()  # these tools, as the tenant first sent them
    earlier_tools: tuple[str, ...] = ()  # the parent's tools, when they were others
    earlier_lines: bytes = b""  # the lines of the parent's instructions, when they were others
    shards: int = 1

    upstream: str
    model: str
    foreign: bool  # this upstream cannot read the history's reasoning
    profile: Profile
    learned: LearnedLimits
    retry: Retry = Retry()

    policy: Policy
    segmenter: Segmenter
    now: float

    @property
    def key_tenant(self) -> str:
        """The earlier tenant whose cache key this conversation keeps, if any."""
        return self.match.parent.key_tenant if self.match.parent and self.match.proven else ""

    @property
    def opens(self) -> bool:
        """Whether the model has not spoken yet."""
        return not self.prompt.messages.newest_exchange

    @property
    def may_start_text_edit(self) -> bool:
        is_wanted = self.hints.caching and self.profile.has_cache and TEXT_EDITS not in self.learned.refused
        return is_wanted and not self.prompt.dialect.screens_input(self.prompt)

    @property
    def may_rearrange(self) -> bool:
        choice = self.policy.rearrange if self.hints.rearrange is None else self.hints.rearrange
        return self.hints.mode == "economy" if choice is None else choice

    @property
    def changed_template(self) -> bool:
        """Whether the instructions differ from the previous request's in more than their values."""
        return self.match.previous is not None and self.match.previous.template != self.system.template

    @property
    def may_change_instructions(self) -> bool:
        """Whether sending them in another form would lose no cached history, and no reasoning."""
        if self.match.previous:
            return self.changed_template
        return not (self.has_reasoning or self.match.repeat)

    def reuse_tally(self, misses: int | None) -> Tally:
        """Under these instructions, or if they are new, under those of their family, or all that were."""
        if misses is None and self.traffic is None and self.family_openings.is_evidence:
            return self.family_openings
        return (self.traffic.reuse if self.traffic else self.novel).tally(misses)

    @property
    def late_role(self) -> Role:
        """The highest role that text can have after the opening."""
        return "system" if self.profile.late_system else "user"

    def follows_long_message(self, at: int) -> bool:
        """Text of ours in front of such a message could keep it from being cached, or shared."""
        return bool(at) and self.prompt.messages[at - 1].tokens > _LONGEST_QUESTION

    @cached_property
    def continues_call(self) -> bool:
        """Whether the provider demands the body of the request before, so that nothing new may be done."""
        return self.prompt.dialect.continues_call(self.prompt)

    @property
    def continued_turn(self) -> Turn | None:
        """That request, if this one repeats it."""
        previous, match = self.match.previous, self.match
        if not (self.continues_call and previous and previous is match.parent):
            return None
        is_same = previous.variant == self.variant and previous.received.count == match.shared_messages
        return previous if is_same else None

    @cached_property
    def insertion_point(self) -> int:
        """Where a new record goes: after the newest input, but before a prefill or a closing instruction."""
        messages = self.prompt.messages
        index = len(messages)
        while index and messages[index - 1].role in ("assistant", "system"):
            index -= 1
        while not self.profile.late_system and self._takes_results_only(index):
            index -= 2
        return index

    @cached_property
    def changed_slots(self) -> frozenset[bytes]:
        """The slots of the instructions whose values differ from the previous request's."""
        previous = self.match.previous
        return frozenset(self.system.changed_since(previous.values) if previous else ())

    @cached_property
    def rewrote_history(self) -> bool:
        """Whether the client has changed more than the tail of the previous request."""
        previous, shared = self.match.previous, self.match.shared_messages
        if previous is None or shared >= previous.received.count:
            return False
        return not shared or shared < next(islice(self.prompt.messages.exchanges(), 1, None), 0)

    @cached_property
    def has_reasoning(self) -> bool:
        return any(segment.reasoning for segment in self.prompt.messages)

    @cached_property
    def one_shot(self) -> bool:
        """Whether what follows the shared prefix is unlikely ever to be read again."""
        if self.match.previous:
            return False
        if self.match.parent and (self.match.proven or self.hints.purpose == "compaction"):
            return False  # it goes on from a cached history, which it must be laid out to find
        is_known_kind = self.hints.purpose in _ONE_SHOT_PURPOSES
        if is_known_kind and self.traffic is None:
            return True
        return not self.reuse_tally(None).pays(self.profile, default=not is_known_kind)

    def _takes_results_only(self, end: int) -> bool:
        """Whether user text may not follow the first `end` messages."""
        messages = self.prompt.messages
        if end < 2 or messages[end - 1].role != "tool":
            return False
        return self.prompt.dialect.awaits_results_only(messages[end - 2].raw)
