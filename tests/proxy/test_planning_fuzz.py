"""Whatever a request holds, planning refuses it with a 400 or gives a body to send, and does not hang."""

import asyncio
import json
import signal
import time
from contextlib import AsyncExitStack
from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from providers.dialects import BY_NAME
from providers.endpoints.endpoint import CLOUD_DIALECTS
from providers.replies.failures import classify
from providers.replies.reply import Reply
from providers.replies.usage import Usage
from proxy.errors import CallFailed, Rejected
from proxy.planning.interface import Outcome, Target
from proxy.services import Services
from proxy.settings import Settings
from tests.support.conversation import MODELS as USUAL_MODELS
from tests.support.dialects import cloud_dialects
from tests.support.odd_requests import RECORDS, damaged, fuzz, valid_request

HANG_SECONDS = 60
OVERFLOW = classify(400, b'{"error":{"message":"prompt is too long: 3000 tokens > 2000 maximum"}}')
SETUPS = {
    "plan": {"max_tokens": 2500, "capture_prompts": True, "archive_recall": True},
    "strict": {"mode": "economy", "checkpoint_required": True, "summariser": "own", "keep_warm_calls": 1},
}
MODELS = st.sampled_from(["gpt-5.5", "gpt-5.6", "claude-sonnet-5-5", "claude-opus-5-5", "qwen3"])
tenants = count()


class Hang(BaseException):
    """Not an `Exception`, which a planner's guard would count and swallow."""


class SummariesOnly:
    """An upstream that writes summaries, in every dialect at once, since a damaged turn may be cut."""

    async def post(self, path, body, *_):
        if b"Summarise the work so far" not in body:
            raise CallFailed("there is no upstream")
        said = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "So."}]}
        reply = {"choices": [{"message": {"content": "So."}}], "output": [said]}
        reply |= {"content": [{"type": "text", "text": "So."}]}
        reply |= {"candidates": [{"content": {"parts": [{"text": "So."}]}}]}
        if "converse" in path:
            reply = {"output": {"message": {"content": [{"text": "So."}]}}}
        return json.dumps(reply).encode()

    async def get(self, *_):
        raise CallFailed("there is no upstream")


@pytest.fixture(scope="module", params=SETUPS)
def planner(request, tmp_path_factory):
    """Plans a body as the relay would, on a loop that outlives the examples."""
    settings = Settings(
        store=f"sqlite:///{tmp_path_factory.mktemp('fuzz')}/state.db",
        store_timeout=10,
        **SETUPS[request.param],
    )
    services, running = Services(settings, time.time), AsyncExitStack()

    def hang(*_):
        raise Hang

    def run(*arguments, **options):
        signal.alarm(HANG_SECONDS)
        try:
            return runner.run(serve(services.planning, *arguments, **options))
        finally:
            signal.alarm(0)

    handler = signal.signal(signal.SIGALRM, hang)
    with asyncio.Runner() as runner:
        runner.run(running.enter_async_context(services.running()))
        yield run
        runner.run(running.aclose())
    signal.signal(signal.SIGALRM, handler)
    assert b"prefixd_internal_errors_total 0.0" in services.metrics.render()


class Sender:
    def __init__(self, request, overflow):
        self.request, self.overflow = request, overflow

    async def send(self, outgoing):
        assert "prefixd" not in json.loads(outgoing.body.decode(errors="replace"), parse_int=str)
        headers = outgoing.headers | outgoing.response_headers
        assert all(value.isascii() and value.isprintable() for value in headers.values())
        overflow, self.overflow = self.overflow, False
        return OVERFLOW if overflow else "accepted"

    async def deliver(self):
        pass

    async def refuse(self, outgoing, refusal):
        raise refusal

    async def close(self):
        reply = Reply(usage=Usage(plain=self.request.parsed.tokens, output=5), complete=True)
        return Outcome(200, reply, "done", 0.1)


async def serve(planning, dialect, tenant, body, overflow=False):
    """The report, or None for a refusal."""
    try:
        request = await planning.read(BY_NAME[dialect], body, tenant, {})
        model = request.parsed.model
        kind = "vllm" if model == "qwen3" else "anthropic" if dialect == "messages" else "openai"
        if dialect in CLOUD_DIALECTS:  # their paths name the model
            kind, model = CLOUD_DIALECTS[dialect][0], USUAL_MODELS[dialect]
        return await planning.send(
            request, Target("main", kind, model, SummariesOnly()), Sender(request, overflow)
        )
    except Rejected as refusal:
        assert refusal.status == 400
        assert json.loads(BY_NAME[dialect].replies.error(400, str(refusal), refusal.code))
        return None


each_damage = given(model=MODELS, records=st.booleans(), overflow=st.booleans(), draws=st.data())


@pytest.mark.independent("dialect")
@fuzz
@each_damage
@pytest.mark.sampled
def test_a_damaged_turn_harms_neither_planning_nor_the_next_turn(
    planner, dialect, model, records, overflow, draws
):
    damage_a_turn(planner, dialect, model, records, overflow, draws)


@pytest.mark.slow
@cloud_dialects
@settings(fuzz, max_examples=fuzz.max_examples // 5)
@each_damage
def test_nor_does_one_in_a_clouds_own_dialect(planner, dialect, model, records, overflow, draws):
    damage_a_turn(planner, dialect, model, records, overflow, draws)


def damage_a_turn(planner, dialect, model, records, overflow, draws):
    tenant, extra = f"t{next(tenants)}", {"model": model} | ({"prefixd": RECORDS} if records else {})
    first, second, third = (valid_request(dialect, rounds) | extra for rounds in (2, 5, 6))
    assert planner(dialect, tenant, json.dumps(first).encode()).planner_errors == []
    planner(dialect, tenant, draws.draw(damaged(second)), overflow)
    assert planner(dialect, tenant, json.dumps(third).encode()).planner_errors == []
