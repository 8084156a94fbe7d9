"""From a provider's reply to its dollars, at the list prices of December 2026."""

import pytest

from providers.dialects import BY_NAME
from providers.replies.usage import Usage
from tests.providers.reply_samples import CHAT, MESSAGES, RESPONSES, data, event, read_stream
from tests.providers.test_catalog import catalog

CATALOG = catalog()
SMALL = {"input_tokens": 1000, "output_tokens": 100}


def charge(call, body):
    kind, model, dialect = call.split()
    reply = BY_NAME[dialect].replies.read_object(body)
    return CATALOG.charge(kind, model, dialect, reply, reply.usage or Usage())


def dollars(call, usage, **fields):
    return charge(call, {"usage": usage, **fields}).dollars


@pytest.mark.parametrize("replies", [CHAT, RESPONSES, MESSAGES], ids=["chat", "responses", "messages"])
@pytest.mark.parametrize(
    "counts",
    [
        {"prompt_tokens": 100, "num_cached_tokens": 60},
        {"prompt_tokens": 100, "cached_tokens": 60},
        {"prompt_tokens": 100, "prompt_token_details": {"cached_tokens": 60}},
        {"prompt_tokens": 100, "prompt_tokens_details": {"cached_tokens": 0}, "prompt_cache_hit_tokens": 60},
        {"input_tokens": 100, "input_tokens_details": {"cached_tokens": 60}},
        {"input_tokens": 40, "cache_read_input_tokens": 60},
        {"prompt_tokens": 100, "cache_read_input_tokens": 60},
        {"prompt_tokens": 40, "cache_read_input_tokens": 60},
        {"prompt_tokens": 40, "cache_read_input_tokens": 60, "total_tokens": 107},
    ],
    ids=str,
)
def test_every_spelling_is_read_in_every_dialect(replies, counts):
    output = "completion_tokens" if "prompt_tokens" in counts else "output_tokens"
    assert replies.read_object({"usage": counts | {output: 7}}).usage == Usage(40, 60, output=7)


def test_a_gateways_long_cache_write_is_read_on_chat():
    details = {"cache_creation_tokens": 60, "cache_creation_token_details": {"ephemeral_1h_input_tokens": 50}}
    usage = {"prompt_tokens": 100, "completion_tokens": 7, "prompt_tokens_details": details}
    assert CHAT.read_object({"usage": usage}).usage == Usage(40, 0, 60, 50, 7)


def test_counts_are_gathered_along_a_stream_and_zeros_are_no_counts():
    counts, zeros = (
        {"prompt_tokens": 100, "completion_tokens": 7},
        {"prompt_tokens": 0, "completion_tokens": 0},
    )
    inside = data(
        {"choices": [{"delta": {"content": "a"}, "usage": counts | {"cached_tokens": 60}}], "usage": None}
    )
    chunks = [inside, data({"usage": counts}), data({"usage": zeros})]
    assert read_stream(CHAT, chunks)[1].usage == Usage(40, 60, output=7)
    assert read_stream(CHAT, chunks[2:])[1].usage is None

    start = event("message_start", message={"usage": {"input_tokens": 100}})
    for later, usage in (
        ({}, Usage(100, output=7)),
        ({"cache_read_input_tokens": 100}, Usage(0, 100, output=7)),
    ):
        end = event("message_delta", usage={"input_tokens": 0, "output_tokens": 7} | later)
        assert read_stream(MESSAGES, [start, end])[1].usage == usage


@pytest.mark.parametrize(
    ("stated", "due"),
    [
        ({"cost": 0.02, "cost_details": {"upstream_inference_cost": 0.02}}, 0.02),
        ({"cost": 0}, 0),
        ({"cost": 0.001, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.02}}, 0.021),
        ({"cost_in_usd_ticks": 200_000_000}, 0.02),
        ({"cost": {"total_cost": 0.02}}, 0.02),
        ({"estimated_cost": 0.02}, 0.02),
        *(({"cost": senseless}, None) for senseless in (-1, "nan", 10**400, True, [])),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_stated_cost_is_taken(dialect, stated, due):
    assert dollars(f"generic unknown {dialect}", SMALL | stated) == pytest.approx(due)


@pytest.mark.parametrize(
    ("call", "counts", "fields", "multiple"),
    [
        ("openai gpt-5.4 chat", {}, {"service_tier": "flex"}, 0.5),
        ("openai gpt-5.4 responses", {}, {"service_tier": "priority"}, 2),
        ("openai gpt-5.5 responses", {}, {"service_tier": "priority"}, 2.5),
        ("azure gpt-6.2-sol responses", {}, {"service_tier": "ultrafast"}, 3),
        ("openai gpt-5.4 chat", {}, {"service_tier": "novel"}, 1),
        ("groq openai/gpt-oss-120b chat", {}, {"service_tier": "flex"}, 1),
        ("anthropic claude-opus-5-5 messages", {"speed": "fast", "inference_geo": "us"}, {}, 2.2),
        ("anthropic claude-opus-4-7 messages", {"speed": "fast", "inference_geo": "global"}, {}, 6),
        ("anthropic claude-opus-5-5 messages", {"service_tier": "priority", "speed": "standard"}, {}, 1),
    ],
)
def test_a_tier_multiplies_the_price(call, counts, fields, multiple):
    assert dollars(call, SMALL | counts, **fields) == pytest.approx(dollars(call, SMALL) * multiple)


def test_a_streams_tier_is_read():
    chunk = {"service_tier": "flex", "choices": [{"delta": {"content": "a"}, "finish_reason": "stop"}]}
    assert read_stream(CHAT, [data(chunk)])[1].tiers == ("flex",)


def test_an_alias_is_priced_as_the_model_that_answered():
    assert dollars("azure production chat", SMALL) is None
    assert dollars("azure production chat", SMALL, model="gpt-5.4") == dollars("azure gpt-5.4 chat", SMALL)


def test_an_advisor_costs_its_own_rates_and_is_no_part_of_the_prompt():
    advice = {
        "type": "advisor_message",
        "model": "claude-opus-4-8",
        "input_tokens": 10000,
        "output_tokens": 1000,
    }
    usage = SMALL | {"iterations": [SMALL | {"type": "message"}, advice]}
    billed = charge("anthropic claude-haiku-4-5 messages", {"usage": usage})
    assert (billed.dollars, billed.factor) == pytest.approx((0.0015 + 0.075, 1))
    assert (billed.usage.input, billed.prompt_usage.input) == (11000, 1000)
    advice["model"] = "claude-novel"
    assert dollars("anthropic claude-haiku-4-5 messages", usage) is None


def test_passes_reach_a_long_context_tier_only_by_themselves():
    call, one = (
        "anthropic claude-haiku-5-5 messages",
        {"type": "message", "input_tokens": 60_000, "output_tokens": 9},
    )
    assert dollars(call, {"iterations": [one, one]}) == pytest.approx(2 * dollars(call, one))


@pytest.mark.parametrize(
    ("category", "content", "is_billed"),
    [
        ("cyber", [], False),
        (None, [], False),
        ("bio", [], True),
        ("cyber", [{"type": "text", "text": "So"}], True),
    ],
)
def test_a_refusal_before_any_output_is_mostly_free(category, content, is_billed):
    stop = {"stop_reason": "refusal", "stop_details": {"category": category}}
    assert bool(dollars("anthropic claude-opus-5-5 messages", SMALL, content=content, **stop)) == is_billed
    events = [event("content_block_start", content_block=block) for block in content]
    reply = read_stream(MESSAGES, [*events, event("message_delta", delta=stop, usage=SMALL)])[1]
    assert any(each.free for each in reply.passes) != is_billed


@pytest.mark.parametrize(
    ("category", "output", "first"), [("cyber", 0, 0), ("bio", 0, 0.004), ("cyber", 50, 0.005)]
)
def test_each_attempt_of_a_fallback_has_its_own_price(category, output, first):
    declined = {"type": "message", "model": "claude-opus-5-5", "input_tokens": 1000, "output_tokens": output}
    usage = SMALL | {
        "iterations": [declined, SMALL | {"type": "fallback_message", "model": "claude-haiku-4-5"}]
    }
    content = [{"type": "fallback", "trigger": {"category": category}}, {"type": "text", "text": "Here"}]
    assert dollars("anthropic claude-opus-5-5 messages", usage, content=content) == pytest.approx(
        first + 0.0015
    )
