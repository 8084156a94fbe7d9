"""The fake provider's record of one request."""

import json
import re
from dataclasses import dataclass, field
from functools import cached_property
from urllib.parse import unquote

from tests.support.converse import as_messages_body
from tests.support.gemini import gemini_blocks, read_proto
from tests.support.models import model_named
from tests.support.prompt import read_blocks

ROUTES = {"chat": "/v1/chat/completions", "responses": "/v1/responses", "messages": "/v1/messages"}
COUNT_ROUTES = {"responses": "/v1/responses/input_tokens", "messages": "/v1/messages/count_tokens"}
# Of the clouds' own dialects: for a whole reply, a stream and a token count.
CLOUD_ROUTES = {
    "converse": ("/model/{}/converse", "/model/{}/converse-stream", "/model/{}/count-tokens"),
    "gemini": tuple(
        "/v1beta/models/{}:" + verb for verb in ("generateContent", "streamGenerateContent", "countTokens")
    ),
}
_CLOUD_ROUTE = re.compile(r"(?:/model|.*/models)/([^/]+)[/:]([\w-]+)")
_CLOUD_VERBS = {
    route.rpartition("{}")[2][1:]: (dialect, action)
    for dialect, routes in CLOUD_ROUTES.items()
    for action, route in zip(("whole", "stream", "count"), routes, strict=True)
}


@dataclass
class Usage:
    input: int = 0  # cache reads and writes included
    read: int = 0
    written: int = 0
    written_long: int = 0  # the share of `written` with the longer lifetime
    output: int = 0

    @property
    def plain(self):
        return self.input - self.read - self.written


@dataclass
class Received:
    method: str
    path: str  # with its query
    headers: dict = field(repr=False)  # names in lower case
    raw: bytes = field(repr=False)
    status: int = 0
    refusal: str = ""  # why the provider refused it, if it did so of its own accord
    usage: Usage | None = None
    deployed: str = ""  # the model behind its name, if that is an alias
    dropped_thinking: list = field(default_factory=list)  # paths of the blocks that `drop_block` dropped

    @cached_property
    def dialect(self):
        routes = (*ROUTES.items(), *COUNT_ROUTES.items())
        return next((dialect for dialect, known in routes if self.route == known), self._in_path[1])

    @cached_property
    def _in_path(self):
        """The model, the dialect and the action that a cloud's own route names."""
        found = _CLOUD_ROUTE.fullmatch(self.route)
        is_known = found and found[2] in _CLOUD_VERBS
        return (unquote(found[1]), *_CLOUD_VERBS[found[2]]) if is_known else (None, None, None)

    @property
    def generates(self):
        return self.route in ROUTES.values() or self._in_path[2] in ("whole", "stream")

    @property
    def streams(self):
        return self._in_path[2] == "stream" or self.body.get("stream")

    @property
    def model_name(self):
        return self._in_path[0] or self.body.get("model")

    @cached_property
    def as_messages(self):
        """A Converse request, as Bedrock passes it on to Claude."""
        betas = self.body.get("additionalModelRequestFields", {}).get("anthropic_beta", [])
        raw = json.dumps(as_messages_body(self.body, self.deployed or self.model_name)).encode()
        headers = {"anthropic-beta": ",".join(betas)}
        return Received("POST", ROUTES["messages"], headers, raw, dropped_thinking=self.dropped_thinking)

    @cached_property
    def proto(self):
        """A Gemini request, in one spelling."""
        return read_proto(self.body)

    @property
    def route(self):
        return self.path.partition("?")[0]

    @cached_property
    def body(self):
        return json.loads(self.raw)

    @cached_property
    def model(self):
        return model_named(self.deployed or self.model_name)

    @cached_property
    def blocks(self):
        if self.dialect == "converse":
            return self.as_messages.blocks
        if self.dialect == "gemini":
            return gemini_blocks(self.proto)
        return read_blocks(self.dialect, self.body, self.model)

    @property
    def text(self):
        return "\n".join(block.text for block in self.blocks if block.text)

    @property
    def tokens(self):
        return sum(block.tokens for block in self.blocks)

    @cached_property
    def markers(self):
        """Cache markers by the index of their block. A top-level one counts for the last block."""
        markers = {index: block.marker for index, block in enumerate(self.blocks) if block.marker}
        if self.body.get("cache_control"):
            markers.setdefault(len(self.blocks) - 1, self.body["cache_control"])
        return markers

    @property
    def betas(self):
        return {beta.strip() for beta in self.headers.get("anthropic-beta", "").split(",")}
