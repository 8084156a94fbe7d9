"""The version 2 provider that posts evidence to a URL."""

import asyncio
import hmac
import json
from collections.abc import Callable
from typing import Any

import aiohttp
from msgspec.structs import asdict

from proxy.checkpoints.checkpoint import CheckpointInfo
from proxy.checkpoints.plugins import ProviderFailed

_RETRY_PAUSES = (0.1, 0.4)
_MAX_REPLY_BYTES = 64 << 10


class _Transient(ProviderFailed):
    """Worth another try, which the idempotency key makes safe."""


class Webhook:
    checkpoint_version = 2

    def __init__(self, url: str, secret: str, clock: Callable[[], float]) -> None:
        self._url, self._secret, self._clock = url, secret.encode(), clock

    async def save(
        self, messages: list[dict[str, Any]], checkpoint: CheckpointInfo, require_checkpoint: bool
    ) -> str:
        event = {"version": 1, "checkpoint": asdict(checkpoint), "require_checkpoint": require_checkpoint}
        body, headers = await asyncio.to_thread(self._signed, event | {"messages": messages}, checkpoint.id)
        async with aiohttp.ClientSession() as session:
            for pause in _RETRY_PAUSES:
                try:
                    return await self._post(session, body, headers)
                except _Transient:
                    await asyncio.sleep(pause)
            return await self._post(session, body, headers)

    def _signed(self, event: dict[str, Any], key: str) -> tuple[bytes, dict[str, str]]:
        body, stamp = json.dumps(event).encode(), str(int(self._clock()))
        signature = hmac.new(self._secret, f"{stamp}.".encode() + body, "sha256").hexdigest()
        return body, {
            "content-type": "application/json",
            "idempotency-key": key,
            "x-prefixd-timestamp": stamp,
            "x-prefixd-signature": f"sha256={signature}",
        }

    async def _post(self, session: aiohttp.ClientSession, body: bytes, headers: dict[str, str]) -> str:
        try:
            async with session.post(self._url, data=body, headers=headers, allow_redirects=False) as response:
                if not 200 <= response.status < 300:
                    kind = _Transient if response.status >= 500 or response.status == 429 else ProviderFailed
                    raise kind(f"it answered {response.status}")
                return await _notes(response)
        except aiohttp.ClientError as error:
            # Its message quotes the URL, which may hold a token.
            raise _Transient(f"it could not be reached: {type(error).__name__}") from None


async def _notes(response: aiohttp.ClientResponse) -> str:
    """The status has said that the checkpoint is saved, so any other body just means no notes."""
    reply = b""
    while chunk := await response.content.read(_MAX_REPLY_BYTES - len(reply)):
        reply += chunk
    try:
        notes = json.loads(reply)["notes"]
    except (ValueError, LookupError, TypeError):
        return ""
    return notes if isinstance(notes, str) else ""
