"""The fake provider's record of one request."""

import json
from dataclasses import dataclass, field
from functools import cached_property

from tests.support.models import model_named
from tests.support.prompt import read_blocks

ROUTES = {"chat": "/v1/chat/completions", "responses": "/v1/responses", "messages": "/v1/messages"}
COUNT_ROUTES = {"responses": "/v1/responses/input_tokens", "messages": "/v1/messages/count_tokens"}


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
        return next((dialect for dialect, known in routes if self.route == known), None)

    @property
    def route(self):
        return self.path.partition("?")[0]

    @cached_property
    def body(self):
        return json.loads(self.raw)

    @cached_property
    def model(self):
        return model_named(self.deployed or self.body["model"])

    @cached_property
    def blocks(self):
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
