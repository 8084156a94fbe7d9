"""Choose where cache markers pay, around any that the client placed itself.

A token is billed as written once, however many markers follow it. So only the last marker costs
anything, and the others are free ways to be found again.
"""

from itertools import islice

from planners.caching.write_policy import WritePolicy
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
)
from providers.prompt import Prompt

_DOUBT = 0.7  # a marker under the minimum does no harm, and our count may be low
_RECENT = 3  # a client that marks one of its last messages looks after its own tail


def add_breakpoints(context: PlanContext, policy: WritePolicy, draft: Draft) -> Draft:
    profile = context.profile
    if profile.cache == "automatic" or not context.hints.caching:
        return draft
    placement = _Placement(context, policy, draft)
    return placement.markers(draft) if profile.cache == "markers" else placement.breakpoints(draft)


class _Placement:
    def __init__(self, context: PlanContext, policy: WritePolicy, draft: Draft) -> None:
        self.context, self.policy, self.draft = context, policy, draft
        self.prompt = prompt = draft.prompt
        self.profile, self.dialect, self.messages = context.profile, prompt.dialect, prompt.messages
        self.theirs = list(marked_places(prompt))
        self.write_limit = Place(MESSAGES, len(prompt.messages))
        if policy.write_limit and not self.dialect.request_marks(prompt):
            self.write_limit = max(
                [policy.write_limit, *self.theirs]
            )  # before the client's last, ours are free

    def markers(self, draft: Draft) -> Draft:
        """Nothing is cached without a marker."""
        prompt, marks, long = self.prompt, self.prompt.marks, self.profile.long_lifetime
        wanted = [*self._lasting(), *self._newest(), *self._earlier(), *self._fixed(self.write_limit)]
        wanted += [*self._before_closing(), *self._fallbacks()]
        places = self._chosen([place for place in wanted if place < self.write_limit], len(marks))
        if long and self.policy.long_ttl and not any(marks) and (marks or places):
            prompt = add_markers(set_lifetimes(prompt, long.name), places, "markers", long.name)
            return _with_markers(draft, prompt, places, "long_ttl")
        for place in places:
            prompt = add_markers(prompt, [place], "markers", self._lifetime_before_theirs(place))
        return _with_markers(draft, prompt, places)

    def breakpoints(self, draft: Draft) -> Draft:
        """The provider writes the newest turn by itself, but a shared prefix only at a breakpoint."""
        options = self.dialect.cache_options(self.prompt)
        if self.theirs or options.given:
            return draft
        one_shot, long = self.context.one_shot, self.profile.long_lifetime
        wanted = self._fixed(self.write_limit if one_shot else Place(MESSAGES, 0))
        # Before reasoning that is bound to its prefix, a breakpoint that moves might count as an edit.
        if self.profile.bound_reasoning == "no" or (one_shot and not self.context.has_reasoning):
            wanted += [*self._lasting(), *self._before_records(), *self._earlier(), *self._fallbacks()]
        places = self._chosen(wanted, 1)
        prompt = add_markers(self.prompt, places, "breakpoints", "")
        if one_shot and prompt.tokens >= self.profile.min_tokens:
            prompt = self.dialect.with_cache_options(prompt, mode="explicit")
            return _with_markers(draft, prompt, places, "explicit_cache")
        may_be_long = self.policy.long_ttl and not self.policy.write_limit
        if long and may_be_long and not options.has_retention:
            return _with_markers(
                draft, self.dialect.with_cache_options(prompt, ttl=long.name), places, "long_ttl"
            )
        return _with_markers(draft, prompt, places)

    def _newest(self) -> list[Place]:
        end = self._before_our_records(len(self.messages))
        looked_after = any(place >= (MESSAGES, end - _RECENT) for place in self.theirs)
        if self.context.one_shot or looked_after or self.dialect.request_marks(self.prompt):
            return []
        return self._ending(end)

    def _lasting(self) -> list[Place]:
        """The end of what a client that rewrites its history has left alone."""
        write_limit = self.policy.write_limit
        return self._ending(write_limit.position) if write_limit and write_limit.lane == MESSAGES else []

    def _before_records(self) -> list[Place]:
        """A record may be withheld from the next request, if that could be someone else's."""
        end = self._before_our_records(len(self.messages))
        at_risk = end < len(self.messages) and not self.context.match.proven
        return self._ending(end) if at_risk and not self.context.one_shot else []

    def _before_closing(self) -> list[Place]:
        """A prefill or a closing instruction is seldom sent again."""
        end = own_end = self._before_our_records(len(self.messages))
        while end and self.messages[end - 1].role in ("assistant", "system"):
            end -= 1
        return self._ending(self._before_our_records(end)) if end < own_end and self._newest() else []

    def _earlier(self) -> list[Place]:
        """The end of what was sent before, if it is too far back to be found from the newest marker."""
        shared = self.policy.shared_messages
        distance = sum(segment.positions for segment in self.messages[shared:]) if shared else 0
        if distance < self.profile.look_back - _RECENT:
            return []
        return self._ending(self._before_our_records(shared))

    def _fixed(self, before: Place) -> list[Place]:
        """The end of the instructions, or failing that of the tools."""
        too_short = self.prompt.fixed_tokens < self.profile.min_tokens * _DOUBT
        if too_short or any(place.lane == SYSTEM for place in self.theirs):
            return []
        for lane in (SYSTEM, TOOLS):
            run = lanes_of(self.prompt)[lane]
            for index in reversed(range(len(run))):
                if run[index].markable and (lane, index) < before:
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

    def _chosen(self, wanted: list[Place], taken: int) -> list[Place]:
        free = [place for place in dict.fromkeys(wanted) if place not in self.theirs]
        if self.dialect.request_marks(self.prompt):
            free = [place for place in free if place != (MESSAGES, len(self.messages) - 1)]
        return free[: max(0, self.profile.max_markers - taken)]

    def _lifetime_before_theirs(self, place: Place) -> str:
        """A longer lifetime may not follow a shorter one."""
        later = [segment_at(self.prompt, other).marks[0] for other in self.theirs if other > place]
        return next(iter(later + self.dialect.request_marks(self.prompt)), "")


def _with_markers(draft: Draft, prompt: Prompt, places: list[Place], *names: str) -> Draft:
    return draft.with_prompt(prompt, *(["breakpoints"] if places else []), *names)
