"""The index of shared text in the store: sketches, in a fixed number of buckets for each tenant."""

from typing import NamedTuple
from zlib import crc32

from planners.plan import Plan
from planners.sharing.index import NEIGHBOURS, SKETCH_VERSION, Sharing, Sketch, buckets, compare
from planners.sharing.recording import new_sketches
from planners.sharing.text import MIN_PROMPT_TOKENS, Text
from providers.util.hashing import digest
from proxy.planning.parsing import Content, ParsedRequest
from proxy.planning.state import keys
from proxy.planning.state.overlay import StoredFields, StoreOverlay, unpacker

_TTL = 86400

_unpack = unpacker(Sketch, SKETCH_VERSION)


class IndexQuery(NamedTuple):
    """One text of a request, and the keys under which texts like it are filed."""

    text: Text
    scope: int
    keys: list[str]

    def answer(self, maps: dict[str, StoredFields]) -> Sharing:
        packed = {value for key in self.keys for value in maps[key].values()}
        return compare(self.text, self.scope, filter(None, map(_unpack, packed)))


def query_instructions(request: ParsedRequest, content: Content) -> IndexQuery | None:
    if content.prompt.tokens < MIN_PROMPT_TOKENS or not content.system.lines:
        return None
    return _query(request, content.instructions, content.toolset)


def query_input(request: ParsedRequest, content: Content) -> IndexQuery | None:
    if content.input is None:
        return None
    history = content.prompt.messages.digest(content.input.lines[0].segment)
    return _query(request, content.input, content.toolset, content.system.template, history)


def save_sketches(overlay: StoreOverlay, plan: Plan) -> None:
    for sharing, sketch in new_sketches(plan.context, plan.draft.edits):
        packed, field = overlay.pack(sketch), f"{sketch.scope:x}.{sketch.text:x}"
        names = _keys(plan.context.tenant, sharing.text, sharing.scope)
        overlay.write_later([overlay.put(key, field, packed, _TTL, NEIGHBOURS) for key in names])


def _query(request: ParsedRequest, text: Text, *preceding: bytes) -> IndexQuery:
    scope = crc32(digest(request.dialect.name, request.model, *preceding))
    return IndexQuery(text, scope, _keys(request.tenant, text, scope))


def _keys(tenant: str, text: Text, scope: int) -> list[str]:
    return [keys.shared_text(tenant, str(bucket)) for bucket in buckets(text, scope)]
