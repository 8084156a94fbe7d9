"""Place cache markers where they pay, around any that the client placed itself.

A token is billed as written once, however many markers follow it. So only the last marker costs
anything, and the others are free ways to be found again.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from msgspec import structs

from planners.finishers.bearings import Bearings
from planners.render import Draft
from planners.situation import Situation
from providers import rawjson
from providers.hashing import digest_bytes
from providers.prompt import Prompt, Run

_DOUBT = 0.7  # a marker under the minimum does no harm, and our count may be low
_RECENT = 3  # a client that marks one of its last messages looks after its own tail
_TOOLS, _SYSTEM, _MESSAGES = range(3)


class _Place(NamedTuple):
    lane: int
    position: int


def finish(situation: Situation, bearings: Bearings, draft: Draft) -> Draft:
    profile = situation.profile
    if profile.cache == "automatic" or not situation.hints.caching:
        return draft
    placing = _Placing(situation, bearings, draft.prompt)
    return placing.markers(draft) if profile.cache == "markers" else placing.breakpoints(draft)


class _Placing:
    def __init__(self, situation: Situation, bearings: Bearings, prompt: Prompt) -> None:
        self.situation, self.bearings, self.prompt = situation, bearings, prompt
        self.profile, self.dialect, self.messages = situation.profile, prompt.dialect, prompt.messages
        self.runs = (prompt.tools, prompt.system, prompt.messages)
        self.theirs = [_Place(lane, index) for lane, run in enumerate(self.runs) for index in run.marked]

    def markers(self, draft: Draft) -> Draft:
        """Nothing is cached without a marker."""
        marks = self.prompt.marks
        places = self._chosen(
            [*self._newest(), *self._earlier(), *self._fixed(), *self._fallbacks()], len(marks)
        )
        prompt, long = self.prompt, self.profile.long_lifetime
        if long and self.bearings.long_ttl and not any(marks):
            return self._amended(
                draft, self._marked(self._retimed(prompt, long.name), places, long.name), places, "long_ttl"
            )
        for place in places:
            prompt = self._marked(prompt, [place], self._lifetime_before_theirs(place))
        return self._amended(draft, prompt, places)

    def breakpoints(self, draft: Draft) -> Draft:
        """The provider writes the newest turn by itself, but a shared prefix only at a breakpoint."""
        if self.theirs or self.prompt.value("prompt_cache_options"):
            return draft
        wanted = self._fixed()
        if self.profile.bound_reasoning == "no":  # else a breakpoint that moves might count as an edit
            wanted += [*self._before_records(), *self._earlier(), *self._fallbacks()]
        places = self._chosen(wanted, 1)
        prompt, long = self._marked(self.prompt, places, ""), self.profile.long_lifetime
        if self.situation.one_shot and prompt.tokens >= self.profile.min_tokens:
            return self._amended(
                draft, self.dialect.with_cache_options(prompt, mode="explicit"), places, "explicit_cache"
            )
        if long and self.bearings.long_ttl and not self.prompt.value("prompt_cache_retention"):
            return self._amended(
                draft, self.dialect.with_cache_options(prompt, ttl=long.name), places, "long_ttl"
            )
        return self._amended(draft, prompt, places)

    # Where a marker is wanted

    def _newest(self) -> list[_Place]:
        looked_after = any(
            place.lane == _MESSAGES and place.position >= self._own_end() - _RECENT for place in self.theirs
        )
        if self.situation.one_shot or looked_after or self.dialect.request_marks(self.prompt):
            return []
        return self._ending(self._own_end())

    def _before_records(self) -> list[_Place]:
        """A record may be withheld from the next request, if that could be someone else's."""
        at_risk = self._own_end() < len(self.messages) and not self.situation.lineage.certain
        return self._ending(self._own_end()) if at_risk and not self.situation.one_shot else []

    def _earlier(self) -> list[_Place]:
        """The end of what was sent before, if it is too far back to be found from the newest marker."""
        shared = self.bearings.shared
        distance = sum(segment.positions for segment in self.messages[shared:]) if shared else 0
        if distance < self.profile.look_back - _RECENT:
            return []
        while shared and self.messages[shared - 1].ours == "records":
            shared -= 1
        return self._ending(shared)

    def _fixed(self) -> list[_Place]:
        situation = self.situation
        never_seen_again = situation.one_shot and situation.habit is None and situation.novel.one_shot
        if never_seen_again or any(place.lane == _SYSTEM for place in self.theirs):
            return []
        if self.prompt.fixed_tokens < self.profile.min_tokens * _DOUBT:
            return []
        places = (
            _Place(lane, i)
            for lane in (_SYSTEM, _TOOLS)
            for i in reversed(range(len(self.runs[lane])))
            if self.runs[lane][i].markable
        )
        return list(islice(places, 1))

    def _fallbacks(self) -> list[_Place]:
        """Ends that outlast a rewritten tail, the next question after worked examples, or the next cut."""
        lineage, compaction = self.situation.lineage, self.bearings.edits.compaction
        ends = list(islice(self.messages.exchanges(), 2)) if self.bearings.rewrites else []
        if (
            lineage.parent
            and lineage.previous is None
            and lineage.reach < len(self.situation.prompt.messages)
        ):
            ends.append(lineage.reach)
        if compaction and not compaction.items:
            ends.append(compaction.cut.start)
        return [place for end in ends for place in self._ending(min(end, len(self.messages)))]

    def _own_end(self) -> int:
        end = len(self.messages)
        while end and self.messages[end - 1].ours == "records":
            end -= 1
        return end

    def _ending(self, end: int) -> list[_Place]:
        """The last place that can take a marker among the first `end` messages."""
        tokens = (self.prompt.fixed_tokens + self.messages.tokens_before(end)) * self.bearings.scale
        if tokens < self.profile.min_tokens * _DOUBT:
            return []
        return list(islice(self._markable(end), 1))

    def _markable(self, end: int) -> Iterator[_Place]:
        return (
            _Place(_MESSAGES, i)
            for i in range(end - 1, max(end - 1 - _RECENT, -1), -1)
            if self.messages[i].markable
        )

    def _chosen(self, wanted: list[_Place], taken: int) -> list[_Place]:
        free = [place for place in dict.fromkeys(wanted) if place not in self.theirs]
        if self.dialect.request_marks(self.prompt):
            free = [place for place in free if place != (_MESSAGES, len(self.messages) - 1)]
        return free[: max(0, self.profile.max_markers - taken)]

    # Writing them

    def _lifetime_before_theirs(self, place: _Place) -> str:
        """A longer lifetime may not follow a shorter one."""
        later = [
            ttl
            for other in self.theirs
            if other > place
            for ttl in self.runs[other.lane][other.position].marks
        ]
        return next(iter(later + self.dialect.request_marks(self.prompt)), "")

    def _marked(self, prompt: Prompt, places: list[_Place], ttl: str) -> Prompt:
        for place in places:
            raw = self.runs[place.lane][place.position].raw
            raw = (
                self.dialect.marked(raw, self.profile.cache, ttl)
                if place.lane != _TOOLS
                else self.dialect.marked_tool(raw, ttl)
            )
            prompt = _remarked(prompt, place, raw, (ttl,))
        return prompt

    def _retimed(self, prompt: Prompt, ttl: str) -> Prompt:
        for place in self.theirs:
            segment = self.runs[place.lane][place.position]
            prompt = _remarked(
                prompt, place, self.dialect.retimed(segment.raw, ttl), (ttl,) * len(segment.marks)
            )
        if self.dialect.request_marks(prompt):
            marker = rawjson.replaced(prompt.fields["cache_control"], ("ttl",), rawjson.dumps(ttl))
            prompt = prompt.with_field("cache_control", marker)
        return prompt

    def _amended(self, draft: Draft, prompt: Prompt, places: list[_Place], *names: str) -> Draft:
        return draft.amended(prompt, *(["breakpoints"] if places else []), *names)


def _remarked(prompt: Prompt, place: _Place, raw: bytes, marks: tuple[str, ...]) -> Prompt:
    runs = [prompt.tools, prompt.system, prompt.messages]
    segments = runs[place.lane][:]
    segments[place.position] = structs.replace(
        segments[place.position], raw=raw, key=digest_bytes(raw), size=len(raw), marks=marks
    )
    runs[place.lane] = Run(segments)
    return replace(prompt, tools=runs[0], system=runs[1], messages=runs[2])
