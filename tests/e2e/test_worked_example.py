"""The conversation in docs/how-it-works.md, whose table this test keeps true."""

from pathlib import Path

from tests.support import Conversation, Reply, filler
from tests.support.plans import reset

MANUAL = Path(__file__).parents[2] / "docs" / "how-it-works.md"
READ, WRITE = 0.1, 1.25


def converse(endpoint, provider):
    provider.cache.clear()
    provider.handler = lambda _: Reply(calls=[("read", {"path": "app.py"})])
    talk = Conversation("messages", endpoint, model="claude-sonnet-4-6", tools=["read", "write"])
    talk.options["cache_control"] = {"type": "ephemeral"}
    for turn in range(9):
        talk.system = f"Current time: 10:0{turn}\n{filler('Rules', 4000)}"
        response = talk.answer_tools(filler(f"File {turn}", 2000)) if turn else talk.say("Fix the bug.")
        yield response, provider.last.usage


def bill(usage):
    return round(usage.plain + usage.read * READ + usage.written * WRITE)


def test_the_manual_shows_what_happens(start_proxy, provider):
    proxy = start_proxy(max_tokens=16_000)
    direct = [usage for _, usage in converse(provider, provider)]
    rows = []
    for turn, (response, usage) in enumerate(converse(proxy, provider)):
        figures = [round(tokens, -2) for tokens in (usage.input, usage.read, bill(usage), bill(direct[turn]))]
        rows.append(
            f"| {turn + 1} | `{reset(response)}` | {' | '.join(f'{figure:,}' for figure in figures)} |"
        )
    table = "\n".join(rows)
    assert table in MANUAL.read_text(), f"The table should now be:\n{table}"
