"""Responses that the provider runs in the background. Their usage comes later, when a client fetches them."""

import secrets

from msgspec import Struct

from providers.util import rawjson
from proxy.planning.state import keys
from proxy.planning.state.overlay import StoreOverlay, unpacker
from proxy.report import Report
from proxy.store.base import Claim, Put

VERSION = 1
_OPEN, _BILLED = "unbilled", "billed"


class _OpenBill(Struct, frozen=True):
    version: int
    report: Report


_unpack = unpacker(_OpenBill, VERSION)


class BackgroundBills:
    """Keeps the report of the call that started a response, for whoever first sees that response end."""

    def __init__(self, overlay: StoreOverlay, ttl: float) -> None:
        self._overlay, self._ttl = overlay, ttl

    def open(self, response_id: str, report: Report) -> None:
        key, packed = _key(report.tenant, response_id), self._overlay.pack(_OpenBill(VERSION, report))
        owner = Put(key, keys.OWNER, report.conversation.encode(), self._ttl)
        self._overlay.write_later([self._overlay.put(key, _OPEN, packed, self._ttl), owner], urgent=True)

    async def claim(self, tenant: str, response_id: str) -> Report | None:
        """The report, for one caller only among all replicas."""
        key = _key(tenant, response_id)
        (fields,) = await self._overlay.read([key])
        if (bill := _unpack(fields.get(_OPEN))) is None:
            return None
        field, token = f"{_BILLED}:{bill.report.plan}", secrets.token_bytes(8)
        if field in fields or field in self._overlay.local(key):
            return None
        self._overlay.put_local(key, field, token)
        (standing,) = await self._overlay.write_now([Claim(key, field, token, self._ttl)])
        return bill.report if standing in (token, None) else None


def _key(tenant: str, response_id: str) -> str:
    return keys.held(tenant, rawjson.dumps(response_id))
