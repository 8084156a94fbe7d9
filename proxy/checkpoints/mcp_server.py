"""The MCP server with which a model searches and reads what compaction took out of its prompt."""

import asyncio
import re
from importlib.metadata import version
from typing import Annotated

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import Field

from planners.compaction.archive_tools import READ_TOOL, SEARCH_TOOL
from planners.memory.transcript import Transcript
from providers.content import Message, pair_in_order
from providers.dialects import BY_NAME
from providers.util import rawjson
from proxy.checkpoints.readers import CheckpointReader, Unavailable

_ID = re.compile(r"[0-9a-f]{24}")
_READ_ONLY = ToolAnnotations(read_only_hint=True, open_world_hint=False)
# Claude Code would otherwise hold the tools back until the model searches for them.
_ALWAYS_LOADED = {"anthropic/alwaysLoad": True}

CheckpointId = Annotated[str, Field(description="The id in the newest [prefixd: …] note.", max_length=100)]


def create_server(reader: CheckpointReader) -> MCPServer:
    """No checkpoint is kept between calls, so one that was deleted is gone at once."""

    async def search(
        checkpoint: CheckpointId,
        query: Annotated[str, Field(description="A phrase, or a few words.", pattern=r"\S", max_length=500)],
        context: Annotated[int, Field(description="Lines on each side of a match.", ge=0, le=50)] = 3,
        skip: Annotated[int, Field(description="Matches to pass over.", ge=0)] = 0,
    ) -> str:
        """Search the earlier part of this conversation, which prefixd compacted. Returns numbered lines."""
        return await asyncio.to_thread((await _open(reader, checkpoint)).search, query, context, skip)

    async def read(
        checkpoint: CheckpointId,
        start: Annotated[int, Field(description="The number of the first line.", ge=1)] = 1,
        count: Annotated[int, Field(description="How many lines.", ge=1)] = 100,
    ) -> str:
        """Read a range of lines from the earlier part of this conversation, which prefixd compacted."""
        return (await _open(reader, checkpoint)).read(start, count)

    server = MCPServer("prefixd", version=version("prefixd"), log_level="WARNING")
    for name, tool in ((SEARCH_TOOL, search), (READ_TOOL, read)):
        server.add_tool(tool, name, annotations=_READ_ONLY, meta=_ALWAYS_LOADED, structured_output=False)
    return server


async def _open(reader: CheckpointReader, checkpoint: str) -> Transcript:
    name = checkpoint.strip(" \n.`'\"").lower()
    if not _ID.fullmatch(name):
        raise ToolError("A checkpoint's id is the 24 hex digits after the word `checkpoint` in the note.")
    try:
        return await asyncio.to_thread(_transcribe, *await reader.fetch(name))
    except Unavailable as error:
        raise ToolError(str(error)) from error


def _transcribe(dialect_name: str, items: list[bytes]) -> Transcript:
    dialect = BY_NAME[dialect_name]
    messages = [Message(dialect.role(rawjson.loads(raw)), dialect.parts(raw)) for raw in items]
    return Transcript(list(pair_in_order(messages)) if dialect.pairs_by_name else messages)
