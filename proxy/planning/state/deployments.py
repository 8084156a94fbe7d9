"""The models that have answered under a deployment's name.

Only the upstream's replies say so, and no caller can, so all tenants share what is learnt.
"""

from collections.abc import Callable
from functools import partial

from msgspec import Struct

from planners.deployments import choose_profile
from providers.profiles.catalog import Catalog
from providers.profiles.profile import Profile
from providers.util.lru import Lru
from proxy.planning.interface import Target
from proxy.planning.parsing import ParsedRequest
from proxy.planning.state import keys
from proxy.planning.state.overlay import StoreOverlay, unpacker

_FRESH_SECONDS = 60  # between a worker's reads of one deployment, and between its writes
_UNKNOWN_SECONDS = 1
_MOST_MODELS, _LONGEST_MODEL = 4, 256
_MOST_BYTES = 1 << 18


class _Seen(Struct, frozen=True):
    version: int
    time: float


_unpack = unpacker(_Seen, 1)


class Deployments:
    """Idle unless a profile has `learns_model`."""

    def __init__(
        self, overlay: StoreOverlay, catalog: Catalog, ttl: float, clock: Callable[[], float]
    ) -> None:
        self._overlay, self._catalog, self._ttl, self._clock = overlay, catalog, ttl, clock
        self._seen: Lru[str, tuple[dict[str, float], float]] = Lru(_MOST_BYTES)

    async def load_profile(self, request: ParsedRequest, target: Target) -> Profile:
        profile = self._catalog.profile(target.kind, target.model, request.dialect.name)
        if not profile.learns_model:
            return profile
        key, now = _key(request, target), self._clock()
        seen, read_at = self._seen.get(key) or ({}, 0.0)
        if now - read_at > (_FRESH_SECONDS if seen else _UNKNOWN_SECONDS):
            (fields,) = await self._overlay.read([key])
            seen = {model: stored.time for model, raw in fields.items() if (stored := _unpack(raw))}
            self._seen.put(key, (seen, now))
        return choose_profile(
            seen, partial(self._catalog.profile, target.kind, target.model, request.dialect.name)
        )

    def save(self, request: ParsedRequest, target: Target, model: str) -> None:
        """`model` is the one that a reply named."""
        kind, dialect, now = target.kind, request.dialect.name, self._clock()
        if not (self._catalog.profile(kind, target.model, dialect).learns_model and model.isascii()):
            return
        if self._catalog.profile(kind, model, dialect).unknown or len(model) > _LONGEST_MODEL:
            return
        key = _key(request, target)
        seen, read_at = self._seen.get(key) or ({}, 0.0)
        if now - seen.get(model, 0) > _FRESH_SECONDS:
            self._seen.put(key, (seen | {model: now}, read_at))
            put = self._overlay.put(key, model, self._overlay.pack(_Seen(1, now)), self._ttl, _MOST_MODELS)
            self._overlay.write_later([put], urgent=model not in seen)


def _key(request: ParsedRequest, target: Target) -> str:
    """Where the path names the deployment, the body's `model` may be anything."""
    name = request.deployment if request.deployment and target.model == request.model else target.model
    return keys.deployment(target.name, name)
