import inspect
import json

import pytest

from planners.memory.model import Fact
from planners.memory.recall import Question
from providers.content import Message, Part
from proxy.memory.service import Memory
from proxy.settings import Settings
from proxy.store import open_store


class ScriptedModel:
    """Answers in order: JSON values, raw text, errors, or coroutine functions that give one of these."""

    def __init__(self):
        self.answers, self.calls = [], []

    async def ask(self, instructions, text, *, tenant, job, max_tokens):
        self.calls.append((tenant, job, text))
        answer = self.answers.pop(0)
        if inspect.iscoroutinefunction(answer):
            answer = await answer()
        if isinstance(answer, Exception):
            raise answer
        return answer if isinstance(answer, str) else json.dumps(answer)


@pytest.fixture
def model():
    return ScriptedModel()


@pytest.fixture
async def replica(store_url, model, clock):
    """Makes a `Memory` with its own connection to the test's store."""
    made = []

    def make(background=model, **given):
        switches = dict.fromkeys(("memory_extract", "memory_recall", "garden_blobs", "garden_dedup"), True)
        settings = Settings(**{"store": store_url, "store_timeout": 10} | switches | given)
        store = open_store(settings, clock=clock)
        made.append((Memory(settings, store, background, clock), store))
        return made[-1][0]

    yield make
    for memory, store in made:
        await memory.close()
        await store.close()


@pytest.fixture
async def memory(replica):
    return replica()


@pytest.fixture
def remember(memory, clock):
    async def remember(title, body, *, tenant="acme", project="shop", sections=(), conversations=()):
        fact = Fact(title=title, body=body)
        entry = await memory.repository.create(
            tenant, fact, project=project, source="test", conversations=conversations
        )
        for section in sections:
            entry = await memory.repository.merge(tenant, entry.id, section)
        clock.advance(1)  # memories of one millisecond are in no order
        return entry

    return remember


@pytest.fixture
def stored(memory):
    async def stored(tenant="acme"):
        return [found.entry async for found in memory.repository.walk(tenant)]

    return stored


@pytest.fixture
def question():
    def question(text, **given):
        turn = [Message("user", (Part("text", text),))]
        usual = {"tenant": "acme", "project": "shop", "conversation": "c1", "from_user": True, "cut": None}
        return Question(**usual | {"turn": turn, "history": turn, "live": {}} | given)

    return question
