"""Which upstreams and models are checked, and with which keys."""

import glob
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from pydantic import SecretStr

from providers.endpoints.endpoint import CLOUD_DIALECTS
from proxy.settings import Settings
from proxy.settings.load import SettingsError
from proxy.settings.upstreams import VENDOR_DIALECTS
from proxy.upstream.destination import Upstream
from proxy.upstream.internal_client import background_upstream, usual_dialect
from proxy.upstream.routing import Routes
from proxy.upstream.standalone import find_key

MOST_LISTED = 3  # of a longer model list, the user must choose
_OPAQUE = re.compile(r"[A-Za-z0-9+/=_.*]{24,}")
_NAME = re.compile(r"[a-z\d]{0,15}(?:[_./][a-z\d]{0,15})+")  # of a field or a model
_TELLING_CHARS = 6  # of a key


@dataclass
class Target:
    """An upstream, the key that it is sent, and the models to ask it for."""

    upstream: Upstream
    key: SecretStr | None
    models: list[str] = field(default_factory=list)
    dialects: Sequence[str] = ()  # if only these are of interest
    takes_listed: bool = False  # its model list may add to `models`

    @property
    def is_in_use(self) -> bool:
        """The vendors' upstreams exist whether or not anyone calls them."""
        upstream = self.upstream
        return bool(self.key) or not (upstream.name in VENDOR_DIALECTS and upstream.owner == upstream.name)

    def dialects_for(self, model: str) -> list[str]:
        """The likeliest first. A cloud's own dialect is tried only on that cloud."""
        cloud, listed = self.upstream.cloud, self.upstream.entry.dialects
        served = [name for name in listed if cloud in CLOUD_DIALECTS.get(name, (cloud,))]
        return sorted(served or listed, key=lambda name: name != usual_dialect(model))

    def choose_models(self, listed: Sequence[str]) -> list[str]:
        """Those that are named, and those that a pattern or the whole list narrows down to a few."""
        patterns = self.upstream.entry.models or ["*"] * (not self.models)
        matches = ([name for name in listed if fnmatchcase(name, pattern)] for pattern in patterns)
        few = (name for names in matches if self.takes_listed and len(names) <= MOST_LISTED for name in names)
        return list(dict.fromkeys([*self.models, *few]))

    def redact(self, text: str) -> str:
        """A provider's own words, without the key or a piece of it, and without what looks like a token."""
        key = self.key.get_secret_value() if self.key else ""
        pieces = {key[at : at + _TELLING_CHARS] for at in range(max(1, len(key) - _TELLING_CHARS + 1))} - {""}

        def is_secret(word: str) -> bool:
            tokens = (token for token in _OPAQUE.findall(word) if not _NAME.fullmatch(token))
            return any(piece in word for piece in pieces) or any(tokens)

        return " ".join("[hidden]" if is_secret(word) else word for word in text.split())


def find_targets(
    settings: Settings, routes: Routes, named: Sequence[str], keys: Mapping[str, SecretStr]
) -> list[Target]:
    """`named` holds the user's `MODEL` or `UPSTREAM=MODEL`. Without any, the settings' models are taken."""
    targets = {
        name: Target(each, keys.get(name) or find_key(each), takes_listed=not named)
        for name, each in routes.upstreams.items()
    }
    if keys.keys() - targets.keys():  # the name is not repeated, since it may be a key
        raise SettingsError(f"--key-env names no upstream; these are configured: {', '.join(targets)}")
    pairs = [_route(name, routes, targets) for name in named] or list(_configured_models(targets))
    for name, model in dict.fromkeys(
        pair for first in pairs for pair in (first, *_fallbacks(routes, *first))
    ):
        targets[name].models.append(model)
    if named:
        return [target for target in targets.values() if target.models]
    return [*targets.values(), *_background(settings, routes)]


def _route(named: str, routes: Routes, targets: Mapping[str, Target]) -> tuple[str, str]:
    name, _, model = (part.strip() for part in named.rpartition("="))
    if not model or (name and name not in targets):
        raise SettingsError(f"expected MODEL or UPSTREAM=MODEL, with one of: {', '.join(targets)}")
    if name:
        return name, model
    for name, target in targets.items():
        if any(fnmatchcase(model, pattern) for pattern in target.upstream.entry.models):
            return name, model
    usual = routes.primary(usual_dialect(model), model).name
    # A request reaches a cloud by its path or its credential, which a model's name does not tell.
    clouds = [name for name, target in targets.items() if target.upstream.cloud]
    return clouds[0] if len(clouds) == 1 and not targets[usual].is_in_use else usual, model


def _configured_models(targets: Mapping[str, Target]) -> Iterator[tuple[str, str]]:
    for name, target in targets.items():
        entry = target.upstream.entry
        yield from ((name, model) for model in entry.models if glob.escape(model) == model)
        yield from ((fallback.upstream, fallback.model) for fallback in entry.fallbacks if fallback.model)


def _fallbacks(routes: Routes, name: str, model: str) -> list[tuple[str, str]]:
    return [(each.upstream, each.model or model) for each in routes.upstreams[name].entry.fallbacks]


def _background(settings: Settings, routes: Routes) -> list[Target]:
    if not (model := settings.background_model):
        return []
    dialect = settings.background_dialect or usual_dialect(model)
    upstream = background_upstream(settings, routes, dialect, model, time.time)
    return [Target(upstream, settings.background_key, [model], [dialect])]
