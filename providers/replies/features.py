"""Which of prefixd's additions to a request an error message is about."""

import re
from collections.abc import Collection

from providers.prompt import Prompt

# Each addition, by its name in `x-prefixd-edits`, with the words that an error would use for it.
WIRE_NAMES = {
    "cache_key": ("prompt_cache_key",),
    "long_ttl": ("ttl",),
    "breakpoints": (
        "cache_control",
        "prompt_cache_breakpoint",
        "cachePoint",
        "Cache point",
        "prompt caching",
    ),
    "explicit_cache": ("prompt_cache_options",),
    "stream_usage": ("stream_options", "include_usage"),
    "tools_restricted": ("allowed_tools", "tool_choice"),
    "tools_appended": ("additional_tools", "tool_addition", "tool_removal", "inline-tools"),
    "drop_block": ("block_binding", "thinking-binding", "beta flag"),
}
_UNKNOWN_FIELD = re.compile(
    r"(?i)(unknown|unrecognized|unexpected|unsupported|extra|additional) "
    r"(\w+ )?(field|prop|param|arg|input|key)"
)


def rejected_features(message: str, added: Collection[str], received: Prompt) -> set[str]:
    """Empty if the error is about the client's own request."""
    ours = WIRE_NAMES.keys() & added
    if named := {name for name in ours if any(_mentions(message, word) for word in WIRE_NAMES[name])}:
        return named - {"breakpoints"} if "long_ttl" in named else named  # its path names the marker too
    unnamed = _UNKNOWN_FIELD.search(message) and not any(_mentions(message, key) for key in received.fields)
    return ours if unnamed else set()


def _mentions(message: str, word: str) -> bool:
    return re.search(rf"(?<![A-Za-z_]){re.escape(word)}(?![A-Za-z_])", message) is not None
