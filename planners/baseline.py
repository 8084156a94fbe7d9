"""Estimate what a request would have been billed without prefixd."""

from planners.observation import Observation
from planners.turn import Turn
from providers.profile import Profile
from providers.prompt import Prompt
from providers.usage import Usage

_MOST_ENDS = 4
_NOTHING_CACHED = ("cold_start", "provider_changed", "model_changed", "projection_changed", "ttl_expired")


def written_ends(
    previous: Turn | None, seen: Observation, prompt: Prompt, profile: Profile
) -> tuple[int, ...]:
    """The lengths of this history at which the provider would hold an entry, after this request."""
    if profile.cache == "automatic":
        return ()
    ends = _readable_ends(previous, seen)
    if _writes_newest(prompt, profile):
        return (*ends, len(prompt.messages))[-_MOST_ENDS:]
    return (*ends, *(index + 1 for index in prompt.messages.marked))[-_MOST_ENDS:]


def direct_usage(
    prompt: Prompt,
    profile: Profile,
    previous: Turn | None,
    seen: Observation,
    fixed_is_warm: bool,
    total: int,
    luck: float,
    usage: Usage,
) -> Usage:
    """`total` is the received prompt in the provider's tokens; `luck` is the share of an expected hit that came."""
    hit, covered = _cached(prompt, profile, previous, seen, fixed_is_warm)
    if (
        not profile.instructions_cached
        and prompt.system
        and prompt.dialect.instructions_as_message(prompt.system[0].raw)
    ):
        hit, covered = (max(0, tokens - prompt.system[0].tokens) for tokens in (hit, covered))
    scale = total / (prompt.tokens or 1)
    read = int(hit * scale * luck) // profile.block_tokens * profile.block_tokens
    read = read if read >= profile.min_tokens else 0
    written = max(0, int(covered * scale) - read) if covered * scale >= profile.min_tokens else 0
    long = written if profile.long_lifetime and profile.long_lifetime.name in prompt.marks[-1:] else 0
    return Usage(
        max(0, total - read - written), read, written, long, usage.output, usage.reasoning, "estimated"
    )


def _cached(
    prompt: Prompt, profile: Profile, previous: Turn | None, seen: Observation, fixed_is_warm: bool
) -> tuple[int, int]:
    """The tokens that would be read, and those that would be read or written, by our own count."""
    fixed, messages = prompt.fixed_tokens, prompt.messages
    if profile.cache == "automatic":
        return max(0 if seen.reset in _NOTHING_CACHED else seen.tokens, fixed if fixed_is_warm else 0), 0
    if prompt.system.marked:
        marked_fixed = prompt.prefix_tools.tokens + prompt.system.tokens_before(prompt.system.marked[-1] + 1)
    else:
        marked_fixed = prompt.prefix_tools.tokens if prompt.tools.marked else 0
    if _writes_newest(prompt, profile):
        covered = prompt.tokens
    else:
        covered = fixed + messages.tokens_before(messages.marked[-1] + 1) if messages.marked else marked_fixed
    if ends := _readable_ends(previous, seen):
        return min(covered, fixed + messages.tokens_before(max(ends))), covered
    return marked_fixed if fixed_is_warm else 0, covered


def _readable_ends(previous: Turn | None, seen: Observation) -> tuple[int, ...]:
    if previous is None or seen.reset in _NOTHING_CACHED:
        return ()
    return tuple(end for end in previous.direct_ends if end <= seen.messages)


def _writes_newest(prompt: Prompt, profile: Profile) -> bool:
    if profile.cache == "markers":
        return bool(prompt.dialect.request_marks(prompt))
    options = prompt.value("prompt_cache_options")
    return not (isinstance(options, dict) and options.get("mode") == "explicit")
