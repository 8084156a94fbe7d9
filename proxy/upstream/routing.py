"""Which upstreams a request may go to, and whose credential each of them gets."""

from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from typing import NamedTuple

from providers.endpoints.credentials import find_clouds, is_signed, may_be_for
from providers.endpoints.endpoint import (
    ANTHROPIC_V1,
    AWS,
    AZURE,
    CLOUD_DIALECTS,
    CLOUDS,
    OPENAI_V1,
    PLAIN,
    Endpoint,
    Route,
)
from proxy.access import Caller
from proxy.errors import Rejected
from proxy.settings.upstreams import VENDOR_DIALECTS, UpstreamEntry, UpstreamSettings
from proxy.upstream.destination import Destination, Upstream


class Wanted(NamedTuple):
    """What routing goes by."""

    route: Route
    dialect: str
    model: str
    caller: Caller


class Holder(NamedTuple):
    """The upstream that keeps a stored object."""

    upstream: str
    own_account: bool  # it was stored with the caller's credential


class Routes:
    """The table of upstreams, and the choice among them for a request."""

    def __init__(self, settings: UpstreamSettings, clock: Callable[[], float]) -> None:
        self.upstreams = {entry.name: Upstream(entry, settings, clock) for entry in _list_entries(settings)}
        every = list(self.upstreams.values())
        self._patterned = [upstream for upstream in every if upstream.entry.models]
        self.has_choice = any(each.entry.models or each.entry.fallbacks for each in every)
        self._default = self.upstreams["default"] if settings.upstream else None
        spare = {fallback.upstream for each in every for fallback in each.entry.fallbacks}
        # For each cloud, the upstream of its name goes first, and those that others fall back on last.
        ranked = sorted(every, key=lambda each: (each.name != each.cloud, each.name in spare))
        self._of_cloud = {cloud: [each for each in ranked if each.cloud == cloud] for cloud in CLOUDS}

    def primary(self, dialect: str, model: str) -> Upstream:
        """For a request that shows no cloud."""
        own = (each for cloud in CLOUD_DIALECTS.get(dialect, ()) for each in self._of_cloud[cloud])
        return next(self._match(dialect, model), None) or next(own, None) or self._usual(dialect)

    def usual_kind(self, dialect: str, model: str) -> str:
        """That of `primary`, unless only a cloud serves the dialect and none is configured."""
        upstream = self.primary(dialect, model)
        is_unserved = dialect in CLOUD_DIALECTS and upstream.name in VENDOR_DIALECTS and not upstream.cloud
        return CLOUD_DIALECTS[dialect][0] if is_unserved else upstream.kind

    def destinations(self, wanted: Wanted) -> list[Destination]:
        """The request's upstream, then those of its fallbacks that this caller can use."""
        primary = self._choose(wanted)
        first = _require(primary, wanted, is_callers_upstream=True)
        destinations = [first]
        for fallback in primary.entry.fallbacks:
            upstream = self.upstreams[fallback.upstream]
            endpoint = _find_endpoint(upstream, wanted, is_first=False)
            if endpoint and wanted.dialect in upstream.entry.dialects:
                endpoint = endpoint.moved(upstream.path, fallback.model)
                asked = wanted._replace(model=fallback.model or wanted.model)
                is_callers_upstream = first.own_account and upstream.origin == primary.origin
                if found := _resolve(upstream, endpoint, asked, is_callers_upstream):
                    destinations.append(found)
        return destinations

    def at_holder(self, holder: Holder, wanted: Wanted) -> Destination:
        """The caller's credential goes along only if it did when the object was stored."""
        upstream = self.upstreams[holder.upstream]
        clouds = find_clouds(wanted.route, wanted.model, wanted.caller.credentials)
        if clouds and holder.own_account and not self._may_serve(upstream, wanted, clouds):
            return self.destinations(wanted)[0]
        return _require(upstream, wanted, holder.own_account)

    def _match(self, dialect: str, model: str) -> Iterator[Upstream]:
        for upstream in self._patterned:
            entry = upstream.entry
            if dialect in entry.dialects and any(fnmatchcase(model, glob) for glob in entry.models):
                yield upstream

    def _usual(self, dialect: str) -> Upstream:
        return self._default or self.upstreams["anthropic" if dialect == "messages" else "openai"]

    def _choose(self, wanted: Wanted) -> Upstream:
        route, dialect, model, caller = wanted
        if not (clouds := find_clouds(route, model, caller.credentials)):
            return self.primary(dialect, model)
        of_clouds = [each for cloud in clouds for each in self._of_cloud[cloud]]
        own = [each for each in of_clouds if dialect in each.entry.dialects]
        if route.endpoint.exclusive and not route.dialect:
            own += of_clouds
        for upstream in (*self._match(dialect, model), *own, self._usual(dialect)):
            if self._may_serve(upstream, wanted, clouds):
                return upstream
        settings = " or ".join(f"`{cloud}_url`" for cloud in clouds)
        message = f"This request is for a cloud that prefixd has no upstream for. Set {settings}."
        raise Rejected(400, message, "no_upstream")

    def _may_serve(self, upstream: Upstream, wanted: Wanted, clouds: tuple[str, ...]) -> bool:
        """For a request whose path or credential shows one of `clouds`."""
        endpoint, caller = wanted.route.endpoint, wanted.caller
        if upstream is self._default and upstream.kind == upstream.owner == "generic":
            return True  # a gateway, for every route
        if endpoint.exclusive or is_signed(caller.credentials):
            return upstream.cloud in clouds
        if upstream.owner == "generic":
            return True  # it may be the cloud at another address, or stand before it
        if upstream.name in VENDOR_DIALECTS and not upstream.cloud and endpoint not in (PLAIN, OPENAI_V1):
            return False
        lends = upstream.entry.key and caller.may_borrow
        return bool(lends) or not caller.credentials or may_be_for(upstream.owner, caller.credentials)


def _find_endpoint(upstream: Upstream, wanted: Wanted, *, is_first: bool) -> Endpoint | None:
    """The caller's own wherever the upstream can be taken to serve it, and otherwise the upstream's."""
    asked = wanted.route.endpoint
    if asked is PLAIN:
        keeps = False
    elif asked is OPENAI_V1:  # other servers' clients use this prefix too, and an address may have its own
        keeps = upstream.cloud in asked.clouds and not upstream.is_versioned
    elif upstream.cloud:
        keeps = upstream.cloud in asked.clouds
    elif is_first:
        keeps = upstream.owner == "generic" or asked is ANTHROPIC_V1
    else:
        keeps = upstream.kind == "generic" and asked.clouds == (AZURE,)
    return asked if keeps else None if asked.exclusive else upstream.home(wanted.dialect)


def _require(upstream: Upstream, wanted: Wanted, is_callers_upstream: bool) -> Destination:
    endpoint = _find_endpoint(upstream, wanted, is_first=True) or upstream.require_home(wanted.dialect)
    if destination := _resolve(upstream, endpoint.moved(upstream.path, None), wanted, is_callers_upstream):
        return destination
    message = f"The key of upstream {upstream.name} is lent only to callers with a proxy key."
    if upstream.cloud in AWS and is_signed(wanted.caller.credentials):
        message += " A SigV4 signature cannot pass through a proxy, but a Bedrock API key can."
    raise Rejected(401, message, "no_proxy_key")


def _resolve(
    upstream: Upstream, endpoint: Endpoint, wanted: Wanted, is_callers_upstream: bool
) -> Destination | None:
    """None if its key is not lent to this caller. A caller's credential goes to its own upstream only."""
    entry, (_, dialect, model, caller) = upstream.entry, wanted
    if entry.key and caller.may_borrow:
        return Destination(upstream, endpoint, model, upstream.key_headers(entry.key, dialect, endpoint))
    has_own = entry.key or upstream.account
    passes = is_callers_upstream and entry.caller_key and _may_pass(upstream, caller)
    if passes and (caller.credentials or not has_own):
        return Destination(upstream, endpoint, model, caller.credentials, own_account=True)
    if not has_own:
        return Destination(upstream, endpoint, model, {})
    return Destination(upstream, endpoint, model, {}, account=upstream.account) if caller.may_borrow else None


def _may_pass(upstream: Upstream, caller: Caller) -> bool:
    """A cloud gets no void signature, and its own host no credential that is plainly another's."""
    if not (upstream.cloud and caller.credentials):
        return True
    is_foreign = upstream.owner == upstream.cloud and not may_be_for(upstream.cloud, caller.credentials)
    return not (is_foreign or is_signed(caller.credentials))


def _list_entries(settings: UpstreamSettings) -> list[UpstreamEntry]:
    """The operator's upstreams, then the built-in ones that are in use and that none of those replaces."""
    entries, built_in = list(settings.upstreams), []
    wanted = {fallback.upstream for entry in entries for fallback in entry.fallbacks}
    for name, dialects in VENDOR_DIALECTS.items():
        if name in wanted or not settings.upstream:
            url, key = getattr(settings, f"{name}_url"), getattr(settings, f"{name}_key")
            built_in.append(UpstreamEntry(name=name, url=url, kind=name, key=key, dialects=dialects))
    for name in CLOUDS:
        if url := getattr(settings, f"{name}_url"):
            built_in.append(
                UpstreamEntry(name=name, url=url, kind=name, key=getattr(settings, f"{name}_key"))
            )
    if url := settings.upstream:
        kind, key = settings.upstream_kind, settings.upstream_key
        built_in.append(UpstreamEntry(name="default", url=url, kind=kind, key=key))
    taken = {entry.name for entry in entries}
    return entries + [entry for entry in built_in if entry.name not in taken]
