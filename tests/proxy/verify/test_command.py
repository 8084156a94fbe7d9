"""`prefixd verify`, with the real planners behind it and the fake provider as the user's own."""

import json
import re
from collections import Counter

import pytest

from proxy.cli import main
from tests.support import Conversation, Raw, Reply, filler
from tests.support.conversation import tool

RULES = filler("rules", 1500)
BUDGET = ("--budget", 50)


def lines_of(dialect, talks=3, turns=3, **fields):
    """Chats under a clock. Every call but the very first is edited."""
    for number in range(talks):
        talk = Conversation(dialect, None, **fields)
        for turn in range(turns):
            talk.system = f"Now: 1{number}:0{turn}\n{RULES}"
            talk.history.append({"role": "user", "content": f"Question {'abcdefgh'[number]}"})
            yield json.dumps({"dialect": dialect, "body": talk.body()})
            talk.history.append({"role": "assistant", "content": "Noted."})


def is_edited(request):
    return not re.search(r"Now: \d\d:\d\d\nrules", request.text)


@pytest.fixture
def file(tmp_path):
    return tmp_path / "traffic.jsonl"


@pytest.fixture
def verify(file, provider, capsys):
    """Runs the command, on `lines` if there are any. Returns its output and its messages."""
    provider.handler = lambda request: Reply("It is late.")

    def run(lines, *flags, status=0):
        if lines:
            file.write_text("\n".join(lines))
        urls = ("--openai-url", provider.url, "--anthropic-url", provider.url)
        ended = main([*map(str, ("verify", file, *urls, *flags))])
        out, err = capsys.readouterr()
        assert ended == status, err
        return json.loads(out) if "--json" in flags else out, err

    return run


def test_the_original_goes_twice_and_the_edited_prompt_once(verify, provider, dialect, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-mine")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-mine")
    found, told = verify(lines_of(dialect, stream=True), *BUDGET, "--json")

    assert [is_edited(request) for request in provider.received] == [False, True, False] * 8
    assert provider.received[0].raw == provider.received[2].raw
    assert not provider.refusals
    assert not any(request.body.get("stream") for request in provider.received)
    assert "sk-mine" in str(provider.last.headers)
    (kind,) = found["kinds"]
    assert (kind["name"], kind["samples"], kind["tools"]) == ("placeholders", 8, None)
    assert kind["action"]["edited"] == kind["action"]["original"] == {"agree": 8, "low": 0.6756, "high": 1}
    assert not (kind["action"]["differs"] or found["differences"])
    assert found["spent"]["tokens"] == sum(each.usage.input + each.usage.output for each in provider.received)
    assert told.index("still to spend") < told.index("sample 1 of 8") < told.index("sample 8 of 8")


def test_an_edit_that_changes_the_arguments_is_found_and_shown(verify, provider, dialect):
    provider.handler = lambda request: Reply(
        calls=[("read", {"path": "[red]\x1b.py" if is_edited(request) else "right.py"})]
    )
    shown, _ = verify(lines_of(dialect, tools=["read"]), *BUDGET, "--show", 1)

    assert re.search(r"placeholders +8 of 8 +0% \(0-32%\) +100% \(68-100%\) +differs", shown)
    assert re.search(r"tool alone +100% .*not shown", shown)
    assert re.search(r"right\.py.*\[red\].*right\.py", shown, re.DOTALL)
    assert "\x1b" not in shown
    assert "7 more differences" in shown


def test_a_model_that_disagrees_with_itself_does_not_blame_the_edit(verify, provider):
    provider.handler = None  # every reply has a number of its own
    (kind,) = verify(lines_of("chat"), *BUDGET, "--json")[0]["kinds"]
    assert (kind["action"]["edited"]["agree"], kind["action"]["original"]["agree"]) == (0, 0)
    assert not kind["action"]["differs"]


def test_without_a_budget_it_only_states_the_cost(verify, provider, file):
    _, told = verify(lines_of("chat"), status=2)
    most = float(re.search(r"at most: [\d,]+ tokens, \$([\d.]+)", told)[1])
    assert "--budget" in told
    assert not provider.received
    assert list(file.parent.iterdir()) == [file]
    assert 0 < verify(None, "--budget", most, "--json")[0]["spent"]["dollars"] <= most


def test_a_model_without_a_price_needs_a_budget_in_tokens(verify, provider, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-mine")
    local = ("--upstream", provider.url, "--upstream-kind", "vllm")
    assert "--budget-tokens" in verify(lines_of("chat", model="house"), *local, *BUDGET, status=2)[1]
    assert not provider.received
    verify(None, *local, "--budget-tokens", "1,000,000")
    assert "sk-mine" not in str(provider.last.headers)


def test_it_stops_within_the_budget_and_resumes_without_paying_twice(verify, provider, file):
    found, told = verify(lines_of("messages"), "--budget-tokens", 25_000, "--json", status=1)
    assert "budget" in told
    assert not found["complete"]
    assert 0 < found["spent"]["tokens"] <= 25_000
    assert len(provider.received) == 3 * found["kinds"][0]["samples"]
    verify(None, "--budget-tokens", 25_000, status=1)
    assert len(provider.received) == 3 * found["kinds"][0]["samples"]

    answers = file.with_name("traffic.jsonl.answers")
    assert answers.stat().st_mode & 0o777 == 0o600
    answers.write_bytes(answers.read_bytes()[:-20])
    assert verify(None, *BUDGET, "--json")[0]["kinds"][0]["samples"] == 8
    verify(None)
    assert len(provider.received) == 3 * 8 + 1


def test_other_settings_pay_only_for_the_edited_prompts(verify, provider):
    verify(lines_of("chat"), *BUDGET)
    verify(None, *BUDGET, "--mode", "economy")
    assert [is_edited(request) for request in provider.received[24:]] == [True] * 8


def test_samples_are_spread_over_conversations_and_more_can_be_added(verify, provider):
    verify(lines_of("chat"), *BUDGET, "--samples", 3)
    asked = Counter(re.search(r"Question (\w)", request.text)[1] for request in provider.received)
    assert asked == {"a": 3, "b": 3, "c": 3}
    verify(None, *BUDGET, "--samples", 5)
    assert len(provider.received) == 15


def test_a_bad_key_stops_the_run_and_is_not_remembered(verify, provider):
    provider.fail(401, "Incorrect API key")
    assert "Incorrect API key" in verify(lines_of("chat"), *BUDGET, status=1)[1]
    assert len(provider.received) == 1
    assert verify(None, *BUDGET, "--json")[0]["kinds"][0]["samples"] == 8


def test_a_refused_edit_disagrees_and_a_refused_original_is_skipped(verify, provider):
    provider.fail(400, "Bad image")
    provider.handler = lambda request: Raw(400, b"No such role") if is_edited(request) else Reply("Yes")
    found, _ = verify(lines_of("chat"), *BUDGET, "--json")
    assert found["skipped"] == {"the provider refused the original: Bad image": 1}
    assert [each["edited"] for each in found["differences"]] == ["Refused: No such role"] * 7
    assert len(provider.received) == 1 + 3 * 7


@pytest.mark.parametrize(
    ("dialect", "fields"),
    [
        ("chat", {"web_search_options": {}}),
        ("chat", {"model": "gpt-5-search-api"}),
        ("responses", {"tools": [{"type": "mcp", "server_label": "shop"}, tool("responses", "read")]}),
        ("messages", {"tools": [{"type": "web_search_20250305", "name": "web_search"}]}),
        ("messages", {"mcp_servers": [{"type": "url", "name": "shop"}]}),
        ("chat", {"prefixd": {"records": [{"key": "cart", "body": "empty"}]}}),
    ],
)
def test_calls_with_provider_tools_or_stated_records_are_not_sent(verify, provider, dialect, fields):
    found, _ = verify(lines_of(dialect, talks=1, **fields), *BUDGET, "--json")
    assert sum(found["skipped"].values()) >= 2
    assert not provider.received


def test_markers_alone_need_no_check(verify, provider):
    _, told = verify(lines_of("messages", talks=1, turns=1), *BUDGET)
    assert "no call" in told
    assert not provider.received


def test_a_compaction_is_tried_and_the_output_limit_is_never_raised(verify, provider):
    messages = [{"role": "user", "content": "Begin"}]
    for turn in range(6):
        messages += [{"role": "assistant", "content": filler(f"reply{turn}", 900)}, *messages[:1]]
    body = {"model": "gpt-5.5", "messages": messages, "response_format": {"type": "text"}, "max_tokens": 50}
    found, _ = verify([json.dumps(body)], *BUDGET, "--max-tokens", 3000, "--json")
    original, edited, _ = provider.received
    assert [kind["name"] for kind in found["kinds"]] == ["compaction"]
    assert original.body == body
    assert edited.tokens < 3000 < original.tokens


def test_another_file_is_not_taken_for_answers(verify, file):
    lines = list(lines_of("chat"))
    assert "not a file of answers" in verify(lines, *BUDGET, "--answers", file, status=1)[1]
    assert file.read_text() == "\n".join(lines)
