"""An agent whose history grows fast enough to be compacted under `max_tokens=BUDGET`."""

import json

from tests.support import Conversation, Reply, filler

BUDGET = 6000


class Agent:
    def __init__(self, provider, proxy, dialect="chat", name="job", **options):
        self.chat = Conversation(dialect, proxy, system="Be brief.", tools=["read"], **options)
        self._provider, self._name, self.outputs = provider, name, []
        provider.call("read")
        self.response = self.chat.say(f"Start {name}")

    def work(self, turns=1, tokens=600, **options):
        """Returns the last request that the provider got."""
        for _ in range(turns):
            self.outputs.append(filler(f"{self._name}-output-{len(self.outputs)}", tokens))
            self._provider.then(Reply(calls=[("read", {})]))
            self.response = self.chat.answer_tools(self.outputs[-1], **options)
        return self._provider.last

    def work_until_compacted(self):
        before = self.dropped
        for _ in range(30):
            self.work()
            if self.dropped > before:
                return self._provider.last
        raise AssertionError("Nothing was compacted")

    @property
    def dropped(self):
        """The outputs that the last request lacked."""
        return set(self.outputs) - {block.text for block in self._provider.last.blocks}

    def assert_archived(self):
        http, conversation = self.chat.proxy.http, self.response.headers["x-prefixd-conversation"]
        archived = http.get(f"/prefixd/v1/checkpoints/{conversation}/export").raise_for_status().text
        assert self.dropped
        assert all(json.dumps(output) in archived for output in self.dropped)
