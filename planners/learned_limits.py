"""What an upstream's refusals have shown about one model: its window, and the additions that it refuses."""

from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from providers.profiles.profile import Profile
from providers.replies.reply import Failure

LIMITS_VERSION = 1
TEXT_EDITS = "text_edits"  # stands for every edit of the prompt's text, after a refusal that named none

# For each feature that can be refused, the profile that does without it.
WITHOUT: dict[str, dict[str, Any]] = {
    "cache_key": {"cache_key": "none"},
    "long_ttl": {"long_lifetime": None},
    "breakpoints": {"cache": "automatic"},
    "explicit_cache": {"cache": "automatic"},
    "stream_usage": {"stream_usage": False},
    "tools_restricted": {"restrict_tools": False},
    "tools_appended": {"add_tools": False, "remove_tools": False},
    "late_system": {"late_system": False},
    "role_order": {"late_system": False, "strict_turns": True},
}


class LearnedLimits(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Stored for each tenant, upstream and model."""

    version: int
    time: float
    window: int | None = None
    reserves_output: bool = False  # the output limit counts against the window
    refused_bytes: int | None = None
    refused: frozenset[str] = frozenset()


NO_LIMITS = LearnedLimits(version=LIMITS_VERSION, time=0)


def apply_limits(profile: Profile, learned: LearnedLimits) -> Profile:
    for feature in learned.refused & WITHOUT.keys():
        profile = replace(profile, **WITHOUT[feature])
    return profile


def learn_window(learned: LearnedLimits, failure: Failure, tokens: int, output_limit: int) -> LearnedLimits:
    """`tokens` is our estimate of the prompt that overflowed."""
    if failure.limit is None:
        # All that we know is that this was too much.
        return replace(learned, window=min(learned.window or tokens, tokens) - 1)
    counted = failure.counted
    fits_alone = tokens < failure.limit < tokens + output_limit and output_limit < failure.limit
    counts_output = counted is None or counted <= failure.limit or counted > tokens + output_limit / 2
    reserves_output = learned.reserves_output or (fits_alone and counts_output)
    return replace(learned, window=failure.limit, reserves_output=reserves_output)
