"""Extraction: a checkpoint's evidence waits in the store until a replica turns it into memories."""

import asyncio
import json
import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from blake3 import blake3

from planners.memory import prompts
from planners.memory.model import MAX_LABEL, Fact, fold_text, project_name
from proxy.checkpoints import CheckpointInfo
from proxy.errors import CallFailed
from proxy.internal_calls import BackgroundModel
from proxy.memory.repository import MemoryNotFound, Repository
from proxy.store.base import Add, Conflict, Delete, Put, Store, StoreError, tenant_prefix
from proxy.store.lease import Lease

log = logging.getLogger(__name__)

PENDING = "memory:pending:v1"  # evidence key -> the time from which to work on it
EVIDENCE_SECONDS = 7 * 86_400
POLL_SECONDS = 60
RETRY_SECONDS = (60, 900, 4 * 3600)
ANSWER_TOKENS = 2000


class Extractor:
    """A checkpoint provider, and the worker that it feeds."""

    checkpoint_version = 2

    def __init__(
        self, store: Store, repository: Repository, model: BackgroundModel, clock: Callable[[], float]
    ) -> None:
        self._store, self._repository, self._model, self._clock = store, repository, model, clock
        self._submitted = asyncio.Event()

    async def save(self, messages: Sequence[Mapping[str, Any]], checkpoint: CheckpointInfo) -> None:
        """Store the evidence that is new since the last checkpoint. It makes no model call.

        With no project there is nowhere safe to write: one tenant may serve many customers.
        """
        tenant, conversation = checkpoint.tenant, checkpoint.conversation
        project = project_name(checkpoint.project)
        said = ((m["role"], m["content"]) for m in messages if m["index"] >= checkpoint.start)
        if not 0 < len(project) <= MAX_LABEL:
            return
        if not (chunks := [json.dumps(chunk).encode() for chunk in prompts.transcripts(said)]):
            return
        origin = json.dumps([tenant, project, conversation]).encode()
        digest = blake3(b"".join([origin, *chunks])).hexdigest(12)
        key = f"{_evidence_prefix(tenant)}{conversation}:{digest}"
        fields = {"origin": origin} | {str(number): chunk for number, chunk in enumerate(chunks)}
        await self._store.write([Put(key, name, value, EVIDENCE_SECONDS) for name, value in fields.items()])
        await self._store.write([self._not_before(key, self._clock())])
        self._submitted.set()

    async def work_forever(self) -> None:
        while True:
            self._submitted.clear()
            try:
                await self.work()
            except StoreError as error:
                log.warning("Extraction waits for the store: %s", error)
            except Exception:
                log.exception("Extraction failed.")
            with suppress(TimeoutError):
                async with asyncio.timeout(POLL_SECONDS):
                    await self._submitted.wait()

    async def work(self) -> None:
        """Do the jobs that are due, oldest first, whichever replica submitted them."""
        [pending] = await self._store.read([PENDING])
        for due, key in sorted((float(due), key) for key, due in pending.items()):
            if due <= self._clock():
                async with Lease(self._store, f"{key}:lease").hold() as won:
                    if won:
                        await self._job(key)

    async def _job(self, key: str) -> None:
        [fields] = await self._store.read([key])
        numbers = sorted(filter(str.isdigit, fields), key=int) if "origin" in fields else []
        failed = False
        for number in numbers:
            try:
                if not await self._chunk(key, fields["origin"], json.loads(fields[number])):
                    break
                await self._store.write([Delete(key, number)])
            except (CallFailed, prompts.BadAnswer) as error:
                log.warning("No memories were extracted from part %s of %s: %r", number, key, error)
                failed = True
                if isinstance(error, CallFailed):
                    break
        failures = int(fields.get("failures", 0))
        if failed and failures < len(RETRY_SECONDS):
            retry = self._not_before(key, self._clock() + RETRY_SECONDS[failures])
            await self._store.write([Add(key, "failures", 1, EVIDENCE_SECONDS), retry])
        else:
            await self._store.write([Delete(key), Delete(PENDING, key)])

    async def _chunk(self, key: str, origin: bytes, text: str) -> bool:
        """False when the evidence was erased while the model was reading it."""
        tenant, project, conversation = json.loads(origin)
        answer = await self._model.ask(
            prompts.EXTRACT, text, tenant=tenant, job="memory_extraction", max_tokens=ANSWER_TOKENS
        )
        if "origin" not in (await self._store.read([key]))[0]:
            return False
        for fact in prompts.read_facts(answer):
            await self._remember(tenant, project, conversation, fact)
        return True

    async def _remember(self, tenant: str, project: str, conversation: str, fact: Fact) -> None:
        """Skip a known fact, merge one into the memory with its title, or else create a memory."""
        matches = await self._repository.search(tenant, [project], [fact.body, fact.title])
        for entry in (match.entry for match in matches):
            if fold_text(entry.title) == fold_text(fact.title):
                with suppress(Conflict, MemoryNotFound, ValueError):  # it was just replaced, or it is full
                    await self._repository.merge(tenant, entry.id, fact.body, [conversation])
                    return
        if not any(match.entry.ends_with(fact.body) for match in matches):
            await self._repository.create(
                tenant, fact, project=project, source="extraction", conversations=[conversation]
            )

    def _not_before(self, key: str, time: float) -> Put:
        return Put(PENDING, key, repr(time).encode(), EVIDENCE_SECONDS)


async def erase_evidence(store: Store, tenant: str, conversation: str | None = None) -> None:
    prefix = _evidence_prefix(tenant) + (f"{conversation}:" if conversation else "")
    async for key in store.scan(prefix):
        await store.write([Delete(key), Delete(PENDING, key)])


def _evidence_prefix(tenant: str) -> str:
    return f"{tenant_prefix(tenant)}memory:evidence:v1:"
