"""Place cache markers within the write policy, around any that the client placed itself.

A token is billed as written once, however many markers follow it. So only the last marker costs
anything, and the others are free ways to be found again.
"""

from itertools import islice

from msgspec.structs import replace

from planners.caching.write_policy import WritePolicy, find_provisional
from planners.context import PlanContext
from planners.draft import Draft
from providers.markers import (
    MESSAGES,
    SYSTEM,
    TOOLS,
    Place,
    add_markers,
    lanes_of,
    marked_places,
    segment_at,
    set_lifetimes,
    shared_ends,
)
from providers.prompt import Prompt

_DOUBT = 0.7  # a marker under the minimum does no harm, and our count may be low
_RECENT = 3  # a client that marks one of its last messages looks after its own tail
_FLOATING_DEPTH = 200  # messages among which text that we will move again is looked for


def add_breakpoints(context: PlanContext, policy: WritePolicy, draft: Draft) -> Draft:
    profile = context.profile
    if profile.cache == "automatic" or not context.hints.caching:
        return draft
    placement = _Placement(context, policy, draft)
    if context.continues_call:
        return placement.repeat()
    return placement.markers() if profile.cache == "markers" else placement.breakpoints()


class _Placement:
    def __init__(self, context: PlanContext, policy: WritePolicy, draft: Draft) -> None:
        self.context, self.policy, self.draft = context, policy, draft
        self.prompt = prompt = draft.prompt
        self.profile, self.dialect, self.messages = context.profile, prompt.dialect, prompt.messages
        self.theirs = list(marked_places(prompt))
        self.last = Place(MESSAGES, len(prompt.messages) - 1)
        if policy.last_write and not self.dialect.request_marks(prompt):
            self.last = max([policy.last_write, *self.theirs])  # before the client's last, ours are free

    def markers(self) -> Draft:
        """Nothing is cached without a marker."""
        wanted = [
            *self._last_write(),
            *self._newest(),
            *self._earlier(),
            *(self._before_records() if find_provisional(self.context, self.draft) is not None else []),
            *self._before_moved(),
            *self._shared(),
        ]
        places = self._choose([*wanted, *self._before_closing(), *self._fallbacks()], len(self.prompt.marks))
        return self._mark(places, self.policy.pauses.long)

    def repeat(self) -> Draft:
        """The markers of the call that this one continues."""
        turn = self.context.continued_turn
        if turn is None or turn.sent.shared_messages(self.messages) < turn.sent.count:
            return self.draft
        return self._mark([Place(*place) for place in turn.markers], turn.long_ttl)

    def _mark(self, places: list[Place], long_ttl: bool) -> Draft:
        prompt, marks, long = self.prompt, self.prompt.marks, self.profile.long_lifetime
        if long and long_ttl and not any(marks) and (marks or places):
            prompt = add_markers(set_lifetimes(prompt, long.name), places, "markers", long.name)
            return self._with_markers(prompt, places, "long_ttl")
        for place in places:
            prompt = add_markers(prompt, [place], "markers", self._lifetime_before_theirs(place))
        return self._with_markers(prompt, places)

    def breakpoints(self) -> Draft:
        """The provider writes the newest turn by itself, but a shared prefix only at a breakpoint."""
        options, long = self.dialect.cache_options(self.prompt), self.profile.long_lifetime
        if self.theirs or options.given:
            return self.draft
        # Before reasoning that is bound to its prefix, a breakpoint that moves might count as an edit.
        may_move = self.profile.bound_reasoning == "no" or (
            self.policy.last_write and not self.context.has_reasoning
        )
        explicit = bool(may_move and self.policy.last_write) and self.prompt.tokens >= self.profile.min_tokens
        wanted = self._shared()
        if may_move:
            wanted = [*self._last_write(), *self._earlier(always=explicit), *self._before_moved(), *wanted]
            wanted += [*self._before_records(), *self._fallbacks()]
        places = self._choose(wanted, 0 if explicit else 1)
        prompt = add_markers(self.prompt, places, "breakpoints", "")
        if explicit:
            return self._with_markers(
                self.dialect.with_cache_options(prompt, mode="explicit"), places, "explicit_cache"
            )
        if long and self.policy.pauses.long and not options.has_retention:
            return self._with_markers(
                self.dialect.with_cache_options(prompt, ttl=long.name), places, "long_ttl"
            )
        return self._with_markers(prompt, places)

    def _newest(self) -> list[Place]:
        end = self._before_our_records(len(self.messages))
        looked_after = any(place[:2] >= (MESSAGES, end - _RECENT) for place in self.theirs)
        if self.policy.last_write or looked_after or self.dialect.request_marks(self.prompt):
            return []
        return self._ending(end)

    def _last_write(self) -> list[Place]:
        last = self.policy.last_write
        if last is None or last.lane != MESSAGES or last in shared_ends(self.prompt):
            return []
        return self._ending(last.position + 1)

    def _shared(self) -> list[Place]:
        """The ends of what other conversations have too, longest first."""
        ends = [place for place in (*shared_ends(self.prompt), *self._fixed()) if place <= self.last]
        return sorted(
            ends, key=lambda place: (place.lane == MESSAGES and not self.context.opens, [-n for n in place])
        )

    def _before_moved(self) -> list[Place]:
        """Text that stands beside an earlier turn will be gone from there when it changes."""
        edits = self.draft.edits
        if not (edits.moved_opening or (edits.rearranged and edits.rearranged.at)):
            return []
        recent = reversed(range(max(0, len(self.messages) - _FLOATING_DEPTH), len(self.messages)))
        return next((self._ending(index) for index in recent if self.messages[index].is_moved), [])

    def _before_records(self) -> list[Place]:
        """What we put in the newest exchange may be gone from the next request."""
        end = self.draft.newest_records
        return self._ending(end) if end else []

    def _before_closing(self) -> list[Place]:
        """A prefill or a closing instruction is seldom sent again."""
        end = own_end = self._before_our_records(len(self.messages))
        while end and self.messages[end - 1].role in ("assistant", "system"):
            end -= 1
        return self._ending(self._before_our_records(end)) if end < own_end and self._newest() else []

    def _earlier(self, *, always: bool = False) -> list[Place]:
        """The end of what was written before, if the provider would not find it from the newest marker."""
        previous, written = self.context.match.previous, self.policy.shared_messages
        if previous and previous.unwritten and previous.written:
            written = min(written, previous.written)
        between = (
            self.messages[written : self.last.position + 1] if written and self.last.lane == MESSAGES else []
        )
        positions = sum(segment.positions for segment in between)
        if not self.profile.merges_tool_runs:
            positions += sum(len(segment.calls[1:]) + len(segment.results[1:]) for segment in between)
        if not always and positions < self.profile.look_back - _RECENT:
            return []
        return self._ending(self._before_our_records(written))

    def _fixed(self) -> list[Place]:
        """The end of the instructions, or failing that of the tools."""
        too_short = self.prompt.fixed_tokens < self.profile.min_tokens * _DOUBT
        if too_short or any(place.lane == SYSTEM for place in self.theirs):
            return []
        for lane in (SYSTEM, TOOLS):
            segments = lanes_of(self.prompt)[lane]
            for index in reversed(range(len(segments))):
                if segments[index].markable and Place(lane, index) <= self.last:
                    return [Place(lane, index)]
        return []

    def _fallbacks(self) -> list[Place]:
        """Ends that outlast a rewritten tail, the next question after worked examples, or the next cut."""
        match, compaction = self.context.match, self.draft.edits.compaction
        ends = list(islice(self.messages.exchanges(), 2)) if self.policy.rewrites_tail else []
        branches_off = match.parent and match.previous is None
        if branches_off and match.shared_messages < len(self.context.prompt.messages):
            ends.append(match.shared_messages)
        if compaction and not compaction.items:
            ends.append(compaction.cut.start)
        return [place for end in ends for place in self._ending(min(end, len(self.messages)))]

    def _before_our_records(self, end: int) -> int:
        while end and self.messages[end - 1].ours == "records":
            end -= 1
        return end

    def _ending(self, end: int) -> list[Place]:
        """The last place that can take a marker among the first `end` messages."""
        tokens = (self.prompt.fixed_tokens + self.messages.tokens_before(end)) * self.draft.scale
        if tokens < self.profile.min_tokens * _DOUBT:
            return []
        recent = reversed(range(max(0, end - _RECENT), end))
        return [Place(MESSAGES, index) for index in recent if self.messages[index].markable][:1]

    def _choose(self, wanted: list[Place], taken: int) -> list[Place]:
        free = [place for place in dict.fromkeys(wanted) if place <= self.last and place not in self.theirs]
        if self.dialect.request_marks(self.prompt):
            free = [place for place in free if place != Place(MESSAGES, len(self.messages) - 1)]
        return free[: max(0, self.profile.max_markers - taken)]

    def _lifetime_before_theirs(self, place: Place) -> str:
        """A longer lifetime may not follow a shorter one."""
        later = [segment_at(self.prompt, other).marks[0] for other in self.theirs if other > place]
        return next(iter(later + self.dialect.request_marks(self.prompt)), "")

    def _with_markers(self, prompt: Prompt, places: list[Place], *names: str) -> Draft:
        draft = self.draft.with_prompt(prompt, *(["breakpoints"] if places else []), *names)
        return replace(draft, markers=tuple(places))
