"""Send every call of a batch each way, at its recorded time."""

import time
from collections.abc import Callable, Iterable
from contextlib import aclosing
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from proxy.replay.assumptions import Assumptions, PricedCatalog
from proxy.replay.blocks import Blocks
from proxy.replay.calls import Batch, Call
from proxy.replay.choices import ECONOMY, OPTIONS, PLAN, Option
from proxy.replay.counts import LoggedCounts
from proxy.replay.modes import Clock, Direct, Proxied, Result, price
from proxy.replay.provider import Destination, Provider
from proxy.settings import Settings
from proxy.upstream.routing import Routes

MODES = (PLAN.name, ECONOMY.name)
WAYS = ("direct", *MODES)
_LAST_PAUSE = 30 * 86_400  # longer than any conversation is kept warm

Track = Callable[[list[Call], str], Iterable[Call]]  # goes through the calls of the named way


class Replayed(NamedTuple):
    call: Call
    results: dict[str, Result]  # by way, and by the name of each option that was tried the other way
    logged_dollars: float | None  # of the usage that an agent's log records


class Runner:
    """Each batch and each way starts with an empty cache and an empty store."""

    def __init__(self, settings: Settings, assumed: Assumptions, track: Track) -> None:
        self._settings, self._assumed, self._track = settings, assumed, track
        self.catalog, self._routes = PricedCatalog(settings, assumed), Routes(settings, time.time)

    async def replay(self, batch: Batch) -> list[Replayed]:
        blocks, counts = Blocks(self._assumed.bytes_per_token), LoggedCounts()
        send_all = partial(
            self._send_all, batch, partial(Provider, blocks, self._settings.window, counts=counts)
        )
        ways = {"direct": await send_all("direct", None)}
        for mode in MODES:
            ways[mode] = await send_all(mode, {"mode": mode})
        for option in OPTIONS:
            if self._is_worth_trying(option, batch, [ways[mode] for mode in MODES]):
                value = not getattr(self._settings, option.setting) and option.on
                changes = {"mode": PLAN.name, option.setting: value}
                ways[option.name] = await send_all(option.name, changes)
        return [
            Replayed(call, dict(zip(ways, results, strict=True)), self._logged_dollars(call))
            for call, *results in zip(batch.calls, *ways.values(), strict=True)
        ]

    def _is_worth_trying(self, option: Option, batch: Batch, modes: list[list[Result]]) -> bool:
        """The reports tell only what the default setting leaves to gain."""
        is_default = getattr(self._settings, option.setting) == Settings.model_fields[option.setting].default
        if not (is_default and (may_matter := option.may_matter)):
            return not is_default
        return any(
            result.report and may_matter(call, result.report)
            for results in modes
            for call, result in zip(batch.calls, results, strict=True)
        )

    async def _send_all(
        self,
        batch: Batch,
        new_provider: Callable[[Clock], Provider],
        name: str,
        changes: dict[str, object] | None,
    ) -> list[Result]:
        """Through prefixd with these changes to the settings; direct without any."""
        clock = Clock(start := time.time())
        provider = new_provider(clock)
        way: Direct | Proxied = Direct(provider, clock)
        if changes:
            way = Proxied(
                self._settings.model_copy(update=changes), self.catalog, provider, batch.prompts, clock
            )
        results = []
        async with aclosing(way):
            for call in self._track(batch.calls, name):
                await way.wait_until(start + call.time)
                results.append(await way.send(call, self._destination(call, call.model)))
            await way.wait_until(clock.now + _LAST_PAUSE)
        return results

    def _destination(self, call: Call, model: str) -> Destination:
        dialect = call.prompt.dialect.name
        upstream = self._routes.primary(dialect, model)
        kind = self._assumed.kind or call.kind or self._routes.usual_kind(dialect, model)
        return Destination(upstream.name, kind, self.catalog.profile(kind, model, dialect))

    def _logged_dollars(self, call: Call) -> float | None:
        if not (logged := call.logged):
            return None
        reply = logged.reply
        if not self._assumed.output:
            reply = replace(reply, usage=replace(logged.usage, output=0), passes=[], cost=None)
        return price(self._destination(call, logged.model).profile, reply)
