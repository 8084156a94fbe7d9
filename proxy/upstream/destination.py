"""A configured server, and how one caller's request reaches it: at what address, and with whose credential.

Addresses come from settings alone: nothing in a request can name one.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from pydantic import SecretStr
from yarl import URL

from providers.endpoints.credentials import key_headers
from providers.endpoints.endpoint import CLOUD_DIALECTS, CLOUDS, PLAIN, Endpoint, Operation, Route
from providers.endpoints.paths import home_endpoint, native_endpoint, root_of
from providers.profiles.catalog import kind_of
from proxy.errors import Rejected
from proxy.settings.upstreams import UpstreamEntry, UpstreamSettings
from proxy.upstream.breaker import Circuits
from proxy.upstream.cloud_account import CloudAccount, find_account
from proxy.upstream.limits import ConcurrencyLimit

_VERSIONED = re.compile(r"/(v\d\w*|deployments)(/|$)")
# Where a vendor's own host serves the compatible API.
_VENDOR_PATHS = {"groq": "/openai/v1", "openrouter": "/api/v1"}


class Upstream:
    """A configured server, with its circuits and its limits."""

    def __init__(self, entry: UpstreamEntry, settings: UpstreamSettings, clock: Callable[[], float]) -> None:
        self.entry, self.name = entry, entry.name
        self.owner = kind_of(entry.url)  # of its host; `generic` for a gateway or a server of one's own
        self.kind = entry.kind or self.owner
        self.cloud = next((kind for kind in (self.owner, self.kind) if kind in CLOUDS), "")
        self.rpm, self.tpm = entry.rpm or settings.upstream_rpm, entry.tpm or settings.upstream_tpm
        self.circuits = Circuits(settings.breaker_failures, settings.breaker_seconds, clock)
        max_active = entry.max_active or settings.upstream_max_active
        self.concurrency = ConcurrencyLimit(entry.name, max_active, settings.queue_seconds)
        url = URL(entry.url)
        self.origin, self._query = url.origin(), url.raw_query_string
        self.account = find_account(entry.name, self.cloud, url.host or "")
        self.path = url.raw_path.rstrip("/")
        self.is_versioned = bool(_VERSIONED.search(self.path))
        self._cloud_root = root_of(self.path)
        self._base = self.path or _VENDOR_PATHS.get(self.owner, "")
        if not _VERSIONED.search(self._base):
            self._base += "/v1"

    def home(self, dialect: str) -> Endpoint | None:
        """Where it serves a request that came in no cloud's spelling."""
        if clouds := CLOUD_DIALECTS.get(dialect):
            cloud = clouds[0] if self.kind == self.owner == "generic" else self.cloud  # a gateway
            return native_endpoint(cloud, self.path) if cloud in clouds else None
        if not self.cloud:
            return PLAIN
        return home_endpoint(self.cloud, self.path, dialect, is_own_host=self.owner == self.cloud)

    def require_home(self, dialect: str) -> Endpoint:
        if endpoint := self.home(dialect):
            return endpoint
        message = f"For this route, upstream {self.name} needs `/v1/projects/P/locations/L` in its address."
        if (clouds := CLOUD_DIALECTS.get(dialect)) and self.cloud not in clouds:
            message = f"Upstream {self.name} does not serve the `{dialect}` dialect. Set `{clouds[0]}_url`."
        raise Rejected(400, message, "no_upstream")

    def url(self, path: str, query: str = "", endpoint: Endpoint = PLAIN) -> URL:
        """The vendors' `/v1/…` goes under its base. Any other path is taken from the server's root."""
        if endpoint is PLAIN and path.startswith("/v1/"):
            path = self._base + path[3:]
        else:
            root = self._cloud_root
            if endpoint is PLAIN and not self.cloud:
                root = self._base.removesuffix("/v1").removesuffix("/openai")
            path = path if path.startswith(f"{root}/") else root + path
        authority, query = self.origin.raw_authority, _join(self._query, query) if self._query else query
        return URL.build(
            scheme=self.origin.scheme, authority=authority, path=path, query_string=query, encoded=True
        )

    def key_headers(self, secret: SecretStr, dialect: str, endpoint: Endpoint) -> dict[str, str]:
        return key_headers(self.cloud or self.kind, endpoint, dialect, secret.get_secret_value())


@dataclass(slots=True)
class Destination:
    """An upstream, its endpoint, the model to ask it for, and the credential to send it."""

    upstream: Upstream
    endpoint: Endpoint
    model: str
    credentials: Mapping[str, str]
    own_account: bool = False  # the credential is the caller's, so its other account headers apply
    account: CloudAccount | None = None  # in place of `credentials`, it authorises each attempt

    def url(self, api_path: str, query: str, *, stream: bool = False) -> URL | None:
        """None if the endpoint has no such route."""
        path = self.endpoint.path(Operation(api_path, self.model, stream))
        return None if path is None else self.upstream.url(path, query, self.endpoint)

    def url_of(self, route: Route, query: str, *, stream: bool = False) -> URL:
        """A caller's path stays as it came, unless it must name another model or endpoint."""
        same_model = route.choose_model(self.model) == self.model
        if not (self.endpoint == route.endpoint and same_model):
            if url := self.url(route.api_path, query, stream=stream):
                return url
            if route.api_path.startswith("/v1/") and not route.endpoint.exclusive:
                raise Rejected(404, f"Upstream {self.upstream.name} has no such route.", "no_route")
        return self.upstream.url(route.path, query, route.endpoint)


def own_destination(upstream: Upstream, dialect: str, model: str, key: SecretStr | None) -> Destination:
    """For a call that no caller stands behind. Without a key, it uses the upstream's cloud account."""
    endpoint = upstream.require_home(dialect)
    if key:
        return Destination(upstream, endpoint, model, upstream.key_headers(key, dialect, endpoint))
    return Destination(upstream, endpoint, model, {}, account=upstream.account)


def _join(configured: str, asked: str) -> str:
    """Azure refuses a second `api-version`, and the caller's is the one that its body follows."""
    pairs = configured.split("&")
    if "api-version=" in asked:
        pairs = [pair for pair in pairs if not pair.startswith("api-version=")]
    return "&".join(filter(None, [*pairs, asked]))
