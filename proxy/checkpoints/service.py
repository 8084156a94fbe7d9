"""Saving a checkpoint with every provider, and deciding whether that is enough to drop history."""

import asyncio
import logging
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import partial

from proxy.checkpoints.archive import Archive
from proxy.checkpoints.checkpoint import Checkpoint, NotSaved
from proxy.checkpoints.plugins import CheckpointProvider, Plugin, describe, load_plugins
from proxy.settings.checkpoints import CheckpointSettings
from proxy.store.base import Conflict, Store, StoreError
from proxy.store.errors import OverQuota
from proxy.store.metered import MeteredStore
from proxy.store.provisional import ProvisionalWrites

log = logging.getLogger(__name__)

MAX_NOTE_CHARS = 4000  # from each provider: a digest is meant to be small
_NO_PROVIDER = (
    "there is no version 2 provider, and the store is not durable "
    "(Redis needs `appendonly yes` and `maxmemory-policy noeviction`)"
)


class Checkpointer:
    """Saves to the archive, then calls the plug-ins and the webhook.

    `extra` providers are prefixd's own, and run only once the request has been accepted. They keep no
    full copy, so they do not count for `checkpoint_required`.
    """

    def __init__(
        self,
        store: Store,
        settings: CheckpointSettings,
        extra: Sequence[CheckpointProvider] = (),
        webhook: CheckpointProvider | None = None,
    ) -> None:
        self.archive = Archive(
            store, settings.archive_days, store.quota if isinstance(store, MeteredStore) else None
        )
        self._store, self._required = store, settings.checkpoint_required
        self._timeout = settings.checkpoint_timeout
        configured, self._problems = load_plugins(settings.checkpoint_providers)
        if webhook:
            configured.append(Plugin("webhook", webhook))
        self._mandatory = [plugin for plugin in configured if self._required and plugin.version == 2]
        self._plugins = configured
        self._extra = [Plugin(type(provider).__name__, provider) for provider in extra]

    @asynccontextmanager
    async def holding(self, checkpoint: Checkpoint, writes: ProvisionalWrites) -> AsyncIterator[None]:
        """Wrap `save` in this, so that the checkpoint is deleted again if `writes` are undone."""
        with _archiving(checkpoint):
            hold = await self.archive.hold(checkpoint)
        try:
            yield
        except NotSaved:
            if hold:
                with suppress(StoreError):  # the pieces that fitted would keep a full store full
                    await self.archive.release(checkpoint, hold)
            raise
        if hold:
            writes.when_undone(partial(self.archive.release, checkpoint.info(), hold))
        for plugin in self._extra:
            await writes.when_kept(partial(self._call, plugin, checkpoint))

    async def save(self, checkpoint: Checkpoint) -> str:
        """Returns the providers' notes, for the digest. Raises `NotSaved`."""
        with _archiving(checkpoint):
            if obstacle := await self._obstacle():
                raise NotSaved(obstacle)
            await self.archive.save(checkpoint)
        results = await asyncio.gather(*(self._call(plugin, checkpoint) for plugin in self._plugins))
        for plugin, result in zip(self._plugins, results, strict=True):
            if isinstance(result, NotSaved) and plugin in self._mandatory:
                raise result
        return "\n\n".join(note for note in results if isinstance(note, str) and note)

    async def warnings(self) -> list[str]:
        """What the operator should hear at start-up."""
        if not self._required:
            return list(self._problems)
        try:
            obstacle = await self._obstacle()
        except StoreError as error:
            return [f"`checkpoint_required` is on, and the store cannot say whether it is durable: {error}"]
        return [f"`checkpoint_required` is on, so nothing can be compacted: {obstacle}"] if obstacle else []

    async def _obstacle(self) -> str | None:
        """Why no checkpoint can count, whatever it holds."""
        if not self._required:
            return None
        if self._problems:
            return "; ".join(self._problems)
        return None if self._mandatory or await self._store.durable() else _NO_PROVIDER

    async def _call(self, plugin: Plugin, checkpoint: Checkpoint) -> str | NotSaved:
        try:
            async with asyncio.timeout(self._timeout):
                note = await plugin.save(checkpoint, plugin in self._mandatory)
        except Exception as error:
            failure = f"checkpoint provider `{plugin.name}` failed ({describe(error)})"
            log.warning("%s on checkpoint %s", failure, checkpoint.id)
            log.debug("the provider's error", exc_info=error)
            return NotSaved(failure)
        return note.strip()[:MAX_NOTE_CHARS]


@contextmanager
def _archiving(checkpoint: Checkpoint) -> Iterator[None]:
    try:
        yield
    except (StoreError, Conflict) as error:
        log.warning("checkpoint %s was not archived: %s", checkpoint.id, error)
        cause = f", because {error}" if isinstance(error, OverQuota) else ""
        raise NotSaved(f"the store could not archive the messages{cause}") from error
