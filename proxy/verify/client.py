"""Ask the user's own provider. Only the answer is read: no tool that it names is run."""

import os
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from pydantic import SecretStr

from planners.calibration import reconcile_usage
from proxy.errors import CallFailed, Rejected
from proxy.http_client import HttpClient
from proxy.metrics import Metrics
from proxy.settings import Settings
from proxy.settings.storage import MEMORY_URL
from proxy.store import open_store
from proxy.upstream.destination import own_destination
from proxy.upstream.dispatch import Dispatcher
from proxy.upstream.internal_client import InternalClient, json_headers
from proxy.verify.actions import Action, action_in
from proxy.verify.answers import Cost, SavedAnswer
from proxy.verify.trials import Ask, cost_of

_SDK_KEYS = {"openai": "OPENAI_API_KEY", "anthropic": "ANTHROPIC_API_KEY"}  # by the upstream's name
# The request itself is at fault, so asking again would not help.
_REFUSALS = ("invalid", "overflow", "too_large", "stale_reasoning", "late_system", "role_order")
_NOT_FOUND = 404  # the address or the model is wrong, whatever the prompt


class ProviderClient:
    """Sends each request to the upstream that would serve it, with that upstream's key."""

    def __init__(self, dispatcher: Dispatcher, timeout: float) -> None:
        self._dispatcher, self._timeout = dispatcher, timeout

    async def send(self, ask: Ask) -> SavedAnswer:
        """Raises `CallFailed` for a failure that says nothing about the prompt."""
        upstream, dialect = ask.sample.upstream, ask.prompt.dialect
        key = upstream.entry.key or SecretStr(os.environ.get(_SDK_KEYS.get(upstream.name, ""), "").strip())
        try:
            destination = own_destination(upstream, dialect.name, ask.sample.call.model, key)
        except Rejected as error:
            raise CallFailed(str(error)) from None
        client = InternalClient(
            self._dispatcher, destination, json_headers(dialect.name, destination.credentials), "verify"
        )
        try:
            body = await client.post(dialect.path, dialect.write(ask.prompt), ask.headers, self._timeout)
        except CallFailed as error:
            if (
                not (failure := error.failure)
                or failure.kind not in _REFUSALS
                or failure.status == _NOT_FOUND
            ):
                raise
            return SavedAnswer(
                key=ask.key, action=Action(refusal=failure.message or failure.kind), cost=Cost()
            )
        reply = dialect.replies.read(body)
        if not reply.complete:
            raise CallFailed(f"{upstream.name} gave no whole answer in the `{dialect.name}` dialect")
        usage = reconcile_usage(reply, ask.prompt.tokens)
        action = action_in(dialect.reply_parts(body))
        return SavedAnswer(key=ask.key, action=action, cost=cost_of(ask.sample.profile, usage))


@asynccontextmanager
async def open_client(settings: Settings) -> AsyncIterator[ProviderClient]:
    """It keeps to the settings' rate limits and retries, and leaves the configured store alone."""
    store = open_store(settings.model_copy(update={"store": MEMORY_URL}))
    try:
        async with HttpClient() as http:
            yield ProviderClient(
                Dispatcher(settings, http, store, Metrics(), time.time), settings.first_byte_timeout
            )
    finally:
        await store.close()
