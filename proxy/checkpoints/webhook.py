"""The version 2 provider that posts evidence to a URL."""

import asyncio
import hmac
import json
from collections.abc import Callable
from typing import Any

import httpx
from msgspec.structs import asdict

from proxy.checkpoints.checkpoint import CheckpointInfo
from proxy.checkpoints.plugins import ProviderFailed
from proxy.settings.checkpoints import CheckpointSettings

_RETRY_PAUSES = (0.1, 0.4)
_MAX_REPLY_BYTES = 64 << 10


class _Transient(ProviderFailed):
    """Worth another try, which the idempotency key makes safe."""


class Webhook:
    """Signs and posts each checkpoint, and retries a failure that may pass."""

    checkpoint_version = 2

    def __init__(self, http: httpx.AsyncClient, url: str, secret: str, clock: Callable[[], float]) -> None:
        self._http, self._url, self._secret, self._clock = http, url, secret.encode(), clock

    async def save(
        self, messages: list[dict[str, Any]], checkpoint: CheckpointInfo, require_checkpoint: bool
    ) -> str:
        event = {"version": 1, "checkpoint": asdict(checkpoint), "require_checkpoint": require_checkpoint}
        body, headers = await asyncio.to_thread(self._sign, event | {"messages": messages}, checkpoint.id)
        for pause in _RETRY_PAUSES:
            try:
                return await self._post(body, headers)
            except _Transient:
                await asyncio.sleep(pause)
        return await self._post(body, headers)

    def _sign(self, event: dict[str, Any], key: str) -> tuple[bytes, dict[str, str]]:
        body, stamp = json.dumps(event).encode(), str(int(self._clock()))
        signature = hmac.new(self._secret, f"{stamp}.".encode() + body, "sha256").hexdigest()
        return body, {
            "content-type": "application/json",
            "idempotency-key": key,
            "x-prefixd-timestamp": stamp,
            "x-prefixd-signature": f"sha256={signature}",
        }

    async def _post(self, body: bytes, headers: dict[str, str]) -> str:
        try:
            async with self._http.stream(
                "POST", self._url, content=body, headers=headers, extensions={"direct": True}
            ) as response:
                if not response.is_success:
                    transient = response.is_server_error or response.status_code == 429
                    raise (_Transient if transient else ProviderFailed)(f"it answered {response.status_code}")
                return await _read_notes(response)
        except httpx.TransportError as error:
            raise _Transient(f"it could not be reached: {type(error).__name__}") from None


def create_webhook(
    settings: CheckpointSettings, http: httpx.AsyncClient, clock: Callable[[], float]
) -> Webhook | None:
    url, secret = settings.checkpoint_webhook_url, settings.checkpoint_webhook_secret
    return Webhook(http, url, secret.get_secret_value(), clock) if url and secret else None


async def _read_notes(response: httpx.Response) -> str:
    """The status has said that the checkpoint is saved, so any other body just means no notes."""
    reply = b""
    async for chunk in response.aiter_bytes():
        if len(reply := reply + chunk) > _MAX_REPLY_BYTES:
            return ""
    try:
        notes = json.loads(reply)["notes"]
    except (ValueError, LookupError, TypeError):
        return ""
    return notes if isinstance(notes, str) else ""
