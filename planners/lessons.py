"""What an upstream's refusals have taught us about one model."""

import re
from collections.abc import Collection, Iterable
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from providers.profile import Profile
from providers.reply import Failure

LESSON_VERSION = 1

# Each thing that we may add: the words by which an error names it, and the profile that does without.
_FEATURES: dict[str, tuple[tuple[str, ...], dict[str, Any]]] = {
    "cache_key": (("prompt_cache_key",), {"cache_key": "none"}),
    "long_ttl": (("ttl",), {"long_lifetime": None}),
    "breakpoints": (("cache_control", "prompt_cache_breakpoint"), {"cache": "automatic"}),
    "explicit_cache": (("prompt_cache_options",), {"cache": "automatic"}),
    "stream_usage": (("stream_options", "include_usage"), {"stream_usage": False}),
    "tools_restricted": (("allowed_tools", "tool_choice"), {"restrict_tools": False}),
    "tools_appended": (
        ("additional_tools", "tool_addition", "tool_removal", "inline-tools"),
        {"add_tools": False, "remove_tools": False},
    ),
    "drop_block": (("block_binding", "thinking-binding"), {}),
    "late_system": ((), {"late_system": False}),
    "role_order": ((), {"late_system": False, "strict_turns": True}),
}
_INSERTIONS = ("records", "compaction", "tools_appended")
_UNKNOWN_FIELD = re.compile(
    r"(?i)(unknown|unrecognized|unexpected|unsupported|extra|additional) "
    r"(\w+ )?(field|prop|param|arg|input|key)"
)


class Lesson(Struct, frozen=True, kw_only=True, omit_defaults=True):
    version: int
    time: float
    window: int | None = None
    reserves_output: bool = False  # the output limit counts against the window
    refused_bytes: int | None = None
    refused: frozenset[str] = frozenset()


NO_LESSON = Lesson(version=LESSON_VERSION, time=0)


def heeded(profile: Profile, lesson: Lesson) -> Profile:
    for feature in lesson.refused & _FEATURES.keys():
        profile = replace(profile, **_FEATURES[feature][1])
    return profile


def blamed(failure: Failure, added: Collection[str], own_fields: Iterable[str]) -> set[str]:
    """Which of our additions a refusal is about. One that is about the client's own request blames none."""
    if failure.kind in ("late_system", "role_order"):
        return {failure.kind} if any(name in added for name in _INSERTIONS) else set()
    if failure.kind != "invalid":
        return set()
    message = failure.message
    ours = {name: words for name, (words, _) in _FEATURES.items() if name in added and words}
    if named := {name for name, words in ours.items() if any(_names(message, word) for word in words)}:
        return named
    unnamed = _UNKNOWN_FIELD.search(message) and not any(_names(message, field) for field in own_fields)
    return set(ours) if unnamed else set()


def after_overflow(lesson: Lesson, failure: Failure, tokens: int, output_limit: int) -> Lesson:
    """`tokens` is our estimate of the refused prompt."""
    if failure.limit is None:
        # All that we know is that this was too much.
        return replace(lesson, window=min(lesson.window or tokens, tokens) - 1)
    counted = failure.counted
    fits_alone = tokens < failure.limit < tokens + output_limit and output_limit < failure.limit
    counts_output = counted is None or counted <= failure.limit or counted > tokens + output_limit / 2
    return replace(
        lesson, window=failure.limit, reserves_output=lesson.reserves_output or (fits_alone and counts_output)
    )


def _names(message: str, word: str) -> bool:
    return re.search(rf"(?<![A-Za-z_]){re.escape(word)}(?![A-Za-z_])", message) is not None
