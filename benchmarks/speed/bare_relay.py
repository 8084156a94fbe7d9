"""The least that a Python proxy can do: a FastAPI application that passes bytes on and reads none of them."""

import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import aiohttp
import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.responses import StreamingResponse

from benchmarks.speed.upstream import TICKS_HEADER


def create_relay(upstream: str) -> FastAPI:
    @asynccontextmanager
    async def connect(_: FastAPI) -> AsyncIterator[dict[str, aiohttp.ClientSession]]:
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
            yield {"session": session}

    async def forward(request: Request) -> Response:
        ticks = request.headers.get(TICKS_HEADER)
        answer = await request.state.session.post(
            upstream + request.scope["path"],
            data=await request.body(),
            headers={TICKS_HEADER: ticks} if ticks else None,
        )
        # aiohttp pools the connection by itself once the body has been read.
        return StreamingResponse(answer.content.iter_any(), answer.status, media_type=answer.content_type)

    app = FastAPI(lifespan=connect)
    app.add_route("/", lambda _: Response())
    app.add_route("/v1/{route:path}", forward, ["POST"])
    return app


if __name__ == "__main__":
    uvicorn.run(create_relay(sys.argv[2]), host="127.0.0.1", port=int(sys.argv[1]), log_level="error")
