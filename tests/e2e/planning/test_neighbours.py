"""One caller's bad key or slow call costs the others nothing."""

from tests.support import Conversation, Gate, Raw, Reply, eventually, filler
from tests.support.plans import report


def test_a_refused_model_list_leaves_other_tenants_their_window(start_proxy, provider):
    listing = Raw(200, {"data": [{"id": "house", "max_model_len": 10_000}]})
    provider.routes["/v1/models"] = lambda request: (
        Raw(401, {"error": {"message": "Bad key"}})
        if "expired" in request.headers["authorization"]
        else listing
    )
    proxy = start_proxy(upstream_kind="vllm")
    limits = [
        report(proxy, Conversation("chat", proxy, model="house", key=key).say("Hi"))["limits"].get("percent")
        for key in ("expired", "expired", "valid", "another")
    ]
    assert limits == [None, None, 8500, 8500]
    assert len(provider.other) == 2


def test_a_slow_keep_warm_call_holds_up_no_other(start_proxy, provider, clock):
    proxy, gate = start_proxy(keep_warm_calls=3), Gate()

    def refreshes(name):
        return [r for r in provider.received if r.body["max_tokens"] == 0 and name in r.text]

    provider.handler = lambda r: Reply(gate=gate) if r.body["max_tokens"] == 0 and "slow" in r.text else None
    for name in ("slow", "quick"):
        talk = Conversation("messages", proxy, model="claude-sonnet-4-6", system=filler(name, 5000))
        report(proxy, talk.say("Hi"))
    for count in (1, 2):
        clock.advance(280)
        eventually(lambda: proxy.metric("prefixd_requests_total", origin="prefixd") == count)  # noqa: B023
    assert (len(refreshes("quick")), len(refreshes("slow"))) == (2, 1)
    gate.open()
