"""Estimate what a request would have been billed without prefixd."""

from planners.caching.misses import Observation
from planners.context import PlanContext
from planners.conversation.turn import SHORT, DirectEnd
from planners.edits.model import Edits
from planners.edits.records import is_stated, live
from planners.edits.system_text import LINE_BYTES
from planners.sharing.gains import shared_as_received
from providers.profiles.profile import Profile
from providers.prompt import Prompt
from providers.replies.usage import Usage
from providers.util.hashing import digest

_MOST_ENDS = 8
_CHARS_A_TOKEN = 4
_ANOTHER_CACHE = ("cache_key_changed", "provider_changed", "model_changed", "projection_changed")


def written_ends(context: PlanContext, seen: Observation, lifetime: int | None) -> tuple[DirectEnd, ...]:
    """The lengths of this history at which the provider would hold an entry, after this request.

    Those under other tools or instructions stay, for a client may go back and forth between a few.
    """
    prompt, held = context.prompt, _held_ends(context, seen, lifetime)
    fixed = _opening(prompt, context.profile)
    lengths = {end.messages for end in held if end.fixed == fixed}
    lengths.update(_marked_ends(prompt, context.profile))
    ends = [end for end in held if end.fixed != fixed]
    ends += [DirectEnd(length, fixed, context.now) for length in sorted(lengths)[-_MOST_ENDS // 2 :]]
    return tuple(ends[-_MOST_ENDS:])


def direct_usage(
    context: PlanContext,
    seen: Observation,
    edits: Edits,
    sent: Prompt,
    usage: Usage,
    *,
    hit_ratio: float,
    lifetime: int | None,
    fixed_is_warm: bool,
) -> Usage:
    """`usage` is that of `sent`; `hit_ratio` is the share of an expected hit that came."""
    prompt, profile = context.prompt, context.profile
    scale = usage.input / (sent.tokens or 1)
    common = prompt.fixed_tokens if fixed_is_warm else _steady_tokens(context, seen, edits, lifetime)
    previous = context.match.previous
    if previous and _is_recent(context, previous.time, lifetime):
        common = max(common, seen.tokens)
    if seen.lane != "tools":
        common = max(common, shared_as_received(context, fixed_is_warm))
    if seen.reset == "settings_changed" and profile.cache != "markers":
        common = 0
    if usage.cache_read and sent.fixed_digest == prompt.fixed_digest:  # the provider has shown what it holds
        common = max(common, min(round(usage.cache_read / scale), prompt.fixed_tokens))
    fixed = _opening(prompt, context.profile)
    held = [end.messages for end in _held_ends(context, seen, lifetime) if end.fixed == fixed]
    hit, covered = _cached(prompt, profile, common, held)
    uncached = _uncached_instructions(prompt, profile)
    hit, covered = max(0, hit - uncached), max(0, covered - uncached)
    read = int(hit * scale * hit_ratio) // profile.block_tokens * profile.block_tokens
    read = read if read >= profile.min_tokens else 0
    written = max(0, int(covered * scale) - read) if covered * scale >= profile.min_tokens else 0
    long = written if profile.long_lifetime and profile.long_lifetime.seconds == lifetime else 0
    # Without prefixd the client would have to put its records in the prompt itself, at best at the end.
    stated = (
        sum(len(record.body) for record in live(edits.records).values() if is_stated(record)) / _CHARS_A_TOKEN
    )
    plain = max(0, round((prompt.tokens + stated) * scale) - read - written)
    return Usage(plain, read, written, long, usage.output, usage.reasoning, "estimated")


def _uncached_instructions(prompt: Prompt, profile: Profile) -> int:
    if profile.instructions_cached or not prompt.system:
        return 0
    return prompt.system[0].tokens if prompt.dialect.instructions_as_message(prompt.system[0].raw) else 0


def _cached(prompt: Prompt, profile: Profile, common: int, held: list[int]) -> tuple[int, int]:
    """The tokens that would be read, and those that would be read or written, by our own count."""
    if profile.cache == "automatic":
        return max(common, prompt.fixed_tokens + prompt.messages.tokens_before(max(held)) if held else 0), 0
    tools, system, messages = prompt.prefix_tools, prompt.system, prompt.messages
    fixed_marks = [tools.tokens_before(index + 1) for index in tools.marked]
    fixed_marks += [tools.tokens + system.tokens_before(index + 1) for index in system.marked]
    marks = _marked_ends(prompt, profile)
    covered = max(fixed_marks, default=0)
    if marks:
        covered = prompt.fixed_tokens + messages.tokens_before(marks[-1])
    if found := [end for end in held if _is_found(prompt, profile, marks, end)]:
        return prompt.fixed_tokens + messages.tokens_before(max(found)), covered
    return max((mark for mark in fixed_marks if mark <= common), default=0), covered


def _steady_tokens(context: PlanContext, seen: Observation, edits: Edits, lifetime: int | None) -> int:
    """How much of instructions that change, with the tools before them, was sent lately just as it is."""
    prompt, traffic = context.prompt, context.traffic
    before = context.match.previous or context.match.parent
    uses = [*(traffic.used.values() if traffic else ()), *([before.time] if before else ())]
    if seen.lane == "tools" or not (uses and _is_recent(context, max(uses), lifetime)):
        return 0
    system, earlier = context.system, edits.pin.base if edits.pin else context.earlier_lines
    changed = system.changed_since(before.values if before else traffic.values if traffic else b"")
    length = 0  # of the unchanged text in the segment at hand
    for number, line in enumerate(system.lines):
        length = length if number and line.segment == system.lines[number - 1].segment else 0
        is_new = bool(earlier) and not earlier.startswith(line.id, number * LINE_BYTES)
        if is_new or any(slot.id in changed for slot in line.slots):
            whole = sum(len(each.text) + 1 for each in system.lines if each.segment == line.segment)
            within = prompt.system[line.segment].tokens * length // whole
            return prompt.prefix_tools.tokens + prompt.system.tokens_before(line.segment) + within
        length += len(line.text) + 1
    return 0


def _opening(prompt: Prompt, profile: Profile) -> bytes:
    """Names all that precedes the history. Only with markers is the tool choice a part of that."""
    settings = prompt.dialect.settings_digest(prompt, with_tool_choice=profile.cache == "markers")
    return digest(prompt.fixed_digest, settings)[:SHORT]


def _is_recent(context: PlanContext, time: float, lifetime: int | None) -> bool:
    return lifetime is None or context.now - time <= lifetime


def _held_ends(context: PlanContext, seen: Observation, lifetime: int | None) -> list[DirectEnd]:
    previous, parent = context.match.previous, context.match.parent
    if previous is None and parent and parent.model == context.model:
        previous = parent  # a fork would find what its parent wrote
    if previous is None or seen.reset in _ANOTHER_CACHE:
        return []
    shared = seen.messages or previous.received.shared_messages(context.prompt.messages)
    return [
        end
        for end in previous.direct_ends
        if end.messages <= shared and _is_recent(context, end.time, lifetime)
    ]


def _marked_ends(prompt: Prompt, profile: Profile) -> list[int]:
    marks = [index + 1 for index in prompt.messages.marked]
    return [*marks, len(prompt.messages)] if _writes_newest(prompt, profile) else marks


def _is_found(prompt: Prompt, profile: Profile, marks: list[int], end: int) -> bool:
    """An entry is of use only if the provider looks back that far from a marker."""
    mark = next((mark for mark in marks if mark >= end), None)
    if mark is None:
        return False
    between = prompt.messages[end:mark]
    if profile.cache == "markers":
        return sum(segment.positions for segment in between) < profile.look_back
    turns = sum(segment.role in ("user", "tool") for segment in between)
    return not between or (_writes_newest(prompt, profile) and turns <= profile.look_back)


def _writes_newest(prompt: Prompt, profile: Profile) -> bool:
    if profile.cache == "markers":
        return bool(prompt.dialect.request_marks(prompt))
    return not prompt.dialect.cache_options(prompt).explicit
