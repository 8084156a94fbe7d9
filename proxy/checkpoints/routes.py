"""The admin API's routes for archived conversations, and for asking for a compaction."""

import asyncio
import json
from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Query, Response

from proxy.access import AnyTenant, admin
from proxy.checkpoints import lookup
from proxy.checkpoints.archive import Archive, InUse
from proxy.checkpoints.record import UnreadableArchive
from proxy.store.base import Store, StoreError


async def _errors_as_statuses() -> AsyncIterator[None]:
    try:
        yield
    except lookup.NotFound as error:
        raise HTTPException(404, str(error)) from error
    except lookup.Ambiguous as error:
        raise HTTPException(409, str(error)) from error
    except InUse as error:
        raise HTTPException(409, f"{error}; `later=true` deletes them too") from error
    except UnreadableArchive as error:
        raise HTTPException(410, str(error)) from error
    except StoreError as error:
        raise HTTPException(503, f"The store failed: {error}") from error


Limit = Annotated[int, Query(ge=1, le=1000)]
Phrase = Annotated[str, Query(max_length=1000, pattern=r"\S")]


def router(archive: Archive, store: Store) -> APIRouter:
    """`{name}` is a checkpoint's id, or a conversation's for its newest checkpoint."""
    routes = APIRouter(dependencies=[Depends(_errors_as_statuses)])

    @routes.get("/checkpoints")
    async def checkpoints(tenant: AnyTenant, conversation: str | None = None, limit: Limit = 100) -> Response:
        records = await archive.list(tenant, conversation)
        return _json({"checkpoints": [record.describe() for record in records[:limit]]})

    @routes.get("/checkpoints/search")
    async def search_checkpoints(
        tenant: AnyTenant, q: Phrase, conversation: str | None = None, limit: Limit = 50
    ) -> Response:
        hits = await archive.search(tenant, q, conversation, limit)
        return _json({"hits": [hit.describe() for hit in hits]})

    @routes.get("/checkpoints/{name}")
    async def checkpoint(tenant: AnyTenant, name: str) -> Response:
        record = await lookup.find_record(archive, tenant, name)
        fuller = await lookup.find_fuller(archive, record)
        return _json(record.describe() | {"fuller": fuller and fuller.describe()})

    @routes.get("/checkpoints/{name}/export")
    async def export_checkpoint(tenant: AnyTenant, name: str) -> Response:
        original = await archive.original(await lookup.find_record(archive, tenant, name))
        return Response(await asyncio.to_thread(original.body), media_type="application/json")

    @routes.delete("/checkpoints/{name}", dependencies=[Depends(admin)])
    async def delete_checkpoint(tenant: AnyTenant, name: str, later: bool = False) -> Response:
        return _json({"deleted": await lookup.delete(archive, tenant, name, later=later)})

    @routes.post("/conversations/{conversation}/compact", dependencies=[Depends(admin)], status_code=202)
    async def compact(tenant: AnyTenant, conversation: str) -> Response:
        owner = await lookup.compact(store, tenant, conversation)
        return _json({"tenant": owner, "conversation": conversation}, 202)

    return routes


def _json(content: object, status: int = 200) -> Response:
    """Escaped to ASCII, since users' text may hold lone surrogates."""
    return Response(json.dumps(content), status, media_type="application/json")
