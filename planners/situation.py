"""Everything that planners may look at for one attempt at one upstream."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from planners.edits import Record
from planners.habits import Habit, Tally
from planners.hints import Hints
from planners.lessons import Lesson
from planners.policy import Policy
from planners.recognition import Lineage
from planners.system_text import SystemText
from providers.lazy import lazy
from providers.profile import Profile
from providers.prompt import Prompt
from providers.segments import Segmenter

_ONE_SHOT_PURPOSES = ("classification", "extraction", "interjection_classification", "compaction")


@dataclass(kw_only=True)
class Situation:
    prompt: Prompt  # as received
    system: SystemText
    hints: Hints
    variant: bytes
    stated: Sequence[Record]  # in the `prefixd` field
    lineage: Lineage
    tenant: str
    conversation: str
    upstream: str
    model: str
    foreign: bool  # this upstream cannot read the history's reasoning
    profile: Profile
    lesson: Lesson
    habit: Habit | None
    novel: Tally  # of conversations whose instructions had not been seen before
    policy: Policy
    segmenter: Segmenter
    now: float
    recalled: Sequence[Record] = ()
    first_tools: tuple[str, ...] = ()  # these tools, as the tenant first sent them
    earlier_tools: tuple[str, ...] = ()  # the parent's tools, when they were others
    earlier_lines: bytes = b""  # the lines of the parent's instructions, when they were others
    shards: int = 1

    @property
    def opens(self) -> bool:
        return not self.prompt.messages.newest_exchange

    @lazy
    def insertion_point(self) -> int:
        """Where a new record goes: after the newest input, but before a prefill or a closing instruction."""
        messages = self.prompt.messages
        index = len(messages)
        while index and messages[index - 1].role in ("assistant", "system"):
            index -= 1
        while not self.profile.late_system and self._takes_results_only(index):
            index -= 2
        return index

    @lazy
    def restless(self) -> frozenset[bytes]:
        previous = self.lineage.previous
        return frozenset(self.system.changed_since(previous.values) if previous else ())

    @lazy
    def rewrote_history(self) -> bool:
        """Whether the client has changed more than the tail of the request before."""
        previous, reach = self.lineage.previous, self.lineage.reach
        if previous is None or reach >= previous.received.count:
            return False
        return not reach or reach < next(islice(self.prompt.messages.exchanges(), 1, None), 0)

    @lazy
    def has_reasoning(self) -> bool:
        return any(segment.reasoning for segment in self.prompt.messages)

    @property
    def one_shot(self) -> bool:
        """Whether what follows the shared prefix is unlikely ever to be read again."""
        if self.lineage.previous:
            return False
        if self.lineage.parent and (self.lineage.certain or self.hints.purpose == "compaction"):
            return False  # it goes on from a cached history, which it must be laid out to find
        if self.habit and self.habit.tally.is_evidence:
            return self.habit.tally.one_shot
        return self.hints.purpose in _ONE_SHOT_PURPOSES or (self.habit is None and self.novel.one_shot)

    def _takes_results_only(self, end: int) -> bool:
        """Whether user text may not follow the first `end` messages."""
        messages = self.prompt.messages
        if end < 2 or messages[end - 1].role != "tool":
            return False
        return self.prompt.dialect.awaits_results_only(messages[end - 2].raw)
