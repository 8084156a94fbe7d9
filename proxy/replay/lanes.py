"""The ways that calls are sent: straight to the simulated provider, or through the real planning service."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from msgspec import structs

from providers.catalog import Catalog
from providers.prices import cost, rates_for
from providers.profile import Profile
from providers.reply import Reply
from providers.usage import Usage
from proxy.checkpoints import Checkpointer
from proxy.planning.contract import CallFailed, Outcome, Rejected, Target
from proxy.planning.service import Planning
from proxy.replay.calls import Call
from proxy.replay.prompts import Prompts
from proxy.replay.provider import Destination, Provider
from proxy.report import Report
from proxy.settings import Settings
from proxy.settings.storage import MEMORY_URL
from proxy.store import open_store
from proxy.store.write_behind import WriteBehind

# A replay reaches nothing outside itself, and has no model to write a summary.
_OFFLINE = {
    "store": MEMORY_URL,
    "store_timeout": 600.0,  # a busy machine must not change the result
    "checkpoint_required": False,
    "checkpoint_providers": [],
    "summariser": "none",
    "keep_warm_calls": 0,
    "group_wait": 0.0,
    "capture_prompts": False,
}


@dataclass
class Clock:
    now: float

    def __call__(self) -> float:
        return self.now


class Result(NamedTuple):
    """Of one call, sent one way."""

    usage: Usage | None  # None when it was refused
    dollars: float
    report: Report | None = None


def billed(profile: Profile, reply: Reply, report: Report | None = None) -> Result:
    """A model without a price is billed at its relative rates, as if a million input tokens cost $1."""
    priced = profile if profile.rates else structs.replace(profile, rates=(rates_for(profile, 0),))
    return Result(reply.usage, cost(priced, reply.usage or Usage()) or 0.0, report)


@dataclass
class Direct:
    provider: Provider

    async def send(self, call: Call, destination: Destination) -> Result:
        return billed(destination.profile, self.provider.answer(call, destination, call.prompt))


class Proxied:
    """Planning is never started: that would download a vocabulary, which the provider here does not use."""

    def __init__(
        self,
        mode: str,
        settings: Settings,
        catalog: Catalog,
        provider: Provider,
        prompts: Prompts,
        clock: Clock,
    ) -> None:
        settings = settings.model_copy(update=_OFFLINE | {"mode": mode})
        self._provider, self._prompts = provider, prompts
        self._store = store = open_store(settings, clock=clock)
        self._writer = WriteBehind(store)
        checkpointer = Checkpointer(store, settings)
        self._planning = Planning(
            settings, store, self._writer, catalog, checkpointer, lambda report: None, clock=clock
        )

    async def close(self) -> None:
        for part in (self._planning, self._writer, self._store):
            await part.close()

    async def send(self, call: Call, destination: Destination) -> Result:
        planning, dialect = self._planning, call.prompt.dialect
        headers = {name: value for name, value in call.headers.items() if name != "x-prefixd-mode"}
        try:
            request = await planning.read(dialect, call.body(), call.tenant, headers)
            plan = await planning.plan(
                request, Target(destination.name, destination.kind, call.model, _NoCalls())
            )
        except Rejected:
            return Result(None, 0.0)
        while True:
            reply = self._provider.answer(call, destination, self._prompts.read(dialect, plan.outgoing.body))
            if reply.failure is None:
                await planning.responding(plan)
                break
            try:
                again = await planning.replan(plan, reply.failure)
            except Rejected:
                break
            if again is None:
                break
            plan = again
        status, ending = (reply.failure.status, "upstream_error") if reply.failure else (200, "done")
        report = await planning.finish(plan, Outcome(status, reply, ending, 0.0))
        await planning.settle()
        await self._writer.flush()
        return billed(destination.profile, reply, report)


class _NoCalls:
    async def post(self, path: str, body: bytes, headers: Mapping[str, str], timeout: float) -> bytes:
        raise CallFailed("a replay makes no calls")

    async def get(self, path: str, timeout: float) -> bytes:
        raise CallFailed("a replay makes no calls")
