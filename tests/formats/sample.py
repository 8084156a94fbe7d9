"""Save what this release stores, for later releases to be tested on: python -m tests.formats.sample NAME

A sample is made once, when a stored format gets a new version, and is never made again.
"""

import gzip
import json
import sqlite3
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path

from tests.e2e.planning.applications import MARKERS, RULES, paragraphs
from tests.support import Conversation, FakeProvider, ProxyProcess, Reply, filler
from tests.support.plans import conversation, edits
from tests.support.received import ROUTES
from tests.support.vocabulary import clean_environment

HERE = Path(__file__).parent
SETTINGS = {"max_tokens": 5000, "rearrange": True, "hold_window": True}
MEMORY = {"title": "Deploys", "body": "Deploys happen on Fridays at noon.", "project": "shop"}


def converse(dialect, proxy, provider):
    """With a placeholder, records, pinned instructions, pinned tools and a compaction."""
    talk = Conversation(dialect, proxy, tools=["read", "write"])
    for turn in range(9):
        talk.system = f"Now: 10:0{turn}\n{filler('Rules', 300)}" + "\nBe kind." * (turn > 2)
        talk.tools.reverse()
        records = {"records": [{"key": "step", "body": f"{turn // 3} \ud835"}]}
        response = (
            talk.answer_tools(filler(f"File{turn}", 700), prefixd=records) if turn else talk.say("Begin")
        )
    talk.history.pop()
    return {
        "dialect": dialect,
        "id": conversation(response),
        "request": talk.body(prefixd=records),
        "sent": provider.last.raw.decode(),
    }


def share_text(proxy, provider):
    """The last request of an application for each edit that acts on shared text."""
    provider.handler = lambda _: Reply(paragraphs(f"reply{len(provider.received)}", 1))
    dialect, model, _ = MARKERS

    def last_request(edit, talk, response):
        assert edit in edits(response)
        talk.history.pop()
        return {"edit": edit, "request": talk.body(), "sent": provider.last.raw.decode()}

    for question in ("Who?", "Where?", "When?"):
        talk = Conversation(dialect, proxy, model=model, system="Read closely.")
        response = talk.say(f"{paragraphs('document', 24)}\n\n{question}")
    yield last_request("split", talk, response)

    talk = Conversation(dialect, proxy, model=model)
    for turn in range(5):
        talk.system = f"{paragraphs(f'passage{turn}', 4)}\n\n{RULES}"
        response = talk.say(paragraphs(f"question{turn}", 2))
    yield last_request("rearranged", talk, response)

    talk = Conversation(dialect, proxy, model=model, system="Be brief.")
    for turn in range(10):
        del talk.history[:-12]
        response = talk.say(paragraphs(f"turn{turn}", 3))
    yield last_request("window_held", talk, response)


@contextmanager
def released_proxy(name, settings, **process):
    """A proxy and its provider. Its store is saved at the end, beside what was put in the sample."""
    provider, sample = FakeProvider(), {}
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        settings = settings | {"openai_url": provider.url, "anthropic_url": provider.url, "tenant": "acme"}
        settings["store"] = f"sqlite:///{folder / 'state.db'}"
        proxy = ProxyProcess(settings, folder, environment=clean_environment(folder), **process)
        try:
            yield proxy, provider, sample
        finally:
            proxy.stop()
            provider.stop()
        with closing(sqlite3.connect(folder / "state.db")) as database:
            database.execute("VACUUM INTO ?", (str(folder / "packed.db"),))
        (HERE / f"{name}.db.gz").write_bytes(gzip.compress((folder / "packed.db").read_bytes()))
    (HERE / f"{name}.json.gz").write_bytes(gzip.compress(json.dumps({"time": time.time()} | sample).encode()))


def main(name):
    with released_proxy(name, SETTINGS) as (proxy, provider, sample):
        provider.handler = lambda _: Reply(calls=[("read", {"path": "app.py"})])
        sample["conversations"] = [converse(dialect, proxy, provider) for dialect in ROUTES]
        sample["applications"], sample["settings"] = list(share_text(proxy, provider)), SETTINGS
        sample["memory"] = MEMORY
        proxy.http.post("/prefixd/v1/memories", json=MEMORY).raise_for_status()


if __name__ == "__main__":
    main(sys.argv[1])
