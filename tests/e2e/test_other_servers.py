"""Servers that imitate the vendors end streams and word errors in their own ways."""

import pytest

from tests.support import Conversation, Raw, filler
from tests.support.plans import edits, report


@pytest.mark.parametrize("mode", ["observe", "plan"])
@pytest.mark.parametrize("dialect", ["chat", "messages"])
def test_a_stream_that_ends_after_its_finish_reason_is_whole(dialect, mode, start_proxy, provider):
    provider.closing_event = False
    talk = Conversation(dialect, start_proxy(mode=mode), stream=True)
    told = report(talk.proxy, talk.say("Hi"))
    assert told["ending"] == "done" and "reply number 1" in str(talk.history[-1])


@pytest.mark.parametrize(("kind", "field"), [("mistral", "prompt_cache_key"), ("vllm", "stream_options")])
def test_an_added_field_that_a_list_of_complaints_names_is_dropped(kind, field, start_proxy, provider):
    provider.refused_fields, provider.lists_complaints = {field}, True
    talk = Conversation(
        "chat", start_proxy(upstream_kind=kind), model="m", system=filler("rules", 1500), stream=True
    )
    report(talk.proxy, talk.say("Hi"))
    talk.say("More")
    assert [field in request.body for request in provider.received] == [True, False, False]


@pytest.mark.parametrize(
    ("message", "is_overflow"),
    [
        ("The conversation holds more tokens than this deployment takes.", True),
        ("Too many input tokens per minute.", False),
        ("The maximum context length is 8192 tokens: 4000 in the messages, 32000 in the completion.", False),
    ],
)
def test_only_an_overflow_leads_to_a_cut(dialect, message, is_overflow, start_proxy, provider):
    talk = Conversation(dialect, start_proxy(upstream_kind="generic"), model="m")
    for turn in range(10):
        talk.history += [
            {"role": "user", "content": f"Question {turn}"},
            {"role": "assistant", "content": filler(f"answer{turn}", 400)},
        ]
    provider.then(Raw(400, {"errors": [{"msg": message}]}))
    response = talk.say("Go on", expect=200 if is_overflow else 400)
    assert ("compaction" in edits(response), len(provider.received)) == (is_overflow, 1 + is_overflow)
