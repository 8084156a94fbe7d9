"""A model of a provider's prompt cache: one machine, which forgets an entry only when its lifetime ends."""

from collections.abc import Hashable, Iterator, Sequence
from math import inf
from typing import NamedTuple

from providers.profiles.profile import Lifetime, Profile
from providers.prompt import Prompt
from providers.replies.usage import Usage
from providers.util.loose_json import as_text
from proxy.replay.blocks import Block

_FIRST_READ, _LATEST_READ = 2, 50  # the explicit breakpoints at which a provider looks
_ENDLESS = Lifetime("", 1 << 62)


class _Entry(NamedTuple):
    until: float
    lifetime: Lifetime


class _Points(NamedTuple):
    """The blocks after which the provider looks for an entry, and those after which it writes one."""

    reads: Sequence[int]
    writes: dict[int, Lifetime]


class Cache:
    def __init__(self) -> None:
        self._entries: dict[int, _Entry] = {}

    def serve(
        self,
        owner: Hashable,
        prompt: Prompt,
        blocks: list[Block],
        sizes: list[int],
        profile: Profile,
        now: float,
    ) -> Usage:
        """`sizes` are the tokens up to the end of each block. Requests with one `owner` share entries."""
        key = prompt.dialect.cache_key(prompt) if profile.cache_key == "partitions" else None
        prefixes = _prefixes(hash((owner, key)), blocks)
        if profile.cache == "automatic":
            read = self._reuse_any(prefixes, sizes, profile, now)
            return Usage(plain=sizes[-1] - read, cache_read=read)
        points = (_marker_points if profile.cache == "markers" else _breakpoints)(prompt, blocks, profile)
        writes = {at: lifetime for at, lifetime in points.writes.items() if sizes[at] >= profile.min_tokens}
        long_end = max((sizes[at] for at in writes if writes[at] == profile.long_lifetime), default=0)
        found = [at for at in points.reads if self._until(prefixes[at]) > now]
        if long_end and profile.cache == "breakpoints":  # making an entry last longer is paid as a write
            lasting = [at for at in found if self._entries[prefixes[at]].lifetime == profile.long_lifetime]
            found = [at for at in found if sizes[at] > long_end or at in lasting]
        read = max((sizes[at] for at in found), default=0)
        for at in found:
            self._renew(prefixes[at], profile, now)
        for at, lifetime in writes.items():
            if self._until(prefixes[at]) < now + lifetime.seconds:
                self._entries[prefixes[at]] = _Entry(now + lifetime.seconds, lifetime)
        written = max(0, max((sizes[at] for at in writes), default=0) - read)
        return Usage(sizes[-1] - read - written, read, written, max(0, long_end - read))

    def _reuse_any(self, prefixes: list[int], sizes: list[int], profile: Profile, now: float) -> int:
        known = next((at for at, prefix in enumerate(prefixes) if self._until(prefix) <= now), len(prefixes))
        lifetime = profile.lifetime or _ENDLESS
        self._entries.update(dict.fromkeys(prefixes, _Entry(now + lifetime.seconds, lifetime)))
        read = sizes[known - 1] // profile.block_tokens * profile.block_tokens if known else 0
        return read if read >= profile.min_tokens else 0

    def _until(self, prefix: int) -> float:
        entry = self._entries.get(prefix)
        return entry.until if entry else -inf

    def _renew(self, prefix: int, profile: Profile, now: float) -> None:
        """A hit restarts a marker's own lifetime, but a breakpoint's long one only if that is asked for."""
        until, lifetime = self._entries[prefix]
        granted = lifetime if profile.cache == "markers" else _lifetime(profile, "")
        self._entries[prefix] = _Entry(max(until, now + granted.seconds), lifetime)


def _prefixes(root: int, blocks: list[Block]) -> list[int]:
    return [root := hash((root, block.identity)) for block in blocks]


def _lifetime(profile: Profile, name: str) -> Lifetime:
    long = profile.long_lifetime
    return long if long and name == long.name else profile.lifetime or _ENDLESS


def _marker_points(prompt: Prompt, blocks: list[Block], profile: Profile) -> _Points:
    marks = {at: block.mark for at, block in enumerate(blocks) if block.mark is not None}
    for name in prompt.dialect.request_marks(prompt):
        marks.setdefault(len(blocks) - 1, name)
    reads = [at for mark in marks for at in _looked_back(blocks, mark, profile)]
    return _Points(reads, {at: _lifetime(profile, name) for at, name in marks.items()})


def _looked_back(blocks: list[Block], at: int, profile: Profile) -> Iterator[int]:
    """A run of tool calls may take up one position, and so may a run of results."""
    positions, merged = profile.look_back, ("call", "result") if profile.merges_tool_runs else ()
    while at >= 0 and positions:
        yield at
        kind = blocks[at].kind
        at -= 1
        positions -= not (kind == "settings" or (kind in merged and blocks[at].kind == kind))


def _breakpoints(prompt: Prompt, blocks: list[Block], profile: Profile) -> _Points:
    options = prompt.dialect.cache_options(prompt)
    marked = [at for at, block in enumerate(blocks) if block.mark is not None]
    reads, writes = marked[:_FIRST_READ] + marked[-_LATEST_READ:], marked
    if not options.explicit:
        opening, turns = _implicit_points(blocks)
        reads += opening + turns[-profile.look_back - 1 :]
        writes = marked + (opening + turns)[-1:]
    default = as_text(options.ttl)
    latest = writes[-profile.max_markers :]
    return _Points(reads, {at: _lifetime(profile, blocks[at].mark or default) for at in latest})


def _implicit_points(blocks: list[Block]) -> tuple[list[int], list[int]]:
    """The end of the opening instructions, if any; then of each user message and each run of results."""
    start = next((at for at, block in enumerate(blocks) if block.role not in ("", "system")), len(blocks))
    opening = [start - 1] if blocks[start - 1].role == "system" else []
    roles = [block.role for block in blocks] + [""]
    turns = [
        at
        for at, block in enumerate(blocks)
        if block.ends_message and (block.role == "user" or (block.role == "tool" and roles[at + 1] != "tool"))
    ]
    return opening, turns
