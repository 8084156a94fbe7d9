"""The model of the provider's cache, rule by rule. A text of N tokens is billed as N, framing included."""

import json
import time

import pytest

from providers.parsing.segmenter import FRAMING_TOKENS
from providers.profiles.catalog import Catalog
from proxy.replay.blocks import Blocks
from proxy.replay.provider import Destination, Provider
from tests.proxy.replay.samples import CLAUDE, GPT, GPT_WITH_BREAKPOINTS, calls_in

MARK = {"cache_control": {"type": "ephemeral"}}
LONG_MARK = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
BREAKPOINT = {"prompt_cache_breakpoint": {"mode": "explicit"}}


def text(letter, tokens):
    return letter * 4 * (tokens - FRAMING_TOKENS)


def says(role, letter, tokens, mark=None):
    return {"role": role, "content": [{"type": "text", "text": text(letter, tokens)} | (mark or {})]}


@pytest.fixture
def answer(clock):
    provider = Provider(Blocks(4), None, clock)

    def send(model, *messages, after=0, tenant="a", **fields):
        clock.advance(after)
        key = "input" if model.startswith(("gpt-5.6", "gpt-6")) else "messages"
        (call,) = calls_in({"tenant": tenant, "body": {"model": model, key: messages} | fields})
        kind = "anthropic" if model == CLAUDE else "openai"
        profile = Catalog((), time.time).profile(kind, model, call.prompt.dialect.name)
        return provider.answer(call, Destination(kind, kind, profile), call.prompt)

    return send


@pytest.fixture
def bill(answer):
    """Tokens read, written and plain."""

    def send(*arguments, **options):
        usage = answer(*arguments, **options).usage
        return usage.cache_read, usage.cache_write, usage.plain

    return send


def test_markers_cache_up_to_the_last_one_and_only_past_the_minimum(bill):
    unmarked, short = says("user", "a", 2000), says("user", "b", 1000, MARK)
    assert [bill(CLAUDE, unmarked) for _ in "12"] == [(0, 0, 2000)] * 2
    assert [bill(CLAUDE, short) for _ in "12"] == [(0, 0, 1000)] * 2
    assert bill(CLAUDE, says("user", "a", 2000, MARK), says("assistant", "b", 50)) == (0, 2000, 50)
    assert bill(CLAUDE, unmarked, says("assistant", "b", 50), says("user", "c", 70, MARK)) == (2000, 120, 0)


@pytest.mark.parametrize(("between", "read"), [(18, 2000), (19, 0)])
def test_a_marker_looks_back_over_twenty_positions(bill, between, read):
    bill(CLAUDE, says("user", "a", 2000, MARK))
    middle = [says("user", "b", 10)] * between
    assert bill(CLAUDE, says("user", "a", 2000), *middle, says("user", "c", 10, MARK))[0] == read


def test_runs_of_calls_and_results_take_one_position_each(bill):
    bill(CLAUDE, says("user", "a", 2000, MARK))
    uses = [{"type": "tool_use", "id": f"t{n}", "name": "read", "input": {}} for n in range(30)]
    results = [{"type": "tool_result", "tool_use_id": f"t{n}", "content": "ok"} for n in range(30)]
    results[-1] |= MARK
    turns = [{"role": "assistant", "content": uses}, {"role": "user", "content": results}]
    read, _, plain = bill(CLAUDE, says("user", "a", 2000), *turns)
    assert (read, plain) == (2000, 0)


@pytest.mark.parametrize(("mark", "seconds"), [(MARK, 300), (LONG_MARK, 3600)])
def test_a_hit_restarts_the_lifetime(bill, mark, seconds):
    pauses = (0, seconds - 1, seconds - 1, seconds + 1)
    assert [bill(CLAUDE, says("user", "a", 2000, mark), after=pause)[0] for pause in pauses] == [
        0,
        2000,
        2000,
        0,
    ]


def test_long_writes_end_at_the_last_long_marker(answer):
    usage = answer(CLAUDE, says("user", "a", 2000, LONG_MARK), says("user", "b", 500, MARK)).usage
    assert (usage.cache_write, usage.cache_write_long) == (2500, 2000)


def test_a_marker_on_the_request_stands_on_its_last_block(bill):
    assert bill(CLAUDE, says("user", "a", 2000), **MARK) == (0, 2000, 0)


def test_a_changed_tool_choice_loses_the_messages_but_not_the_instructions(bill):
    system = says("system", "s", 1500, MARK)["content"]
    bill(CLAUDE, says("user", "a", 2000, MARK), system=system)
    changed = bill(CLAUDE, says("user", "a", 2000, MARK), system=system, tool_choice={"type": "none"})
    assert changed == (1500, 2000, 0)


def test_what_a_provider_refuses(answer):
    assert answer(CLAUDE, *[says("user", "a", 10, MARK)] * 5).failure.kind == "invalid"
    failure = answer("gpt-4o", says("user", "a", 130_000)).failure
    assert (failure.kind, failure.limit, failure.counted) == ("overflow", 128_000, 130_000)


def test_an_automatic_cache_reuses_any_prefix_in_whole_blocks(bill):
    assert bill(GPT, says("user", "a", 4000)) == (0, 0, 4000)
    assert bill(GPT, says("user", "a", 4000), says("user", "b", 100)) == (3968, 0, 132)
    assert bill(GPT, {"role": "user", "content": text("a", 2100) + text("z", 2000)})[0] == 2048
    assert bill(GPT, {"role": "user", "content": text("a", 1000) + text("y", 2000)})[0] == 0


@pytest.mark.parametrize(
    "change", [{"after": 1801}, {"tenant": "b"}, {"reasoning_effort": "high"}], ids=json.dumps
)
def test_what_an_automatic_cache_misses(bill, change):
    bill(GPT, says("user", "a", 4000))
    assert bill(GPT, says("user", "a", 4000), tool_choice="none", prompt_cache_key="routes only")[0] == 3968
    assert bill(GPT, says("user", "a", 4000), **change)[0] == 0


def test_breakpoints_share_instructions_only_where_one_is_placed(bill):
    model, bare, marked = (
        GPT_WITH_BREAKPOINTS,
        says("developer", "s", 2000),
        says("developer", "s", 2000, BREAKPOINT),
    )
    assert bill(model, bare, says("user", "a", 100)) == (0, 2100, 0)
    assert bill(model, bare, says("user", "a", 100), says("user", "b", 50)) == (2100, 50, 0)
    assert bill(model, marked, says("user", "c", 100)) == (0, 2100, 0)
    assert bill(model, bare, says("user", "d", 100)) == (2000, 100, 0)
    assert bill(model, bare, says("user", "d", 100), prompt_cache_key="partition") == (0, 2100, 0)


def test_explicit_mode_writes_nothing_after_the_last_breakpoint(bill):
    prompt = says("developer", "s", 2000, BREAKPOINT), says("user", "a", 100)
    assert bill(GPT_WITH_BREAKPOINTS, *prompt, prompt_cache_options={"mode": "explicit"}) == (0, 2000, 100)


def test_making_a_breakpoint_last_longer_is_paid_in_full(bill):
    model, prompt, long = (
        GPT_WITH_BREAKPOINTS,
        says("user", "a", 2000),
        {"prompt_cache_options": {"ttl": "12h"}},
    )
    bill(model, prompt)
    assert bill(model, prompt, **long) == (0, 2000, 0)
    assert bill(model, prompt, after=11 * 3600, **long) == (2000, 0, 0)
    assert bill(model, prompt, after=11 * 3600) == (2000, 0, 0)  # a short read does not restart the clock
    assert bill(model, prompt, after=2 * 3600, **long) == (0, 2000, 0)


def test_instructions_that_follow_the_input_are_never_cached(bill):
    bills = [bill("gpt-6.2-sol", says("user", "a", 2000), instructions=text(letter, 3000)) for letter in "st"]
    assert bills == [(0, 2000, 3000), (2000, 0, 3000)]
