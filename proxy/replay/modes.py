"""The ways that calls are sent: straight to the simulated provider, or through the real planning service."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from msgspec import structs

from providers.profiles.catalog import Catalog
from providers.profiles.prices import cost, rates_for
from providers.profiles.profile import Profile
from providers.replies.reply import Failure, Reply
from providers.replies.usage import Usage
from proxy.checkpoints import Checkpointer
from proxy.errors import CallFailed, Rejected
from proxy.planning.interface import Outcome, Outgoing, Target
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

    async def send(
        self, call: Call, destination: Destination, watch: Callable[[Outgoing], None] = lambda outgoing: None
    ) -> Result:
        """`watch` is shown each attempt."""
        planning, dialect = self._planning, call.prompt.dialect
        headers = {name: value for name, value in call.headers.items() if name != "x-prefixd-mode"}
        try:
            request = await planning.read(dialect, call.body(), call.tenant, headers)
        except Rejected:
            return Result(None, 0.0)
        sender = _SimulatedSender(
            lambda body: self._provider.answer(call, destination, self._prompts.read(dialect, body)), watch
        )
        report = await planning.send(
            request, Target(destination.name, destination.kind, call.model, _NoCalls()), sender
        )
        await planning.settle()
        await self._writer.flush()
        return billed(destination.profile, sender.reply, report)


class _SimulatedSender:
    def __init__(self, answer: Callable[[bytes], Reply], watch: Callable[[Outgoing], None]) -> None:
        self._answer, self._watch, self.reply = answer, watch, Reply()

    async def send(self, outgoing: Outgoing) -> Literal["accepted"] | Failure:
        self._watch(outgoing)
        self.reply = self._answer(outgoing.body)
        return self.reply.failure or "accepted"

    async def deliver(self) -> None:
        pass

    async def refuse(self, outgoing: Outgoing, refusal: Rejected) -> None:
        self.reply = Reply(failure=Failure("invalid", refusal.status))

    async def close(self) -> Outcome:
        failure = self.reply.failure
        return Outcome(
            failure.status if failure else 200, self.reply, "upstream_error" if failure else "done", 0.0
        )


class _NoCalls:
    async def post(self, path: str, body: bytes, headers: Mapping[str, str], timeout: float) -> bytes:
        raise CallFailed("a replay makes no calls")

    async def get(self, path: str, timeout: float) -> bytes:
        raise CallFailed("a replay makes no calls")
