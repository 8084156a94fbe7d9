"""prefixd's own AWS and Google credentials, found by those clouds' libraries, which are optional extras."""

import asyncio
import hashlib
import os
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

from yarl import URL

from providers.endpoints.bedrock import region_of
from providers.endpoints.endpoint import AWS, MANTLE, VERTEX
from proxy.errors import Busy

# Both libraries renew a credential minutes before it expires, so one that is this old is still good.
_FRESH_SECONDS, _RETRY_SECONDS = 60, 5
_PATIENCE = 30
_INLINE_HASH_BYTES = 1 << 18
_OF_A_SIGNATURE = ("x-amz-date", "x-amz-content-sha256")
_GOOGLE_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]


class _Missing(NamedTuple):
    cause: str  # for the caller to read


class CloudAccount(ABC):
    """Authorises each attempt. The libraries block, so they run in a thread, one look-up at a time."""

    extra: str
    signs_body = False

    def __init__(self, upstream: str) -> None:
        self._upstream = upstream
        self._thread = ThreadPoolExecutor(1, "credentials")
        self._latest: Future[Any] | None = None
        self._asked = 0.0

    @abstractmethod
    async def authorise(
        self, method: str, url: URL, headers: Mapping[str, str], body: bytes
    ) -> Mapping[str, str]:
        """The headers to send. Raises `Busy` if there is no credential."""

    @abstractmethod
    def _look_up(self) -> Any: ...

    async def _current(self) -> Any:
        latest = self._latest
        if latest is None or (latest.done() and self._is_stale(latest.result())):
            self._latest = latest = self._thread.submit(self._try_look_up)
            self._asked = time.monotonic()
        if not latest.done():
            await asyncio.wait([asyncio.wrap_future(latest)], timeout=_PATIENCE)
        found = latest.result() if latest.done() else _Missing("their look-up takes too long")
        if isinstance(found, _Missing):
            message = f"prefixd has no credentials of its own for upstream {self._upstream}: {found.cause}."
            raise Busy(503, message, "no_credentials", _RETRY_SECONDS)
        return found

    def _try_look_up(self) -> Any:
        try:
            return self._look_up()
        except ImportError:
            return _Missing(f"install `prefixd[{self.extra}]`")
        except Exception as error:  # its own words may quote a token
            return _Missing(f"their look-up ended in {type(error).__name__}")

    def _is_stale(self, found: object) -> bool:
        lasts = _RETRY_SECONDS if isinstance(found, _Missing) else _FRESH_SECONDS
        return time.monotonic() - self._asked > lasts


class AwsAccount(CloudAccount):
    """Signs with SigV4, by botocore's chain of credentials."""

    extra = "aws"
    signs_body = True

    def __init__(self, upstream: str, service: str, host: str) -> None:
        super().__init__(upstream)
        self._service, self._region = service, region_of(host)
        self._session: Any = None

    async def authorise(
        self, method: str, url: URL, headers: Mapping[str, str], body: bytes
    ) -> Mapping[str, str]:
        signer = await self._current()
        from botocore.awsrequest import AWSRequest

        large = len(body) > _INLINE_HASH_BYTES
        digest = await asyncio.to_thread(hashlib.sha256, body) if large else hashlib.sha256(body)
        kept = {name: value for name, value in headers.items() if name not in _OF_A_SIGNATURE}
        # Only what AWS demands is signed, since the transport and proxies on the way may change the rest.
        signed = {name: kept[name] for name in kept if name.startswith("x-amz") or name == "content-type"}
        request = AWSRequest(method, str(url), signed | {"x-amz-content-sha256": digest.hexdigest()})
        signer.add_auth(request)
        return kept | {name.lower(): value for name, value in request.headers.items()}

    def _look_up(self) -> Any:
        from botocore.auth import SigV4Auth
        from botocore.session import Session

        self._session = self._session or Session()
        if not (credentials := self._session.get_credentials()):
            self._session = None  # so that the next look-up reads the files again
            return _Missing("botocore found none")
        region = self._region or os.environ.get("AWS_REGION") or self._session.get_config_variable("region")
        if not region:
            return _Missing("its address names no region, so set `AWS_REGION`")
        return SigV4Auth(credentials.get_frozen_credentials(), self._service, region)


class GoogleAccount(CloudAccount):
    """Sends a token of the application default credentials."""

    extra = "google"
    _credentials: Any = None

    async def authorise(
        self, method: str, url: URL, headers: Mapping[str, str], body: bytes
    ) -> Mapping[str, str]:
        return {**headers, **await self._current()}

    def _look_up(self) -> dict[str, str]:
        import google.auth
        from google.auth.transport.requests import Request

        self._credentials = self._credentials or google.auth.default(_GOOGLE_SCOPES)[0]
        if not self._credentials.valid:
            self._credentials.refresh(Request())
        self._credentials.apply(headers := dict[str, str]())
        return headers


def find_account(upstream: str, cloud: str, host: str) -> CloudAccount | None:
    if cloud in AWS:
        return AwsAccount(upstream, "bedrock-mantle" if cloud == MANTLE else "bedrock", host)
    return GoogleAccount(upstream) if cloud == VERTEX else None
