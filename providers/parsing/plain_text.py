"""A message of any dialect as text to read and search: all its strings that are not bookkeeping."""

import json
import re
from collections.abc import Iterator
from typing import Any

_NOT_TEXT = frozenset(
    {"type", "role", "id", "status", "cache_control", "signature", "encrypted_content"}
    | {"cachePoint", "toolUseId", "redactedContent", "thoughtSignature", "thought_signature"}
)
# What these hold is a tool's own, whatever its names.
_ARGUMENTS, _OUTPUTS = ("input", "args"), ("response", "json")
_ENCODED = re.compile(r"(data:[\w/+.-]+;base64,)?(?:[A-Za-z0-9+/=]{1024,}|[A-Za-z0-9_=-]{1024,})")


def gather_texts(value: Any, is_output: bool = False) -> Iterator[str]:
    if isinstance(value, dict):
        for name, item in value.items():
            if name in _ARGUMENTS and isinstance(item, dict):
                yield json.dumps(item, ensure_ascii=False)
            elif is_output or name not in _NOT_TEXT:
                yield from gather_texts(item, is_output or name in _OUTPUTS)
    elif isinstance(value, list):
        for item in value:
            yield from gather_texts(item, is_output)
    elif isinstance(value, str) and value:
        yield f"({len(value):,} characters of base64)" if _ENCODED.fullmatch(value) else value
