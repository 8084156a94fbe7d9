"""Which upstreams a request may go to, at what address, and with whose credential.

Addresses come from settings alone: nothing in a request can name one.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import NamedTuple

from pydantic import SecretStr
from yarl import URL

from providers.profiles.catalog import kind_of
from proxy.access import Caller
from proxy.errors import Rejected
from proxy.settings.upstreams import VENDOR_DIALECTS, UpstreamEntry, UpstreamSettings
from proxy.upstream.breaker import Circuits
from proxy.upstream.limits import ConcurrencyLimit

_VERSIONED = re.compile(r"/(v\d\w*|deployments)(/|$)")
# Where a vendor's own host serves the compatible API.
_VENDOR_PATHS = {
    "azure": "/openai/v1",
    "gemini": "/v1beta/openai",
    "groq": "/openai/v1",
    "openrouter": "/api/v1",
}


class Upstream:
    """A configured server, with its circuits and its limits."""

    def __init__(self, entry: UpstreamEntry, settings: UpstreamSettings, clock: Callable[[], float]) -> None:
        self.entry, self.name = entry, entry.name
        self.kind = entry.kind or kind_of(entry.url)
        self.rpm, self.tpm = entry.rpm or settings.upstream_rpm, entry.tpm or settings.upstream_tpm
        self.circuits = Circuits(settings.breaker_failures, settings.breaker_seconds, clock)
        max_active = entry.max_active or settings.upstream_max_active
        self.concurrency = ConcurrencyLimit(entry.name, max_active, settings.queue_seconds)
        url = URL(entry.url)
        self.origin, self._query = url.origin(), url.raw_query_string
        self._base = url.raw_path.rstrip("/") or _VENDOR_PATHS.get(kind_of(entry.url), "")
        if not _VERSIONED.search(self._base):
            self._base += "/v1"

    def url(self, path: str, query: str = "") -> URL:
        """The address of `/v1/…`. Any other path is taken from the server's root."""
        if path.startswith("/v1/"):
            path = self._base + path[3:]
        else:
            root = self._base.removesuffix("/v1").removesuffix("/openai")
            path = path if path.startswith(f"{root}/") else root + path
        query = f"{self._query}&{query}" if self._query and query else self._query or query
        authority = self.origin.raw_authority
        return URL.build(
            scheme=self.origin.scheme, authority=authority, path=path, query_string=query, encoded=True
        )

    def key_headers(self, secret: SecretStr, dialect: str) -> dict[str, str]:
        key = secret.get_secret_value()
        if self.kind == "azure" and dialect != "messages":
            return {"api-key": key}
        if dialect != "messages":
            return {"authorization": f"Bearer {key}"}
        # Servers that imitate Messages differ in which of the two they read.
        return {"x-api-key": key} | ({} if self.kind == "anthropic" else {"authorization": f"Bearer {key}"})


@dataclass(slots=True)
class Destination:
    """An upstream, the model to ask it for, and the credential to send it."""

    upstream: Upstream
    model: str
    credentials: Mapping[str, str]
    own_account: bool = False  # the credential is the caller's, so its other account headers apply


class Holder(NamedTuple):
    """The upstream that keeps a stored object."""

    upstream: str
    own_account: bool  # it was stored with the caller's credential


class Routes:
    """The table of upstreams, and the choice among them for a request."""

    def __init__(self, settings: UpstreamSettings, clock: Callable[[], float]) -> None:
        self.upstreams = {entry.name: Upstream(entry, settings, clock) for entry in _list_entries(settings)}
        self._patterned = [upstream for upstream in self.upstreams.values() if upstream.entry.models]
        self.has_choice = any(each.entry.models or each.entry.fallbacks for each in self.upstreams.values())
        self._default = self.upstreams["default"] if settings.upstream else None

    def primary(self, dialect: str, model: str) -> Upstream:
        for upstream in self._patterned:
            entry = upstream.entry
            if dialect in entry.dialects and any(fnmatchcase(model, glob) for glob in entry.models):
                return upstream
        return self._default or self.upstreams["anthropic" if dialect == "messages" else "openai"]

    def destinations(self, dialect: str, model: str, caller: Caller) -> list[Destination]:
        """The model's upstream, then those of its fallbacks that this caller can use."""
        primary = self.primary(dialect, model)
        first = _require(primary, model, dialect, caller, is_callers_upstream=True)
        destinations = [first]
        for fallback in primary.entry.fallbacks:
            upstream = self.upstreams[fallback.upstream]
            is_callers_upstream = first.own_account and upstream.origin == primary.origin
            found = _resolve(upstream, fallback.model or model, dialect, caller, is_callers_upstream)
            if found and dialect in upstream.entry.dialects:
                destinations.append(found)
        return destinations

    def at_holder(self, holder: Holder, dialect: str, model: str, caller: Caller) -> Destination:
        """The caller's credential goes along only if it did when the object was stored."""
        return _require(self.upstreams[holder.upstream], model, dialect, caller, holder.own_account)


def _require(
    upstream: Upstream, model: str, dialect: str, caller: Caller, is_callers_upstream: bool
) -> Destination:
    if destination := _resolve(upstream, model, dialect, caller, is_callers_upstream):
        return destination
    message = f"The key of upstream {upstream.name} is lent only to callers with a proxy key."
    raise Rejected(401, message, "no_proxy_key")


def _resolve(
    upstream: Upstream, model: str, dialect: str, caller: Caller, is_callers_upstream: bool
) -> Destination | None:
    """None if its key is not lent to this caller. A caller's credential goes to its own upstream only."""
    entry = upstream.entry
    if entry.key and caller.may_borrow:
        return Destination(upstream, model, upstream.key_headers(entry.key, dialect))
    if is_callers_upstream and entry.caller_key and (caller.credentials or not entry.key):
        return Destination(upstream, model, caller.credentials, own_account=True)
    return None if entry.key else Destination(upstream, model, {})


def _list_entries(settings: UpstreamSettings) -> list[UpstreamEntry]:
    """The operator's upstreams, then the built-in ones that are in use and that none of those replaces."""
    entries, built_in = list(settings.upstreams), []
    wanted = {fallback.upstream for entry in entries for fallback in entry.fallbacks}
    for name, dialects in VENDOR_DIALECTS.items():
        if name in wanted or not settings.upstream:
            url, key = getattr(settings, f"{name}_url"), getattr(settings, f"{name}_key")
            built_in.append(UpstreamEntry(name=name, url=url, kind=name, key=key, dialects=dialects))
    if url := settings.upstream:
        kind, key = settings.upstream_kind, settings.upstream_key
        built_in.append(UpstreamEntry(name="default", url=url, kind=kind, key=key))
    taken = {entry.name for entry in entries}
    return entries + [entry for entry in built_in if entry.name not in taken]
