"""The planners' input and output, made without a store or a server."""

import json

from msgspec.structs import replace

from planners.caching.statistics import Reuse
from planners.caching.write_policy import choose_write_policy
from planners.context import PlanContext, Policy
from planners.conversation.hints import read_hints
from planners.conversation.matching import Match
from planners.draft import Draft
from planners.editors.tools import toolset
from planners.edits.ledger_format import Head
from planners.edits.system_text import SystemText
from planners.learned_limits import NO_LIMITS
from planners.plan import make_plan
from planners.sharing.text import instruction_text
from providers.dialects import BY_NAME
from providers.parsing.reader import Reader
from providers.parsing.segmenter import Segmenter
from providers.parsing.tokens import TokenCounter
from providers.profiles.catalog import Catalog
from proxy.settings import Settings

NOW = 1_800_000_000.0
CATALOG = Catalog([], lambda: NOW)


def context_for(*texts, system="Be brief.", model="claude-sonnet-4-6", headers=None, settings=None, **fields):
    """A request in which user and assistant say `texts` in turn. `fields` are the context's own."""
    messages = [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(texts)]
    body = json.dumps({"model": model, "max_tokens": 100, "system": system, "messages": messages})
    segmenter, settings = Segmenter(TokenCounter(), 1 << 20, 100), Settings(**settings or {})
    prompt = Reader(segmenter, 1 << 20, 1000).read(BY_NAME["messages"], body.encode(), "acme")
    context = PlanContext(
        prompt=prompt,
        system=SystemText(prompt),
        instructions=instruction_text(SystemText(prompt).lines, prompt),
        toolset=toolset(prompt),
        variant=prompt.system.digests,
        stated=(),
        hints=read_hints(headers or {}, settings.mode),
        tenant="acme",
        conversation="c1",
        match=Match(),
        head=Head(),
        traffic=None,
        novel=Reuse(),
        compaction_requested=False,
        upstream="anthropic",
        model=model,
        foreign=False,
        profile=CATALOG.profile("anthropic", model, "messages"),
        learned=NO_LIMITS,
        policy=Policy(**{name: getattr(settings, name) for name in Policy.__struct_fields__}),
        segmenter=segmenter,
        now=NOW,
    )
    return replace(context, **fields)


def plan_for(context, *names):
    """The client's own prompt, as if it had been given the edits with these names."""
    draft = Draft(context.prompt, names=names)
    return make_plan(context, choose_write_policy(context, draft.prompt), draft, Head(), b"")


def following(plan, **changes):
    """The match of a request that extends this plan's, once that was answered."""
    turn = replace(plan.turn, unanswered_reset="", asked=1, **changes)
    return Match(parent=turn, previous=turn, shared_messages=turn.received.count)
