"""Check that an edited prompt breaks no rule of its dialect that the client's own request kept."""

from collections.abc import Iterator

from providers.profiles.profile import Profile
from providers.prompt import Prompt
from providers.util.hashing import digest


class InvalidEdit(Exception):
    """Our edit would have the provider refuse the request."""


def check_history(received: Prompt, sent: Prompt) -> None:
    if sent.messages is not received.messages:
        _refuse(_history_faults(sent), _history_faults(received))


def is_valid_history(received: Prompt, sent: Prompt) -> bool:
    return set(_history_faults(sent)) <= set(_history_faults(received))


def check_markers(received: Prompt, sent: Prompt, profile: Profile) -> None:
    if profile.cache == "markers":
        _refuse(_marker_faults(sent, profile), _marker_faults(received, profile))


def _refuse(ours: Iterator[str], theirs: Iterator[str]) -> None:
    faults = set(ours)
    if faults and (faults := faults - set(theirs)):
        raise InvalidEdit(", ".join(sorted(faults)))


def _history_faults(prompt: Prompt) -> Iterator[str]:
    messages, dialect = prompt.messages, prompt.dialect
    waiting: set[str] = set()
    made: set[str] = set()
    before, after_reasoning = "", False
    for segment in messages:
        role = segment.role
        if waiting and role != "tool" and not role == before == "assistant":
            yield "a call without its result"
            waiting.clear()
        for call in segment.results:
            if call in waiting:
                waiting.remove(call)
            else:
                yield "a late result" if call in made else _dangling(call)
        if segment.calls or segment.hosted_calls:
            waiting.update(segment.calls)
            made.update(segment.calls, segment.hosted_calls)
        for call in segment.hosted_results:
            if call not in made:
                yield _dangling(call)
        if after_reasoning and role != "assistant":
            yield "reasoning without its follower"
        if dialect.system_must_precede_reply:
            misplaced = role == "system" and before in ("", "assistant")
            if misplaced or (before == "system" and role in ("user", "tool")):
                yield "a misplaced system message"
        before, after_reasoning = role, segment.reasoning and dialect.reasoning_stands_alone
    if waiting:
        yield "a call without its result"
    if not messages:
        yield "no messages"


def _dangling(call: str) -> str:
    """One of the client's own must not excuse another of ours. The id itself stays out of the log."""
    return f"a result without its call ({digest(call)[:4].hex()})"


def _marker_faults(prompt: Prompt, profile: Profile) -> Iterator[str]:
    marks = prompt.marks
    if len(marks) > profile.max_markers:
        yield "too many markers"
    is_long = [bool(ttl) and ttl != (profile.lifetime.name if profile.lifetime else "") for ttl in marks]
    if is_long != sorted(is_long, reverse=True):
        yield "a longer lifetime after a shorter one"
