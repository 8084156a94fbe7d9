"""What traffic teaches about sets of instructions, and what refusals teach about models.

It is learnt for each tenant apart, so that no tenant can mislead planning for another. Of two
replicas that learn at the same moment the later wins, which at worst delays a lesson.
"""

from collections import Counter

from msgspec import Struct
from msgspec.structs import replace

from planners.habits import HABIT_VERSION, RARE_AFTER, Habit, Tally, with_use
from planners.lessons import LESSON_VERSION, NO_LESSON, Lesson
from planners.situation import Situation
from planners.turn import Turn
from planners.warmth import in_recent_use, prefix_name
from providers.hashing import digest
from providers.prompt import Prompt
from proxy.planning import keys
from proxy.planning.firsts import Firsts
from proxy.planning.mirror import Fields, Mirror, unpacker
from proxy.planning.request import Received

LESSON_SECONDS = 86400  # servers are upgraded, and windows raised
REPEATS_IDS = "repeats_ids"
_USE_SECONDS = 30  # how stale the note of a prefix's last use may be
_REQUESTS_A_KEY = 15  # a minute; past this, a provider spills a key's traffic to other machines
_MOST_SHARDS = 256
_MOST_RATES = 10_000
_NOVELTY_VERSION = 1


class _Flag(Struct, frozen=True):
    version: int = 1


class _Novelty(Struct, frozen=True):
    version: int
    tally: Tally


unpack_habit = unpacker(Habit, HABIT_VERSION)
_unpack_lesson = unpacker(Lesson, LESSON_VERSION)
_unpack_novelty = unpacker(_Novelty, _NOVELTY_VERSION)


class Learning:
    def __init__(self, mirror: Mirror, firsts: Firsts, ttl: float) -> None:
        self._mirror, self._firsts, self._ttl = mirror, firsts, ttl
        self._minute = 0
        self._rates: Counter[tuple[str, bytes]] = Counter()
        self._rates_before: Counter[tuple[str, bytes]] = Counter()

    def from_answer(self, situation: Situation, sent: Prompt, turn: Turn) -> None:
        previous, system = situation.lineage.previous, situation.system
        stored = self._newest_habit(situation)
        habit = stored or Habit(version=HABIT_VERSION, values=system.value_ids)
        opened = previous is None
        continued = _reads_an_opening(situation) and not turn.lost
        if opened or continued:
            habit = replace(habit, tally=_counted(habit.tally, opened))
        habit = _with_uses(_with_values(habit, situation), situation, sent)
        if habit is not stored:
            self._put(keys.habit(situation.tenant, system.template), "habit", habit)
        if (opened and situation.habit is None) or (continued and previous and previous.novel):
            novelty = _Novelty(_NOVELTY_VERSION, _counted(situation.novel, opened))
            self._put(keys.model(situation.tenant, situation.model), "novelty", novelty)

    async def from_chained(self, received: Received, template: bytes) -> None:
        """Callers with these instructions leave their history with the provider."""
        key = keys.habit(received.tenant, template)
        habit = unpack_habit(self._mirror.local(key).get("habit"))
        if not (habit and habit.chained):
            habit = unpack_habit((await self._mirror.read([key]))[0].get("habit"))
            self._put(key, "habit", replace(habit or Habit(version=HABIT_VERSION, values=b""), chained=True))

    async def from_ids(self, situation: Situation, sent: Prompt, turn: Turn) -> None:
        """An id is proof only if no other prompt with this history was given it too."""
        history, prompt = situation.prompt.messages.digest(), digest(sent.fixed_digest, sent.messages.trace)
        for token in turn.reply_ids:
            key = keys.relayed_id(situation.tenant, digest(history, token))
            if await self._firsts.agreed(key, lambda: prompt) != prompt:
                self._put(keys.model(situation.tenant, situation.model), REPEATS_IDS, _Flag())

    def from_refusal(self, situation: Situation) -> None:
        lesson = replace(situation.lesson, time=situation.now)
        self._put(keys.model(situation.tenant, situation.model), f"lesson:{situation.upstream}", lesson)

    def shards(self, tenant: str, template: bytes, now: float) -> int:
        """Count a request, and say how many keys its instructions' traffic needs on this replica."""
        minute = int(now // 60)
        if minute != self._minute or len(self._rates) > _MOST_RATES:
            self._rates_before = self._rates if minute == self._minute + 1 else Counter()
            self._minute, self._rates = minute, Counter()
        self._rates[tenant, template] += 1
        rate = max(self._rates[tenant, template], self._rates_before[tenant, template])
        return min(1 << ((rate - 1) // _REQUESTS_A_KEY).bit_length(), _MOST_SHARDS)

    def _newest_habit(self, situation: Situation) -> Habit | None:
        """Requests that were answered while this one waited may have added to it."""
        own = self._mirror.local(keys.habit(situation.tenant, situation.system.template)).get("habit")
        return unpack_habit(own) or situation.habit

    def _put(self, key: str, field: str, value: Struct) -> None:
        self._mirror.write_later(
            [self._mirror.put(key, field, self._mirror.pack(value), self._ttl)], urgent=True
        )


def lesson_in(model: Fields, upstream: str, now: float) -> Lesson:
    lesson = _unpack_lesson(model.get(f"lesson:{upstream}"))
    return lesson if lesson and now - lesson.time < LESSON_SECONDS else NO_LESSON


def novelty_in(model: Fields) -> Tally:
    novelty = _unpack_novelty(model.get("novelty"))
    return novelty.tally if novelty else Tally()


def _reads_an_opening(situation: Situation) -> bool:
    """As its second turn, or as a second sample of the answer."""
    previous = situation.lineage.previous
    return bool(previous and previous.calls == 1 and (not situation.lineage.repeat or previous.asked == 1))


def _counted(tally: Tally, opened: bool) -> Tally:
    return tally.with_opening() if opened else tally.with_continuation()


def _with_values(habit: Habit, situation: Situation) -> Habit:
    """The same object if nothing is new, as from `_with_uses`."""
    if (varying := situation.system.changed_since(habit.values)) - habit.varying:
        habit = replace(habit, varying=habit.varying | varying)
    if situation.restless - habit.drifting and not situation.lineage.branched:
        habit = replace(habit, drifting=habit.drifting | situation.restless)
    return habit


def _with_uses(habit: Habit, situation: Situation, sent: Prompt) -> Habit:
    prefixes = [prefix_name(situation, situation.prompt, "received"), prefix_name(situation, sent, "sent")]
    if any(situation.now - habit.used.get(prefix, 0) > _USE_SECONDS for prefix in prefixes):
        lone_calls = 0 if in_recent_use(situation) else min(habit.lone_calls + 1, RARE_AFTER)
        return replace(habit, used=with_use(habit.used, prefixes, situation.now), lone_calls=lone_calls)
    return replace(habit, lone_calls=0) if habit.lone_calls else habit
