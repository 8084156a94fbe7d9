"""Applications of common kinds, which place no markers, and what they pay."""

import random

import pytest

from tests.support import Conversation

WORDS = ["amber", "basil", "cedar", "dune", "ember", "fern", "grove", "heron", "iris", "jade", "kelp", "lark"]
# One model for each way of caching, in each dialect that has it.
MARKERS = ("messages", "claude-sonnet-4-6", {})
NEEDING_MARKS = {
    "anthropic": MARKERS,
    "openrouter": ("chat", "anthropic/claude-sonnet-4.6", {"upstream_kind": "openrouter"}),
    "gpt-5.6-chat": ("chat", "gpt-5.6", {}),
    "gpt-5.6-responses": ("responses", "gpt-5.6", {}),
}
EVERY_CACHE = NEEDING_MARKS | {"automatic": ("chat", "gpt-5.4", {})}
ON_CLOUDS = {
    "converse": ("converse", "global.anthropic.claude-sonnet-4-6", {"upstream_kind": "bedrock"}),
    # The shared texts here are shorter than what Gemini caches.
    "gemini": ("gemini", "gemini-3.6-flash", {"upstream_kind": "gemini", "profiles": [{"min_tokens": 1024}]}),
}
EVERY_SETUP = [pytest.param(setup, id=name) for name, setup in EVERY_CACHE.items()]
EVERY_SETUP += [pytest.param(setup, id=name, marks=pytest.mark.slow) for name, setup in ON_CLOUDS.items()]


def paragraphs(label, count, words=60):
    chance = random.Random(label)
    return "\n\n".join(
        f"{label.capitalize()} {' '.join(chance.choices(WORDS, k=words))}." for _ in range(count)
    )


RULES = paragraphs("rules", 24)


class Application:
    def __init__(self, start_proxy, setup, **settings):
        self.dialect, self.model, own = setup
        self.settings = own | settings
        self._start = start_proxy
        self.restart()

    def restart(self):
        self.proxy = self._start(**self.settings)
        return self.proxy

    def talk(self, system=None, **options):
        return Conversation(self.dialect, self.proxy, model=self.model, system=system, **options)


def share_read(request):
    return request.usage.read / request.usage.input


def bill_of(requests):
    """For their input, in plain tokens."""
    usages = (request.usage for request in requests)
    return sum(u.plain + 0.1 * u.read + 1.25 * u.written + 0.75 * u.written_long for u in usages)


def text_of(request, *roles):
    return "".join(block.text for block in request.blocks if block.role in roles)


def instructions_of(request):
    return text_of(request, "system", "developer")
