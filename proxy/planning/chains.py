"""Conversations whose history the provider holds. Only their ids tie their requests together."""

from msgspec import Struct

from providers import rawjson
from providers.hashing import digest
from providers.reply import Reply
from proxy.planning import keys
from proxy.planning.mirror import Mirror, unpacker
from proxy.planning.plan import Plan
from proxy.planning.request import Received
from proxy.store.base import Change, Put

VERSION = 1
_FIELD = "link"


class Link(Struct, frozen=True):
    version: int
    conversation: str
    upstream: str = ""  # the only one that can continue it
    spent: int = 0


_unpack = unpacker(Link, VERSION)


class Chains:
    def __init__(self, mirror: Mirror, ttl: float) -> None:
        self._mirror, self._ttl = mirror, ttl

    async def link(self, received: Received) -> Link:
        if not received.held:
            return Link(VERSION, "")
        (stored,) = await self._mirror.read([keys.held(received.tenant, received.held)])
        return _unpack(stored.get(_FIELD)) or Link(VERSION, digest(received.tenant, received.held).hex()[:20])

    def extend(self, plan: Plan, reply: Reply) -> None:
        report, received = plan.report, plan.request.received
        kept = reply.id and not (received.prompt and received.prompt.fields.get("store") == b"false")
        names = [name for name in (received.held, rawjson.dumps(reply.id) if kept else b"") if name]
        if not (names and report.conversation):
            return
        spent = plan.request.spent_tokens + report.usage.input + report.usage.output
        packed = self._mirror.pack(Link(VERSION, report.conversation, report.upstream, spent))
        changes: list[Change] = []
        for key in (keys.held(received.tenant, name) for name in names):
            owner = Put(key, keys.OWNER, report.conversation.encode(), self._ttl)
            changes += [self._mirror.put(key, _FIELD, packed, self._ttl), owner]
        self._mirror.write_later(changes, urgent=True)
