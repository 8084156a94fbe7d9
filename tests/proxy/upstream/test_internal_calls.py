import asyncio
import json
import time
from contextlib import asynccontextmanager

import pytest

from proxy.errors import Busy, CallFailed
from proxy.journal.reader import Reader
from proxy.services import standalone_model
from proxy.settings import Settings
from proxy.store import open_store
from proxy.upstream.limits import Allowance, ConcurrencyLimit, RateLimit
from tests.proxy.scripted import answer, failure


@pytest.fixture
async def store(bench):
    opened = open_store(Settings(store=bench.store, store_timeout=10))
    yield opened
    await opened.close()


@asynccontextmanager
async def asking(store, upstream, model="gpt-4o", **values):
    settings = Settings(
        background_model=model, background_key="sk-own", upstream=upstream.url, retry_wait=0, **values
    )
    async with standalone_model(settings, store) as background:
        yield lambda: background.ask("Sum up.", "Text", tenant="acme", job="gardener", max_tokens=9)


async def test_there_is_no_background_model_without_its_own_key(store):
    async with standalone_model(Settings(background_model="m", openai_key="sk"), store) as model:
        assert model is None


async def test_a_background_call_is_retried_and_accounted(bench, store):
    upstream = bench.upstream(failure(529), failure(429, kind="slow_down"))
    async with asking(store, upstream, upstream_kind="openai") as ask:
        assert await ask() == "Hello"
    assert [seen.headers["authorization"] for seen in upstream.seen] == ["Bearer sk-own"] * 3
    assert json.loads(upstream.seen[0].body)["model"] == "gpt-4o"
    (plans,) = await store.read([key async for key in store.scan("t:acme:") if "plan" in key])
    report = await Reader(Settings(), store, time.time).plan("acme", *plans)
    assert (report.own, report.identity, report.usage.input) == (True, "gardener", 70)
    assert report.cost > 0


@pytest.mark.parametrize("step", [failure(401, "Bad key sk-own"), answer(body={"choices": []})])
async def test_a_failure_quotes_nothing_of_the_provider(bench, store, step):
    upstream = bench.upstream(step)
    async with asking(store, upstream) as ask:
        with pytest.raises(CallFailed) as raised:
            await ask()
    assert ("sk-own" in str(raised.value), len(upstream.seen)) == (False, 1)


@pytest.mark.parametrize(
    ("kind", "model", "field"),
    [
        *((kind, "m", "max_tokens") for kind in ("mistral", "deepseek", "ollama", "generic")),
        ("generic", "gpt-5.5", "max_completion_tokens"),
        ("azure", "deployment", "max_completion_tokens"),
    ],
)
async def test_the_output_limit_is_in_the_field_that_the_server_reads(bench, store, kind, model, field):
    upstream = bench.upstream()
    async with asking(store, upstream, model, upstream_kind=kind) as ask:
        await ask()
    body = json.loads(upstream.seen[0].body)
    assert {name: body[name] for name in body if name.startswith("max_")} == {field: 9}


async def test_own_calls_pass_the_breaker(bench, store):
    upstream = bench.upstream(failure(500))
    async with asking(store, upstream, breaker_failures=1, breaker_seconds=600) as ask:
        for words in ("server", "resting"):
            with pytest.raises(CallFailed, match=words):
                await ask()
    assert len(upstream.seen) == 1


async def test_own_calls_leave_part_of_an_allowance_to_users(bench, store):
    throttle, tokens = RateLimit(store, 0, bench.clock), lambda amount: [Allowance("tpm", "k", 100, amount)]
    await throttle.take(tokens(80), background=True)
    with pytest.raises(Busy):
        await throttle.take(tokens(1), background=True)
    assert await throttle.take(tokens(20), background=False) == 0


async def test_a_short_wait_for_the_throttle_is_taken(bench, store):
    throttle, one = RateLimit(store, 5, bench.clock), [Allowance("rpm", "k", 1, 1)]
    await throttle.take(one, background=False)
    times = iter([bench.clock.now + 119.9, bench.clock.now + 120])
    assert await RateLimit(store, 5, lambda: next(times)).take(one, background=False) >= 0.09


async def test_a_waiting_user_goes_before_an_own_call_that_came_first():
    limit = ConcurrencyLimit("u", 1, 5)
    await limit.acquire(background=False)
    own, user = (asyncio.create_task(limit.acquire(background=background)) for background in (True, False))
    await asyncio.sleep(0)
    limit.release()
    await user
    assert not own.done()
    limit.release()
    await own
