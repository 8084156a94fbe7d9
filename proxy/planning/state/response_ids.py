"""Conversations whose history the provider holds. Only their ids tie their requests together."""

import secrets

from msgspec import Struct
from msgspec.structs import replace

from planners.conversation.turn import Turn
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
    turn: Turn | None = None  # as `planners/conversation/chain.py` outlines it


_unpack = unpacker(Link, VERSION)


class ResponseIds:
    """Maps the ids of stored responses, conversations and threads to our conversations."""

    def __init__(self, overlay: StoreOverlay, ttl: float) -> None:
        self._overlay, self._ttl = overlay, ttl

    async def load(self, request: ParsedRequest) -> Link:
        if not request.held:
            return Link(VERSION, "")
        if not request.held_id:
            return Link(VERSION, secrets.token_hex(10))
        (stored,) = await self._overlay.read([keys.held(request.tenant, request.held)])
        return _unpack(stored.get(_FIELD)) or Link(VERSION, digest(request.tenant, request.held).hex()[:20])

    def save(
        self, tenant: str, names: list[str], conversation: str, upstream: str, spent: int, turn: Turn | None
    ) -> None:
        self._put(tenant, names, Link(VERSION, conversation, upstream, spent, turn))

    async def add_spent(self, tenant: str, response_id: str, tokens: int) -> None:
        (stored,) = await self._overlay.read([keys.held(tenant, rawjson.dumps(response_id))])
        if link := _unpack(stored.get(_FIELD)):
            self._put(tenant, [response_id], replace(link, spent=link.spent + tokens))

    def _put(self, tenant: str, names: list[str], link: Link) -> None:
        packed = self._overlay.pack(link)
        changes: list[Change] = []
        for key in (keys.held(tenant, rawjson.dumps(name)) for name in names):
            owner = Put(key, keys.OWNER, link.conversation.encode(), self._ttl)
            changes += [self._overlay.put(key, _FIELD, packed, self._ttl), owner]
        self._overlay.write_later(changes, urgent=True)
