"""One proxy with traffic of every kind that the dashboard shows. Each tenant serves a few tests."""

from types import SimpleNamespace

from planners.diagnosis.findings import Opportunity
from providers.replies.usage import Usage
from proxy.report import Report, new_plan_id
from tests.support import Conversation, filler
from tests.support.browser import MARKUP

SETTINGS = {
    "admin_token": "admin-token",
    "read_token": "read-token",
    "proxy_keys": [{"key": "shop-key", "tenant": "shop"}],
    "tenant_header": "x-team",
    "capture_prompts": True,
    "max_tokens": 9000,
}


def send_traffic(proxy, provider, clock):
    def talk(tenant, session=None, dialect="messages", **options):
        headers = {"x-team": tenant} | ({"x-prefixd-session": session} if session else {})
        return Conversation(dialect, proxy, headers=headers, **options)

    def ids(response):
        plan, conversation = (response.headers[f"x-prefixd-{name}"] for name in ("plan", "conversation"))
        return SimpleNamespace(plan=plan, conversation=conversation, usage=provider.last.usage)

    sent = SimpleNamespace(proxy=proxy, clock=clock)
    for number in range(6):
        talk("shop", system="Classify.").say(f"Ticket {number}: it is late.\n\n{filler('criteria', 6000)}")

    rules = f"{filler('rules', 1500)}\nAnswer in English, briefly.\n{filler('policy', 1500)}"
    support = talk(
        "shop", "Ticket 7", system=rules, tools=[{"name": "read", "input_schema": {"type": "object"}}]
    )
    support.say("One")
    support.system = rules.replace("English, briefly", "French, brief\u200bly")
    sent.reworded = ids(support.say("Two"))
    sent.rethought = ids(support.say("Three", output_config={"effort": "high"}))
    provider.fail(401)
    sent.refused = ids(support.say("Four", expect=401))

    for scope in ("root", "child"):
        talk("shop", "shared", "chat").say(f"Hello from the {scope}", headers={"x-prefixd-scope": scope})

    agent = talk("agents", system=filler("agent", 2000), tools=["read"])
    provider.call("read")
    sent.turns = [ids(agent.say("Read everything."))]
    for turn in range(12):
        provider.call("read", {"path": f"file{turn}.py"})
        sent.turns.append(ids(agent.answer_tools(filler(f"result-{turn}", 1200))))
        sent.turns[-1].body = provider.last.body
    sent.history = agent.history

    hostile = talk("hostile", MARKUP, "chat", model=MARKUP, system="Be terse.")
    hostile.say("One")
    hostile.system = MARKUP
    sent.hostile = ids(hostile.say("Two"))

    _record_in_bulk(proxy, clock())
    return sent


def record(proxy, reports):
    """Puts calls in the journal without the cost of sending them."""

    async def write():
        for report in reports:
            proxy.app.services.journal.record(report)

    proxy.run(write())
    proxy.flush()


def report(tenant, conversation, time, **fields):
    usual = {"model": "small", "status": 200, "ending": "done", "cost": 0.01, "usage": Usage(plain=100)}
    return Report(
        plan=new_plan_id(time), time=time, tenant=tenant, conversation=conversation, **usual | fields
    )


def _record_in_bulk(proxy, now):
    kinds = {7: {"reset": "tools_changed"}, 8: {"model": "large"}, 9: {"status": 500}}
    many = [
        report("many", f"c{n:03}", now - 300 - n, cost=(n + 1) / 100, **kinds.get(n, {})) for n in range(230)
    ]
    noon = (now // 86_400 - 1) * 86_400 + 43_200  # the journal's cap is for one day
    long = [report("long", "long", noon + n) for n in range(520)]
    found = [Opportunity(kind, saving=saving) for kind, saving in (("session", 1), ("hold_window", 3))]
    old = [
        report("old", "old", now - 30 * 3600, cost=100),
        report("old", "old", now - 24 * 3600 + 1800, cost=10, direct_cost=17, pause_savings=2),
        report("old", "old", now - 60, cost=5, opportunities=found),
    ]
    record(proxy, sorted([*many, *long, *old], key=lambda each: each.time))
