"""Conversations whose history the provider holds. Only their ids tie their requests together."""

from msgspec import Struct

from providers.replies.reply import Reply
from providers.util import rawjson
from providers.util.hashing import digest
from proxy.planning.parsing import ParsedRequest
from proxy.planning.state import keys
from proxy.planning.state.overlay import StoreOverlay, unpacker
from proxy.store.base import Change, Put

VERSION = 1
_FIELD = "link"


class Link(Struct, frozen=True):
    """What a provider's id stands for."""

    version: int
    conversation: str
    upstream: str = ""  # the only one that can continue it
    spent: int = 0


_unpack = unpacker(Link, VERSION)


class ResponseIds:
    """Maps the ids of stored responses, conversations and threads to our conversations."""

    def __init__(self, overlay: StoreOverlay, ttl: float) -> None:
        self._overlay, self._ttl = overlay, ttl

    async def load(self, request: ParsedRequest) -> Link:
        if not request.held:
            return Link(VERSION, "")
        (stored,) = await self._overlay.read([keys.held(request.tenant, request.held)])
        return _unpack(stored.get(_FIELD)) or Link(VERSION, digest(request.tenant, request.held).hex()[:20])

    def save(
        self, request: ParsedRequest, reply: Reply, conversation: str, upstream: str, spent: int
    ) -> None:
        kept = reply.id and (request.prompt is None or request.dialect.may_be_stored(request.prompt))
        names = [name for name in (request.held, rawjson.dumps(reply.id) if kept else b"") if name]
        if not (names and conversation):
            return
        packed = self._overlay.pack(Link(VERSION, conversation, upstream, spent))
        changes: list[Change] = []
        for key in (keys.held(request.tenant, name) for name in names):
            owner = Put(key, keys.OWNER, conversation.encode(), self._ttl)
            changes += [self._overlay.put(key, _FIELD, packed, self._ttl), owner]
        self._overlay.write_later(changes, urgent=True)
