"""All of memory, as the application wires it."""

import asyncio
import logging
import time
from collections.abc import Callable

from fastapi import APIRouter

from proxy.internal_calls import BackgroundModel
from proxy.memory import routes
from proxy.memory.extraction import Extractor, erase_evidence
from proxy.memory.gardener import Gardener
from proxy.memory.recall import Recaller
from proxy.memory.repository import Repository
from proxy.settings import Settings
from proxy.store import GuardedStore
from proxy.store.base import StoreError
from proxy.tasks import Tasks

log = logging.getLogger(__name__)

SCHEDULE_POLL_SECONDS = 300


class Memory:
    """Builds memory's parts, runs their background jobs, and erases their data."""

    def __init__(
        self,
        settings: Settings,
        store: GuardedStore,
        background: BackgroundModel | None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._settings, self._store, self._clock = settings, store, clock
        self.repository = Repository(store, clock)
        self.gardener = Gardener(settings, store, self.repository, background, clock)
        model = background if settings.memory_extract else None
        self._extractor = Extractor(store, self.repository, model, clock) if model else None
        self.checkpoint_providers = [self._extractor] if self._extractor else []
        self._tasks = Tasks[str]()

    def recall(self) -> Recaller | None:
        wanted = self._settings.memory_recall or self._settings.archive_recall is not False
        return Recaller(self._settings, self._store, self.repository) if wanted else None

    def router(self) -> APIRouter:
        return routes.router(self.repository, self.gardener, self._settings.tenant, self._clock)

    async def start(self) -> None:
        if self._extractor:
            self._tasks.start("extraction", self._extractor.work_forever)
        elif self._settings.memory_extract:
            log.warning("memory_extract does nothing: no background model and key are configured.")
        if self._settings.garden_blobs or self._settings.garden_dedup:
            self._tasks.start("gardening", self._garden_forever)

    async def close(self) -> None:
        """Unfinished extraction stays in the store for the next start, or for another replica."""
        await self._tasks.cancel()

    async def erase_tenant(self, tenant: str) -> None:
        await erase_evidence(self._store, tenant)
        await self.repository.erase(tenant)
        await self.gardener.erase(tenant)

    async def erase_conversation(self, tenant: str, conversation: str) -> None:
        await erase_evidence(self._store, tenant, conversation)
        await self.repository.erase_conversation(tenant, conversation)

    async def _garden_forever(self) -> None:
        while True:
            try:
                if await self.gardener.is_due():
                    await self.gardener.run(if_due=True)
            except StoreError as error:
                log.warning("The gardener waits for the store: %s", error)
            except Exception:
                log.exception("The gardener's run failed.")
            await asyncio.sleep(min(SCHEDULE_POLL_SECONDS, self._settings.garden_hours * 3600))
