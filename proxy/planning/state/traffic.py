"""What has been learnt from traffic about sets of instructions, and from refusals about models.

It is kept for each tenant apart, so that no tenant can mislead planning for another. If two replicas
learn something at the same moment the later write wins, and the other is learnt again.
"""

from collections import Counter

from msgspec import Struct
from msgspec.structs import replace

from planners.caching.gaps import GAPS_VERSION, GapStats
from planners.caching.pauses import uses_tenants_gaps
from planners.caching.statistics import TRAFFIC_VERSION, Reuse, Tally, TrafficStats
from planners.caching.traffic import count_answer, count_family, count_gaps, count_novel
from planners.context import PlanContext
from planners.conversation.turn import Turn
from planners.editors.shards import shards_for
from planners.edits.system_text import SystemText
from planners.learned_limits import LIMITS_VERSION, NO_LIMITS, LearnedLimits
from planners.plan import Plan
from planners.recovery import confirms_limits
from providers.util.hashing import digest
from proxy.planning.parsing import ParsedRequest
from proxy.planning.state import keys
from proxy.planning.state.overlay import StoredFields, StoreOverlay, WriteOnce, unpacker

REPEATS_IDS = "repeats_ids"
_TRAFFIC, _NOVEL, _GAPS, _LIMITS = "habit", "novelty", "gaps", "lesson:"
_LIMITS_SECONDS = 86400  # servers are upgraded, and windows raised
_MOST_RATES = 10_000


class _Flag(Struct, frozen=True):
    version: int = 1


class _Novel(Struct, frozen=True):
    version: int
    tally: Tally
    after_misses: tuple[Tally, ...] = Reuse().after_misses


_unpack_traffic = unpacker(TrafficStats, TRAFFIC_VERSION)
_unpack_limits = unpacker(LearnedLimits, LIMITS_VERSION)
_unpack_gaps = unpacker(GapStats, GAPS_VERSION)
_unpack_novel = unpacker(_Novel, 1)


class TrafficStore:
    """Saves traffic statistics and learned limits."""

    def __init__(self, overlay: StoreOverlay, write_once: WriteOnce, ttl: float) -> None:
        self._overlay, self._write_once, self._ttl = overlay, write_once, ttl
        self._minute = 0
        self._rates: Counter[tuple[str, bytes]] = Counter()
        self._rates_before: Counter[tuple[str, bytes]] = Counter()

    async def save_answer(self, plan: Plan, turn: Turn) -> None:
        context = plan.context
        key = keys.traffic(context.tenant, context.system.template)
        # Requests that were answered while this one waited may have added to it.
        before = unpack_traffic(self._overlay.local(key)) or context.traffic
        after = count_answer(before, context, plan.draft.prompt, turn)
        if (gaps := count_gaps(after.gaps, context, turn, plan.extends)) is not after.gaps:
            after = replace(after, gaps=gaps)
            self._save_tenant_gaps(plan, turn)
        if after is not before:
            self._put(key, _TRAFFIC, after)
        if novel := count_novel(context, turn):
            self._put(
                keys.model(context.tenant, context.model),
                _NOVEL,
                _Novel(1, novel.opening, novel.after_misses),
            )
        if openings := count_family(context, turn):
            self._put(
                keys.model(context.tenant, context.model), f"{_NOVEL}:{context.family}", _Novel(1, openings)
            )
        if confirms_limits(context):
            self.save_limits(context)
        if turn.reply_ids and not turn.unique_from:
            await self._check_ids(plan, turn)

    async def save_chained(self, request: ParsedRequest) -> None:
        """Note that callers with these instructions leave their history with the provider."""
        if not (request.stateful and request.prompt):
            return
        key = keys.traffic(request.tenant, SystemText(request.prompt).template)
        stats = unpack_traffic(self._overlay.local(key))
        if not (stats and stats.chained):
            stats = unpack_traffic((await self._overlay.read([key]))[0])
            stats = stats or TrafficStats(version=TRAFFIC_VERSION, values=b"")
            self._put(key, _TRAFFIC, replace(stats, chained=True))

    def save_limits(self, context: PlanContext) -> None:
        learned = replace(context.learned, time=context.now)
        self._put(keys.model(context.tenant, context.model), _LIMITS + context.upstream, learned)

    def count_request(self, tenant: str, template: bytes, now: float) -> int:
        """Returns how many cache keys the traffic of these instructions needs on this replica."""
        minute = int(now // 60)
        if minute != self._minute or len(self._rates) > _MOST_RATES:
            self._rates_before = self._rates if minute == self._minute + 1 else Counter()
            self._minute, self._rates = minute, Counter()
        self._rates[tenant, template] += 1
        return shards_for(max(self._rates[tenant, template], self._rates_before[tenant, template]))

    def _save_tenant_gaps(self, plan: Plan, turn: Turn) -> None:
        if uses_tenants_gaps(context := plan.context):
            key = keys.model(context.tenant, context.model)
            before = _unpack_gaps(self._overlay.local(key).get(_GAPS)) or context.tenant_gaps
            self._put(key, _GAPS, count_gaps(before, context, turn, plan.extends))

    async def _check_ids(self, plan: Plan, turn: Turn) -> None:
        """An id is proof only if no other prompt with this history was given it too."""
        context, sent = plan.context, plan.draft.prompt
        history, prompt = context.prompt.messages.digest(), digest(sent.fixed_digest, sent.messages.digests)
        for token in turn.reply_ids:
            key = keys.relayed_id(context.tenant, digest(history, token))
            if await self._write_once.claim(key, lambda: prompt) != prompt:
                self._put(keys.model(context.tenant, context.model), REPEATS_IDS, _Flag())

    def _put(self, key: str, field: str, value: Struct) -> None:
        change = self._overlay.put(key, field, self._overlay.pack(value), self._ttl)
        self._overlay.write_later([change], urgent=True)


def unpack_traffic(fields: StoredFields) -> TrafficStats | None:
    return _unpack_traffic(fields.get(_TRAFFIC))


def unpack_limits(model: StoredFields, upstream: str, now: float) -> LearnedLimits:
    learned = _unpack_limits(model.get(_LIMITS + upstream))
    return learned if learned and now - learned.time < _LIMITS_SECONDS else NO_LIMITS


def unpack_gaps(model: StoredFields) -> GapStats:
    return _unpack_gaps(model.get(_GAPS)) or GapStats()


def unpack_novel(model: StoredFields, family: int | None = None) -> Reuse:
    novel = _unpack_novel(model.get(_NOVEL if family is None else f"{_NOVEL}:{family}"))
    return Reuse(novel.tally, novel.after_misses) if novel else Reuse()
