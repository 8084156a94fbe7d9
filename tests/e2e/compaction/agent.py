"""A tool-calling client that outgrows small guards quickly, and ways to read what became of it."""

import re
from itertools import pairwise

from tests.support import Conversation, Reply, RunningProxy, assert_extends, filler

API = "/prefixd/v1"
SYSTEM = "You are a careful engineer."
TASK = "Port the billing module, and keep its public names."
DIGEST = "[prefixd: this digest replaces"
BUDGET = 6000
READ = 700  # tokens of one tool result
CLAUDE_CODE = {"x-claude-code-session-id": "3f1c"}


def plain_words(tokens):
    """Text that prefixd and the provider count alike. `filler` is half as much again to the provider."""
    return "the cat sat " * (tokens // 3)


def reads_a_file(request):
    return Reply(calls=[("read", {"path": f"src/file_{len(request.blocks)}.py"})])


class Agent(Conversation):
    """Each request waits for the proxy's background work, unless `patient` is off."""

    def __init__(self, dialect, proxy, provider, **options):
        super().__init__(dialect, proxy, **{"system": SYSTEM, "tools": ["read"]} | options)
        self.provider, self.patient = provider, True
        self.sent = []  # the last attempt that the provider got for each request
        self.response = None

    def send(self, **options):
        __tracebackhide__ = True
        before = len(self.provider.received)
        self.response = super().send(**options)
        self.sent += [each for each in self.provider.received[before:] if not is_side_call(each)][-1:]
        if self.patient and isinstance(self.proxy, RunningProxy):
            self.proxy.settle()
        return self.response

    def fork(self):
        twin = super().fork()
        twin.sent = list(self.sent)
        return twin

    def read(self, output=None, **options):
        return self.answer_tools(output or filler(f"output-{len(self.history)}", READ), **options)

    def work(self, rounds, **options):
        for _ in range(rounds):
            self.read(**options)

    def tell(self, words, **options):
        self.add_tool_outputs("ok")
        return self.say(words, **options)

    def until_cut(self, step=None, **options):
        """Works until the prefix breaks, which must be for a compaction. Returns that request."""
        for _ in range(60):
            (step or self.read)(**options)
            if self.response.headers["x-prefixd-reset"] == "compaction":
                return self.last
            assert_extends(*self.sent[-2:])
        raise AssertionError("Nothing was compacted")

    def holds_its_prefix(self, rounds=2):
        """Goes on in small steps, each of which must extend the request before."""
        start = len(self.sent) - 1
        self.work(rounds, output="A short result.")
        for earlier, later in pairwise(self.sent[start:]):
            assert_extends(earlier, later)

    def move_to(self, proxy):
        self.flush()
        self.proxy = proxy

    def flush(self):
        """Has what the proxy queued written, so that another replica finds it."""
        self.proxy.flush()

    def show(self, picture):
        if self.dialect == "messages":
            image = {
                "type": "image",
                "source": {"type": "base64", "media_type": "image/png", "data": picture},
            }
        elif self.dialect == "converse":
            image = {"image": {"format": "png", "source": {"bytes": picture}}}
        elif self.dialect == "gemini":
            image = {"inlineData": {"mimeType": "image/png", "data": picture}}
        elif self.dialect == "responses":
            image = {"type": "input_image", "image_url": f"data:image/png;base64,{picture}"}
        else:
            image = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{picture}"}}
        return self.tell([image])

    def compact_next(self):
        self.flush()
        self.proxy.http.post(f"{API}/conversations/{self.id}/compact").raise_for_status()

    @property
    def last(self):
        return self.sent[-1]

    @property
    def id(self):
        return self.response.headers["x-prefixd-conversation"]

    @property
    def edits(self):
        return self.response.headers["x-prefixd-edits"].split(",")

    @property
    def report(self):
        return self.get(f"/plans/{self.response.headers['x-prefixd-plan']}")

    @property
    def checkpoints(self):
        return self.get("/checkpoints")["checkpoints"]

    def get(self, path):
        self.flush()
        return self.proxy.http.get(API + path).raise_for_status().json()


def is_side_call(request):
    return "compaction" in request.body or "Summarise the work so far" in request.blocks[-1].text


def checkpoints_named(request):
    return set(re.findall(r"[Cc]heckpoint ([0-9a-f]{24})", request.text))


on_loop = RunningProxy.run
