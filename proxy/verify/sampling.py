"""Plan every call of a recording, and choose those whose edits are to be tried on the model."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from itertools import chain, zip_longest
from typing import NamedTuple

from providers.profiles.profile import Profile
from providers.prompt import Prompt
from providers.util.hashing import digest
from proxy.planning.interface import Outgoing
from proxy.planning.parsing import OWN_FIELD
from proxy.replay.assumptions import AssumedCatalog, Assumptions
from proxy.replay.blocks import Blocks
from proxy.replay.calls import Call
from proxy.replay.modes import Clock, Proxied
from proxy.replay.prompts import Prompts
from proxy.replay.provider import Destination, Provider
from proxy.settings import Settings
from proxy.upstream.destination import Upstream
from proxy.upstream.routing import Routes

# Edits that leave the model's input as it was. Any other name, a future one too, counts as visible.
_UNSEEN = frozenset(
    {"breakpoints", "cache_key", "explicit_cache", "long_ttl", "stream_usage", "native_compaction_suppressed"}
)
_CARRIER = "records"  # it comes with the edits whose text it carries


@dataclass(frozen=True, slots=True)
class Sample:
    """One call, as the client sent it and as prefixd would."""

    id: bytes  # of the original request
    call: Call
    conversation: str
    edited: Prompt
    headers: dict[str, str]  # that the edits need
    kinds: tuple[str, ...]
    upstream: Upstream
    profile: Profile


class Survey(NamedTuple):
    """The calls that can be tried, and how many other edited ones cannot, for each reason."""

    samples: list[Sample]
    skipped: Counter[str]


async def find_edited(
    calls: Sequence[Call],
    settings: Settings,
    assumed: Assumptions,
    prompts: Prompts,
    advance: Callable[[], None],
) -> Survey:
    """Nothing is sent: the simulated provider gives the recorded answers, as in a replay."""
    clock = Clock(start := time.time())
    catalog, routes = AssumedCatalog(settings, assumed), Routes(settings, time.time)
    provider = Provider(Blocks(assumed.bytes_per_token), settings.window, clock)
    samples: dict[bytes, Sample] = {}
    skipped, with_records = Counter[str](), set[str]()
    async with AsyncExitStack() as closing:
        proxied = Proxied(settings, catalog, provider, prompts, clock)
        closing.push_async_callback(proxied.aclose)
        for call in calls:
            clock.now, dialect = start + call.time, call.prompt.dialect
            upstream = routes.primary(dialect.name, call.model)
            profile = catalog.profile(upstream.kind, call.model, dialect.name)
            sent: list[Outgoing] = []
            result = await proxied.send(call, Destination(upstream.name, upstream.kind, profile), sent.append)
            advance()
            if not (result.usage and (report := result.report)):
                continue
            if OWN_FIELD in call.prompt.fields:
                with_records.add(report.conversation)
            if not (visible := set(report.edits) - _UNSEEN):
                continue
            if dialect.has_provider_tools(call.prompt):
                skipped["the provider would run a tool"] += 1
            elif report.conversation in with_records:
                skipped["the client states records, which it cannot send without prefixd"] += 1
            elif call.prompt.tokens > (settings.window or profile.window or call.prompt.tokens):
                skipped["the original does not fit the window"] += 1
            else:
                edited, kinds = prompts.kept(dialect, sent[-1].body), sorted(visible - {_CARRIER} or visible)
                name, headers = digest(call.body()), sent[-1].headers
                samples[name] = Sample(
                    name, call, report.conversation, edited, headers, tuple(kinds), upstream, profile
                )
    return Survey(list(samples.values()), skipped)


def choose(samples: Sequence[Sample], for_each_kind: int) -> list[Sample]:
    """The same on every run, and a larger choice holds a smaller one, so that a run can be resumed.

    The kinds take turns, so that a run that stops early has tried them all.
    """
    by_kind: dict[str, list[Sample]] = defaultdict(list)
    for sample in sorted(samples, key=lambda sample: sample.id):
        for kind in sample.kinds:
            by_kind[kind].append(sample)
    queues = [_spread(by_kind[kind])[:for_each_kind] for kind in sorted(by_kind)]
    return list({each.id: each for each in chain.from_iterable(zip_longest(*queues)) if each}.values())


def _spread(samples: list[Sample]) -> list[Sample]:
    """One call of every conversation before a second of any, since calls of one conversation are alike."""
    taken, ranks = Counter[str](), {}
    for sample in samples:
        ranks[sample.id] = taken[sample.conversation]
        taken[sample.conversation] += 1
    return sorted(samples, key=lambda sample: ranks[sample.id])
