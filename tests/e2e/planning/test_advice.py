"""Each piece of advice is followed, and the fake provider's bill must fall."""

import pytest

from proxy.journal.wording import CAUSES, REMEDIES
from tests.e2e.planning import test_opportunities as shapes
from tests.e2e.planning.applications import EVERY_CACHE, MARKERS, RULES, Application, bill_of, paragraphs
from tests.support import Reply, eventually
from tests.support.cache import PromptCache
from tests.support.plans import report

AUTOMATIC, BREAKPOINTS = EVERY_CACHE["automatic"], EVERY_CACHE["gpt-5.6-chat"]
SESSION = {"x-prefixd-session": "s"}
TURNS = range(6)
CASES = []


def advice(kind, *variants):
    """Registers a client, which takes the advice for that kind if it `follows`."""

    def register(client):
        for number, variant in enumerate(variants or [()]):
            CASES.append(pytest.param(kind, client, variant, id=f"{client.__name__}-{number}"))
        return client

    return register


class World:
    def __init__(self, start_proxy, provider, clock, follows):
        self.provider, self.clock, self.follows, self._start = provider, clock, follows, start_proxy
        self._first = len(provider.received)
        provider.cache.clear()

    def app(self, setup=MARKERS, **settings):
        self.last = Application(self._start, setup, tenant=f"follows-{self.follows}", **settings)
        return self.last

    def bill(self):
        return bill_of(self.provider.received[self._first :])


def question(turn):
    return paragraphs(f"question{turn}", 4)


@advice("cache_disabled")
def caching_off(world):
    talk = world.app().talk(RULES, headers={} if world.follows else {"x-prefixd-cache": "off"})
    return [talk.say(question(turn)) for turn in TURNS]


@advice("cache_enabled")
def caching_off_and_on(world):
    talk = world.app().talk(RULES)
    return [
        talk.say(question(n), headers={"x-prefixd-cache": "on" if world.follows or n else "off"})
        for n in range(3)
    ]


@advice("cold_start", (MARKERS,), (AUTOMATIC,))
def own_openings(world, setup):
    app = world.app(setup)
    texts = ((f"For {name}.", RULES) for name in shapes.NAMES)
    return [app.talk("\n".join(reversed(parts) if world.follows else parts)).say("Hi") for parts in texts]


@advice("provider_changed")
def two_upstreams(world):
    talk, provider = world.app(AUTOMATIC).talk(RULES), world.provider
    responses = [talk.say(question(0))]
    report(talk.proxy, responses[0])
    if not world.follows:
        provider.cache.clear()
        talk.proxy = world.app(
            AUTOMATIC, upstreams=[{"name": "other", "url": provider.url, "models": ["*"]}]
        ).proxy
    return [*responses, talk.say(question(1))]


@advice("model_changed", ("later",), ("aside",))
def two_models(world, way):
    app = world.app(AUTOMATIC)
    talk = app.talk(RULES)
    responses = [talk.say(question(turn)) for turn in range(3)]
    if not world.follows:
        return [*responses, talk.say("Check that.", model="gpt-5.2")]
    if way == "later":
        return [*responses, talk.say("Check that.")]
    return [*responses, app.talk().say(f"Check this: {question(2)}", model="gpt-5.2")]


@advice("projection_changed")
def two_apis(world):
    talk = world.app(("chat", "gpt-5.4", {})).talk(RULES)
    responses = [talk.say(question(0))]
    if not world.follows:
        talk.dialect, talk.system = "responses", None
        talk.history = [
            {"role": "developer", "content": RULES},
            *({"role": m["role"], "content": m["content"]} for m in talk.history),
        ]
    return [*responses, talk.say(question(1))]


@advice(
    "stable_changed",
    *(
        (setup, way, size)
        for setup in (MARKERS, AUTOMATIC)
        for way in ("message", "records")
        for size in (1, 8)
    ),
)
def varying_instructions(world, setup, way, size):
    talk, responses = world.app(setup).talk(RULES, headers=SESSION), []
    for turn in TURNS:
        varying, asked = paragraphs(f"passage{turn}", size), question(turn)
        if not world.follows:
            talk.system = f"{RULES}\n\n{varying}"
            responses.append(talk.say(asked))
        elif way == "records":
            responses.append(talk.say(asked, prefixd={"records": [{"key": "context", "body": varying}]}))
        else:
            responses.append(talk.say(f"{varying}\n\n{asked}"))
            talk.history[-2]["content"] = asked
    return responses


@advice("tools_changed", (MARKERS,), (AUTOMATIC,))
def tools_held_back(world, setup):
    talk, responses = world.app(setup).talk(RULES), []
    names = [f"tool{turn}" for turn in TURNS]
    for turn, name in enumerate(names):
        talk.tools = names if world.follows else [name]
        allowed = {"mode": "auto", "tools": [{"type": "function", "function": {"name": name}}]}
        narrowed = {"tool_choice": {"type": "allowed_tools", "allowed_tools": allowed}}
        responses.append(talk.say(question(turn), **narrowed if world.follows and setup is AUTOMATIC else {}))
    return responses


@advice("compaction")
def compacted(world):
    """It says that nothing needs changing, so to follow it is to keep the guard."""
    talk = world.app(**{"max_tokens": 9000} if world.follows else {}).talk("Be brief.", tools=["read"])
    world.provider.handler = lambda _: Reply(calls=[("read", {})])
    return [talk.say("Read on."), *(talk.answer_tools(paragraphs(f"file{turn}", 8)) for turn in range(50))]


@advice("message_prefix_changed", (MARKERS,), (AUTOMATIC,))
def a_note_at_the_top(world, setup):
    talk, responses = world.app(setup).talk(RULES), []
    for turn in range(8):
        note, asked = f"The cart holds {turn} things.", question(turn)
        if turn and not world.follows:
            talk.history[0]["content"] = f"{note}\n{question(0)}"
        responses.append(talk.say(f"{note}\n{asked}" if world.follows or not turn else asked))
        talk.history[-2]["content"] = asked
    return responses


@advice("message_prefix_changed", (MARKERS,), (AUTOMATIC,))
def dropping_old_messages(world, setup):
    talk, responses = world.app(setup).talk("Be brief."), []
    for turn in range(18):
        if not world.follows or turn % 6 == 0:
            del talk.history[:-12]
        responses.append(talk.say(question(turn)))
    return responses


@advice("cache_key_changed")
def changing_keys(world):
    talk = world.app(BREAKPOINTS).talk(RULES)
    return [
        talk.say(question(turn), prompt_cache_key="one" if world.follows else f"key{turn}") for turn in TURNS
    ]


@advice("settings_changed")
def changing_effort(world):
    talk = world.app(AUTOMATIC).talk(RULES)
    return [
        talk.say(question(0), reasoning_effort="low"),
        talk.say(question(1), reasoning_effort="low" if world.follows else "high"),
    ]


@advice("ttl_expired", ("lifetime",), ("keep_warm",))
def pauses(world, way):
    warms = world.follows and way == "keep_warm"
    marker = {"cache_control": {"type": "ephemeral", "ttl": "1h"}} if world.follows and not warms else {}
    talk, responses = world.app(long_ttl=False, keep_warm_calls=int(warms)).talk(RULES, **marker), []
    for turn in range(4):
        responses.append(talk.say(question(turn)))
        report(talk.proxy, responses[-1])
        world.clock.advance(280)
        eventually(lambda: not warms or talk.proxy.metric("prefixd_requests_total") == 2 * len(responses))
        world.clock.advance(200)
    return responses


@advice("provider_miss")
def a_load_balancer(world):
    talk, responses = world.app(AUTOMATIC).talk(RULES), []
    servers = [PromptCache(world.clock) for _ in range(3)]
    for turn in TURNS:
        world.provider.cache = servers[0 if world.follows else turn % len(servers)]
        responses.append(talk.say(question(turn)))
    return responses


@advice("plan")
def observing(world):
    return shapes.chat(world.app(mode="plan" if world.follows else "observe"))


@advice("rearrange")
def the_rearrange_header(world):
    app, headers = world.app(), {"x-prefixd-rearrange": "on"} if world.follows else {}
    return [app.talk(f"For {name}.\n\n{RULES}", headers=headers).say("Hi") for name in shapes.NAMES]


@advice("move_line", (MARKERS,), (AUTOMATIC,))
def a_line_inside_tags(world, setup):
    app = world.app(setup, rearrange=True)
    template = (
        "<rules>\n{rules}\n</rules>\nFor {name}."
        if world.follows
        else "<rules>\nFor {name}.\n{rules}\n</rules>"
    )
    return [app.talk(template.format(rules=RULES, name=name)).say("Hi") for name in shapes.NAMES]


@advice("hold_window")
def a_window(world):
    return shapes.window(world.app(hold_window=world.follows))


@advice("hold_window_session")
def a_window_of_stock_replies(world):
    world.provider.handler = lambda _: Reply("Noted.")
    return shapes.window(world.app(hold_window=world.follows), headers=SESSION if world.follows else {})


@advice("session", ("line",), ("tool",))
def a_change_without_proof(world, change):
    talk = world.app(AUTOMATIC).talk(RULES, tools=["read", "edit"], headers=SESSION if world.follows else {})
    responses = [talk.say(question(0))]
    talk.system, talk.tools = (f"Be kind.\n{RULES}", talk.tools) if change == "line" else (RULES, ["edit"])
    return [*responses, talk.say(question(1))]


@advice("under_minimum")
def a_short_opening(world):
    app = world.app()
    system = paragraphs("rules", 13 if world.follows else 8)
    return [app.talk(system).say(f"I am {name}.") for name in shapes.NAMES]


@advice("unknown_upstream")
def an_unnamed_gateway(world):
    app = world.app(
        (
            "chat",
            "anthropic/claude-sonnet-4.6",
            {"upstream_kind": "openrouter" if world.follows else "generic"},
        )
    )
    return shapes.chat(app)


@advice("unknown_model")
def a_deployment_name(world):
    profiles = [{"model": "prod-*", "like": "anthropic/claude-sonnet-4.6"}] if world.follows else []
    app = world.app(("chat", "prod-support", {"upstream_kind": "openrouter", "profiles": profiles}))
    world.provider.aliases["prod-support"] = "claude-sonnet-4-6"
    return shapes.chat(app)


@pytest.mark.parametrize(("kind", "client", "variant"), CASES)
@pytest.mark.sampled
def test_following_it_lowers_the_bill(start_proxy, provider, clock, kind, client, variant):
    bills, told = [], set()
    for follows in (False, True):
        provider.handler = lambda _: Reply(paragraphs(f"reply{len(provider.received)}", 1))
        world = World(start_proxy, provider, clock, follows)
        responses = client(world, *variant)
        bills.append(world.bill())
        if follows == (kind == "compaction"):
            reports = [report(world.last.proxy, response) for response in reversed(responses)]
            told = {each["explanation"]["advice"] for each in reports}
    assert any((CAUSES | REMEDIES)[kind].advice in text for text in told)
    assert bills[1] < 0.9 * bills[0]


def test_all_advice_is_followed_here():
    assert {case.values[0] for case in CASES} == {*CAUSES, *REMEDIES}
