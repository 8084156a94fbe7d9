"""Send every call of a recording each way, at its recorded time."""

import time
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from typing import NamedTuple

from proxy.replay.assumptions import AssumedCatalog, Assumptions
from proxy.replay.blocks import Blocks
from proxy.replay.calls import Call
from proxy.replay.modes import Clock, Direct, Proxied, Result
from proxy.replay.prompts import Prompts
from proxy.replay.provider import Destination, Provider
from proxy.settings import Settings
from proxy.upstream.routing import Routes

MODES = ("plan", "economy")
WAYS = ("direct", *MODES)


class Replayed(NamedTuple):
    call: Call
    priced: bool
    results: dict[str, Result]  # by way


async def replay(
    calls: Sequence[Call],
    settings: Settings,
    assumed: Assumptions,
    prompts: Prompts,
    advance: Callable[[], None] = lambda: None,
) -> list[Replayed]:
    clock = Clock(start := time.time())
    catalog, routes = AssumedCatalog(settings, assumed), Routes(settings, clock)
    blocks = Blocks(assumed.bytes_per_token)
    ways: dict[str, Direct | Proxied] = {"direct": Direct(Provider(blocks, settings.window, clock))}
    replayed = []
    async with AsyncExitStack() as closing:
        for mode in MODES:
            provider = Provider(blocks, settings.window, clock)
            ways[mode] = proxied = Proxied(mode, settings, catalog, provider, prompts, clock)
            closing.push_async_callback(proxied.close)
        for call in calls:
            clock.now, dialect = start + call.time, call.prompt.dialect.name
            upstream = routes.primary(dialect, call.model)
            kind = assumed.kind or call.kind or upstream.kind
            destination = Destination(upstream.name, kind, catalog.profile(kind, call.model, dialect))
            results = {name: await way.send(call, destination) for name, way in ways.items()}
            replayed.append(Replayed(call, bool(destination.profile.rates), results))
            advance()
    return replayed
