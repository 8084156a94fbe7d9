"""Gather what planners may look at, for one attempt at one upstream."""

from collections.abc import Callable
from functools import lru_cache

from msgspec.structs import replace

from planners.editors import tools
from planners.lessons import heeded
from planners.policy import Policy
from planners.situation import Situation
from providers import rawjson
from providers.catalog import Catalog
from providers.profile import Profile
from providers.segments import Segmenter
from proxy.planning import keys
from proxy.planning.contract import Target
from proxy.planning.firsts import Firsts
from proxy.planning.learning import Learning, lesson_in, novelty_in
from proxy.planning.lookup import Known
from proxy.planning.mirror import Mirror
from proxy.planning.request import Readable, Received
from proxy.planning.windows import Windows
from proxy.store.provisional import ProvisionalWrites


class Situating:
    def __init__(
        self,
        policy: Policy,
        catalog: Catalog,
        segmenter: Segmenter,
        mirror: Mirror,
        firsts: Firsts,
        learning: Learning,
        clock: Callable[[], float],
    ) -> None:
        self._policy, self._catalog, self._segmenter = policy, catalog, segmenter
        self._mirror, self._firsts, self._learning, self._clock = mirror, firsts, learning, clock
        self._windows = Windows(clock)

    async def situation(
        self, received: Received, readable: Readable, known: Known, target: Target, writes: ProvisionalWrites
    ) -> Situation:
        tenant, model, now = received.tenant, known.model, self._clock()
        if target.model != received.model:
            (model,) = await self._mirror.read([keys.model(tenant, target.model)])
        lesson = lesson_in(model, target.name, now)
        situation = Situation(
            prompt=readable.prompt,
            system=readable.system,
            hints=received.hints,
            variant=readable.variant,
            stated=readable.stated,
            lineage=known.lineage,
            tenant=tenant,
            conversation=known.conversation,
            upstream=target.name,
            model=target.model,
            foreign=target.foreign,
            profile=heeded(await self._profile(received, target), lesson),
            lesson=lesson,
            habit=known.habit,
            novel=novelty_in(model),
            policy=self._policy,
            segmenter=self._segmenter,
            now=now,
        )
        if received.hints.mode != "observe":
            await self._add_firsts(situation, readable, known, writes)
        if situation.profile.cache_key == "routes" and not received.hints.named:
            situation.shards = self._learning.shards(tenant, readable.system.template, now)
        return situation

    async def _profile(self, received: Received, target: Target) -> Profile:
        profile = self._catalog.profile(target.kind, target.model, received.dialect.name)
        if profile.lists_window and (listed := await self._windows.of(target)):
            return replace(profile, window=min(listed, profile.window or listed))
        return profile

    async def _add_firsts(
        self, situation: Situation, readable: Readable, known: Known, writes: ProvisionalWrites
    ) -> None:
        tenant, prompt, system, firsts = situation.tenant, readable.prompt, readable.system, self._firsts
        previous, edits = known.lineage.previous, known.head.edits
        if tools.is_plain(prompt):
            key = keys.tools(tenant, readable.toolset)
            first = await firsts.agreed(key, lambda: rawjson.dumps(tools.definitions(prompt.tools)), writes)
            situation.first_tools = _definitions(first)
        await writes.when_kept(lambda: firsts.state(keys.lines(tenant, system.template), system.line_ids))
        is_own = known.lineage.certain and previous is known.lineage.parent
        if not (previous and is_own and previous.dialect == prompt.dialect.name):
            return
        if previous.toolset not in (b"", readable.toolset) and not edits.tools:
            situation.earlier_tools = _definitions(await firsts.get(keys.tools(tenant, previous.toolset)))
        if previous.template != system.template and not edits.pin:
            situation.earlier_lines = await firsts.get(keys.lines(tenant, previous.template))


@lru_cache(32)
def _definitions(stored: bytes) -> tuple[str, ...]:
    return tuple(rawjson.loads(stored)) if stored else ()
