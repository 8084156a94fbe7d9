"""Gemini's tools. One of them holds any number of functions, and each function is a segment."""

from itertools import groupby
from typing import Any

from providers.dialect import Tool
from providers.dialects.gemini.spelling import key_in, normalised, repeated_raw
from providers.parsing.parts import string
from providers.util import rawjson

_FUNCTIONS = "functionDeclarations"


def split_tools(raw: bytes) -> list[bytes]:
    """Each function's declaration, and each of Google's own tools."""
    items: list[bytes] = []
    for tool in map(rawjson.members, repeated_raw(raw)):
        if "name" in tool:
            raise rawjson.WrongShape("a declaration in the place of a tool")
        declared = key_in(tool, _FUNCTIONS)
        for key, value in tool.items():
            if value != b"null":
                items += repeated_raw(value) if key == declared else [rawjson.obj({key: value})]
    return items


def join_tools(items: list[bytes]) -> list[bytes]:
    tools: list[bytes] = []
    for are_functions, run in groupby(items, lambda item: "name" in rawjson.member_views(item)):
        alike = list(run)
        tools += [rawjson.obj({_FUNCTIONS: alike})] if are_functions else alike
    return tools


def read_tool(value: Any) -> Tool:
    definition = normalised(value, 1)
    name = string(definition.get("name")) or next(iter(definition), "unknown")
    return Tool(name, definition, function="name" in definition)
