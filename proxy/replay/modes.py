"""The ways that calls are sent: straight to the simulated provider, or through the real planning service."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from math import inf, nextafter
from typing import Literal

from providers.profiles.catalog import Catalog
from providers.profiles.prices import charge_for
from providers.profiles.profile import Profile
from providers.replies.reply import Failure, Reply
from providers.replies.usage import Usage
from providers.util.rawjson import dumps
from proxy.checkpoints import Checkpointer
from proxy.errors import CallFailed, Rejected
from proxy.planning.interface import Outcome, Outgoing, Target
from proxy.planning.service import Planning
from proxy.replay.calls import Call, Said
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
    "group_wait": 0.0,
    "capture_prompts": False,
}


@dataclass
class Clock:
    now: float

    def __call__(self) -> float:
        return self.now


@dataclass(slots=True)
class Result:
    """Of one call, sent one way."""

    usage: Usage | None = None  # None when it was refused
    dollars: float = 0.0
    report: Report | None = None
    keep_warm_dollars: float = 0.0  # of our calls in the pause after it

    @property
    def bill(self) -> float:
        return self.dollars + self.keep_warm_dollars


def price(profile: Profile, reply: Reply) -> float:
    return charge_for(reply, reply.usage or Usage(), profile, lambda model: profile).dollars or 0.0


@dataclass
class Direct:
    provider: Provider
    clock: Clock

    async def send(self, call: Call, destination: Destination) -> Result:
        reply = self.provider.answer(call, destination, call.prompt)
        return Result(reply.usage, price(destination.profile, reply))

    async def wait_until(self, time: float) -> None:
        self.clock.now = time

    async def aclose(self) -> None:
        pass


class Proxied:
    """Planning is never started: that would download a vocabulary, which the provider here does not use."""

    def __init__(
        self,
        settings: Settings,
        catalog: Catalog,
        provider: Provider,
        prompts: Prompts,
        clock: Clock,
    ) -> None:
        settings = settings.model_copy(update=_OFFLINE)
        self._provider, self._prompts, self._clock = provider, prompts, clock
        self._store = store = open_store(settings, clock=clock)
        self._writer = WriteBehind(store)
        checkpointer = Checkpointer(store, settings)
        self._planning = Planning(
            settings, store, self._writer, catalog, checkpointer, lambda report: None, clock=clock
        )

    async def wait_until(self, time: float) -> None:
        """Move the clock, stopping for each keep-warm call that falls due."""
        keep_warm = self._planning.keep_warm
        while (due := keep_warm.next_due()) < time:
            self._clock.now = nextafter(due, inf)
            await keep_warm.refresh_due()
            await self._writer.flush()
        self._clock.now = time

    async def aclose(self) -> None:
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
            return Result()

        def answer(asked: Call, body: bytes) -> Reply:
            return self._provider.answer(asked, destination, self._prompts.read(dialect, body))

        result, sender = Result(), _SimulatedSender(partial(answer, call), watch)
        client = _KeepWarmClient(
            lambda body: answer(replace(call, said=Said(), output_tokens=0), body),
            destination.profile,
            result,
        )
        result.report = await planning.send(
            request, Target(destination.name, destination.kind, call.model, client), sender
        )
        await planning.settle()
        await self._writer.flush()
        result.usage, result.dollars = sender.reply.usage, price(destination.profile, sender.reply)
        return result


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


@dataclass
class _KeepWarmClient:
    """Answers the only calls of its own that planning makes in a replay, and adds them to a call's result."""

    answer: Callable[[bytes], Reply]
    profile: Profile
    result: Result

    async def post(self, path: str, body: bytes, headers: Mapping[str, str], timeout: float) -> bytes:
        reply = self.answer(body)
        if not (usage := reply.usage):
            raise CallFailed("the simulated provider refused a keep-warm call")
        self.result.keep_warm_dollars += price(self.profile, reply)
        counts = {"cached_tokens": usage.cache_read, "cache_write_tokens": usage.cache_write}
        return dumps({"usage": {"input_tokens": usage.input, "output_tokens": 0} | counts})

    async def get(self, path: str, timeout: float) -> bytes:
        raise CallFailed("a replay makes no calls")
