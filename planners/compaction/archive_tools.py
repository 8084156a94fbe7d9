"""The tools of `prefixd mcp`, and the names under which a request offers them."""

import re

from providers.prompt import Prompt
from providers.util import rawjson

SEARCH_TOOL, READ_TOOL = "prefixd_search", "prefixd_read"

_PREFIX_BYTES = 100
_PREFIX = re.compile(rb"(?<!\\)[\w-]*\Z")  # the `n` of an escaped line break is no part of it


def offered_tools(prompt: Prompt) -> tuple[str, ...]:
    """Those that the request offers, each with the prefix that the client gave it.

    A client lists an MCP tool by itself, in a namespace, or in the description of a tool that runs code.
    So the definitions are searched as text.
    """
    definitions = [tool.raw for tool in prompt.tools]
    definitions += map(rawjson.dumps, prompt.dialect.later_tools(prompt))
    return tuple(filter(None, (_full_name(definitions, tool) for tool in (SEARCH_TOOL, READ_TOOL))))


def _full_name(definitions: list[bytes], tool: str) -> str:
    for definition in definitions:
        if (at := definition.find(tool.encode())) >= 0:
            prefix = _PREFIX.search(definition, max(at - _PREFIX_BYTES, 0), at)
            return (prefix[0].decode() if prefix else "") + tool
    return ""
