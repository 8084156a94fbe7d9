import re

import pytest

from tests.support import Conversation, filler
from tests.support.plans import edits, report

SYSTEM = filler("rules", 2000)
pytestmark = pytest.mark.parametrize("dialect", ["chat", "responses"])


def key_of(proxy, provider, dialect, text="Hi", system=SYSTEM, **options):
    Conversation(dialect, proxy, system=system, **options).say(text)
    return provider.last.body.get("prompt_cache_key")


def test_callers_without_an_id_share_a_key_by_fixed_prefix(start_proxy, provider, dialect):
    proxy = start_proxy()
    key = key_of(proxy, provider, dialect)
    assert re.fullmatch("prefixd-[0-9a-f]{48}", key)
    assert key_of(proxy, provider, dialect, "Other question") == key
    assert key_of(proxy, provider, dialect, system="Other rules") != key
    assert key_of(proxy, provider, dialect, key="sk-another-tenant") != key


def test_each_session_and_purpose_has_its_own(start_proxy, provider, dialect):
    proxy, session = start_proxy(), "x-prefixd-session"
    headers = [{session: "alpha"}, {session: "beta"}, {session: "alpha", "x-prefixd-purpose": "extraction"}]
    assert len({key_of(proxy, provider, dialect, headers=each) for each in headers}) == 3
    assert not any(name.startswith("x-prefixd") for name in provider.last.headers)


def test_the_clients_own_is_kept(start_proxy, provider, dialect):
    assert key_of(start_proxy(), provider, dialect, prompt_cache_key="mine") == "mine"


def test_none_is_added_where_it_would_partition_the_cache(start_proxy, provider, dialect):
    assert key_of(start_proxy(), provider, dialect, model="gpt-5.6") is None


def test_a_busy_prefix_is_sharded_and_each_conversation_keeps_its_shard(start_proxy, provider, dialect):
    proxy = start_proxy()
    talks = [Conversation(dialect, proxy, system=SYSTEM) for _ in range(50)]
    for turn in range(2):
        for number, talk in enumerate(talks):
            talk.say(f"Question {turn} of {number}")
    keys = [request.body["prompt_cache_key"] for request in provider.received]
    assert 1 < len(set(keys)) <= 4
    assert keys[:50] == keys[50:]


def test_a_refused_field_is_retried_without_and_remembered(start_proxy, provider, dialect):
    provider.refused_fields = {"prompt_cache_key"}
    talk = Conversation(dialect, start_proxy(), system=SYSTEM)
    first = talk.say("Hi")
    assert "cache_key" not in edits(first)
    report(talk.proxy, first)
    key_of(start_proxy(), provider, dialect, "On another replica")
    assert [request.status for request in provider.received] == [400, 200, 200]
    provider.refused_fields = set()
    assert key_of(talk.proxy, provider, dialect, model="gpt-5.4")


def test_a_refusal_of_the_clients_own_field_is_not_retried(start_proxy, provider, dialect):
    provider.refused_fields = {"flavour"}
    Conversation(dialect, start_proxy(), system=SYSTEM).say("Hi", flavour="mint", expect=400)
    assert len(provider.received) == 1
