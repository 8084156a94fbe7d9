"""With `hold_window`: keep a sliding client's history, and restore the messages that it drops."""

from dataclasses import replace

from msgspec import Struct, structs

from planners.conversation.window import MOST_BYTES, hold_window, may_hold
from planners.plan import Plan
from providers.dialect import raws
from proxy.planning.call import Call
from proxy.planning.state import keys
from proxy.planning.state.loader import Loader
from proxy.planning.state.overlay import StoreOverlay, unpacker
from proxy.store.base import Put

_VERSION = 1
_FIELD = "history"
_TTL = 86400


class _History(Struct, frozen=True):
    version: int
    messages: list[bytes]


_unpack = unpacker(_History, _VERSION)


class HeldWindows:
    """To the later stages, a client whose window is held looks like one that only appends."""

    def __init__(self, overlay: StoreOverlay, loader: Loader) -> None:
        self._overlay, self._loader = overlay, loader

    async def restore(self, call: Call) -> Call:
        request, parsed, stored = call.request, call.request.parsed, call.request.stored
        if not (stored and stored.match.previous):
            return call
        context = await self._loader.load_context(parsed, stored, call.target, call.time)
        if not may_hold(context):
            return call
        (fields,) = await self._overlay.read([keys.window(parsed.tenant, stored.conversation)])
        if (history := _unpack(fields.get(_FIELD))) is None:
            return call
        segments = await call.compute(
            lambda: [context.segmenter.message(parsed.dialect, raw) for raw in history.messages]
        )
        if (prompt := await call.compute(hold_window, context, segments)) is None:
            return call
        content, body = (
            structs.replace(stored.content, prompt=prompt, input=None),
            parsed.dialect.write(prompt),
        )
        parsed = structs.replace(parsed, body=body, prompt=prompt, content=content, unheld=context.prompt)
        stored = await self._loader.load_state(parsed, content)
        return replace(call, request=replace(request, parsed=parsed, stored=stored))

    def save(self, plan: Plan) -> None:
        context = plan.context
        if plan.turn.slides and context.prompt.messages.size <= MOST_BYTES:
            key = keys.window(context.tenant, context.conversation)
            packed = self._overlay.pack(_History(_VERSION, raws(context.prompt.messages)))
            owner = Put(key, keys.OWNER, context.conversation.encode(), _TTL)
            self._overlay.write_later([self._overlay.put(key, _FIELD, packed, _TTL), owner], urgent=True)
