"""Who may call, who may read, and which tenant a request belongs to."""

import asyncio
import hashlib
import re
import secrets
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from ipaddress import ip_address
from typing import Annotated

from fastapi import Depends, HTTPException, Request

from providers.endpoints.credentials import CREDENTIAL_HEADERS, strip_bearer, without_signature
from proxy.errors import Rejected
from proxy.settings import Settings
from proxy.settings.server import NAME_PATTERN, AccessSettings, is_loopback
from proxy.store.base import Claim, Store, StoreError
from proxy.tasks import Tasks

_TENANT = re.compile(NAME_PATTERN)
_KEY, _FIELD, _SIZE = "tenant-key", "v1", 32
_RETRY_SECONDS, _RENEW_SECONDS = 1, 15


@dataclass(frozen=True, slots=True)
class Viewer:
    """A user of the admin API."""

    tenant: str | None = None  # None: every tenant
    is_admin: bool = False

    def resolve(self, requested: str | None) -> str | None:
        """The tenant to answer about, or None for all. Another tenant's data is refused."""
        if requested and not _TENANT.fullmatch(requested):
            raise HTTPException(400, "A tenant id is 1 to 64 letters, digits, `_`, `.` and `-`.")
        if self.tenant is not None and requested and requested != self.tenant:
            raise HTTPException(403, "This key reads only its own tenant's data.")
        return self.tenant or requested or None


@dataclass(slots=True)
class Caller:
    """A user of the provider routes."""

    tenant: str
    may_borrow: bool  # may use the provider keys that the operator configured
    credentials: dict[str, str]  # its own provider credential by header, never a secret of ours


class Access:
    """Identifies callers and users of the admin API, and refuses requests from other sites."""

    def __init__(self, settings: Settings) -> None:
        self.hash_key = b""  # `TenantKey` sets it before the first request
        self._settings = settings
        self._loopback = is_loopback(settings.host)
        self._hosts = {_host_name(host.rpartition("://")[2].rstrip("/")) for host in settings.allowed_hosts}
        self._origins = {_without_default_port(origin.rstrip("/")) for origin in settings.allowed_origins}
        self._tenant_header = (settings.tenant_header or "").lower()
        # Looked up by digest, so that the time taken says nothing about a secret.
        self._tenants = {_digest(entry.key.get_secret_value()): entry.tenant for entry in settings.proxy_keys}
        self._viewers = {digest: Viewer(tenant) for digest, tenant in self._tenants.items()}
        for token, is_admin in ((settings.read_token, False), (settings.admin_token, True)):
            if token:
                self._viewers[_digest(token.get_secret_value())] = Viewer(None, is_admin)

    def check_browser(self, headers: Mapping[str, str], *, page: bool = False, probe: bool = False) -> None:
        """Refuse what another site's page sent. It may still link to a `page`.

        A site can point its own name at prefixd's address, and then only `Host` gives it away. Off
        loopback the right names are known only from `allowed_hosts`, and a `probe` may use any.
        """
        if self._loopback or (self._hosts and not probe):
            name = _host_name(headers.get("host", "localhost"))
            if name != "127.0.0.1" and name not in self._hosts and not self._is_own_address(name):
                raise Rejected(
                    403, "prefixd is not known by this Host; see `allowed_hosts`.", "forbidden_host"
                )
        site = headers.get("sec-fetch-site")
        if origin := headers.get("origin"):
            allowed = site == "same-origin" or self._allows_origin(_without_default_port(origin), headers)
        else:
            allowed = page or site not in ("cross-site", "same-site") or "*" in self._origins
        if not allowed:
            raise Rejected(
                403, "Other sites may not call prefixd; see `allowed_origins`.", "forbidden_origin"
            )

    def caller(self, headers: Mapping[str, str]) -> Caller:
        credentials = {name: headers[name] for name in CREDENTIAL_HEADERS if name in headers}
        keyed = self._take_proxy_key(headers, credentials)
        if keyed is None and self._settings.require_proxy_key:
            raise Rejected(
                401, "prefixd needs a proxy key, as the API key or `x-prefixd-key`.", "no_proxy_key"
            )
        may_borrow = keyed is not None or (self._loopback and not self._tenants)
        # No one checks such a signature. Its key's id tells apart only callers who are trusted anyway.
        hashed = without_signature(credentials) if may_borrow else credentials
        return Caller(
            keyed or self._named_tenant(headers) or self._hashed_tenant(hashed), may_borrow, credentials
        )

    def viewer(self, headers: Mapping[str, str]) -> Viewer:
        if self._loopback and not self._viewers:
            return Viewer(None, is_admin=True)
        token = headers.get("x-prefixd-key") or strip_bearer(headers.get("authorization", ""))
        if known := self._viewers.get(_digest(token)):
            return known
        hint = "Send a valid token as `Authorization: Bearer`."
        if not self._viewers:
            hint = "Off loopback this needs a token: set `admin_token` or `read_token`."
        raise HTTPException(401, hint, {"www-authenticate": "Bearer"})

    def _is_own_address(self, name: str) -> bool:
        """No site can take over a numeric address, and platforms call a container by whichever it has."""
        with suppress(ValueError):
            return ip_address(name).is_loopback or not self._loopback
        return name == "localhost"

    def _allows_origin(self, origin: str, headers: Mapping[str, str]) -> bool:
        """An ingress may move the browser's `Host` to `X-Forwarded-Host`, which no other site can set."""
        scheme = origin.partition("://")[0]
        hosts = (headers.get("host", ""), headers.get("x-forwarded-host", "").partition(",")[0])
        own = {_without_default_port(f"{scheme}://{host.strip()}") for host in hosts}
        return origin in own or origin in self._origins or "*" in self._origins

    def _take_proxy_key(self, headers: Mapping[str, str], credentials: dict[str, str]) -> str | None:
        """The tenant that a proxy key names. Our own secrets are removed from `credentials`."""
        tenant = None
        if self._viewers:
            for name, value in list(credentials.items()):
                if (digest := _digest(strip_bearer(value))) in self._viewers:
                    del credentials[name]
                    tenant = tenant or self._tenants.get(digest)
        own_key = headers.get("x-prefixd-key")
        if own_key is not None and not (tenant := self._tenants.get(_digest(own_key))):
            raise Rejected(401, "`x-prefixd-key` is not a known proxy key.", "invalid_proxy_key")
        return tenant

    def _named_tenant(self, headers: Mapping[str, str]) -> str | None:
        named = headers.get(self._tenant_header)
        if not named:
            return self._settings.tenant
        # An address or a URN is a fair name, but not a safe part of a store key.
        return named if _TENANT.fullmatch(named) else "n-" + _digest(named)[:12].hex()

    def _hashed_tenant(self, credentials: Mapping[str, str]) -> str:
        if not credentials:
            return "anonymous"
        keys = sorted(set(map(strip_bearer, credentials.values())))
        secret = "\n".join(keys).encode(errors="surrogatepass")
        return "k-" + hashlib.blake2b(secret, key=self.hash_key, digest_size=12).hexdigest()


async def viewer(request: Request) -> Viewer:
    access: Access = request.app.state.access
    return access.viewer(request.headers)


async def admin(who: Annotated[Viewer, Depends(viewer)]) -> Viewer:
    if not who.is_admin:
        raise HTTPException(403, "This needs the admin token.")
    return who


async def _asked_tenant(who: Annotated[Viewer, Depends(viewer)], tenant: str | None = None) -> str | None:
    return who.resolve(tenant)


AnyTenant = Annotated[str | None, Depends(_asked_tenant)]  # `?tenant=`; None stands for all of them


def _host_name(host: str) -> str:
    name = host[1:].partition("]")[0] if host.startswith("[") else host
    return (name.partition(":")[0] if name.count(":") == 1 else name).lower().rstrip(".")


def _without_default_port(origin: str) -> str:
    origin = origin.lower()
    return origin.removesuffix(":443" if origin.startswith("https:") else ":80")


def _digest(secret: str) -> bytes:
    return hashlib.sha256(secret.encode(errors="surrogatepass")).digest()


async def read_hash_key(settings: AccessSettings, store: Store) -> bytes:
    """The key that the replicas have agreed on, for a command that must not offer one of its own."""
    return _configured_hash_key(settings) or (await store.read([_KEY]))[0].get(_FIELD, b"")


def _configured_hash_key(settings: AccessSettings) -> bytes:
    secret = settings.tenant_secret
    return hashlib.sha256(secret.get_secret_value().encode()).digest() if secret else b""


class TenantKey:
    """The key of the hash that turns a credential into a tenant, which all replicas must share.

    Each process keeps offering its key to the store, and adopts the one stored. So a flushed store gets
    the old key back, and a replica that started without the store uses its own until the store answers.
    """

    def __init__(self, settings: AccessSettings, store: Store, access: Access) -> None:
        self._configured, self._store, self._access = _configured_hash_key(settings), store, access
        self._tasks = Tasks[str]()

    async def start(self) -> None:
        if self._configured:
            self._access.hash_key = self._configured
        else:
            self._access.hash_key = secrets.token_bytes(_SIZE)
            self._tasks.start("renewal", partial(self._keep, await self.agree()))

    async def agree(self) -> bool:
        try:
            (standing,) = await self._store.write([Claim(_KEY, _FIELD, self._access.hash_key, None)])
        except StoreError:
            return False
        if standing and len(standing) == _SIZE:
            self._access.hash_key = standing
        return True

    async def close(self) -> None:
        await self._tasks.cancel()

    async def _keep(self, agreed: bool) -> None:
        while True:
            await asyncio.sleep(_RENEW_SECONDS if agreed else _RETRY_SECONDS)
            agreed = await self.agree()
