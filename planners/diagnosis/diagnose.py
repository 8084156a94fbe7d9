"""Diagnose one answered call. Each remedy is priced on top of those before it, so nothing counts twice."""

from collections.abc import Iterator

from msgspec.structs import replace

from planners.caching.misses import Observation, as_last_seen
from planners.caching.traffic import fixed_is_warm
from planners.conversation.chain import ChainedPlan
from planners.diagnosis.findings import Diagnosis, Location, Opportunity, locate, name_template
from planners.diagnosis.losses import LineChanges, changed_fixed_tokens, compare_lines, resent_history_tokens
from planners.diagnosis.pricing import CacheUse, Prices
from planners.diagnosis.reach import planned_reach, planned_write
from planners.diagnosis.remedies import Prospect, find_prospects
from planners.edits.system_text import SystemText
from planners.plan import Plan
from planners.sharing.gains import LEAST_GAIN, shared_as_received
from planners.sharing.template import recurring_lines, related
from providers.profiles.prices import Charge
from providers.profiles.profile import Profile

_NOISE = 0.04  # of a prompt: by so much our count of a prefix can differ from the provider's
_UNAVOIDABLE = ("none", "cold_start", "compaction")


def diagnose(plan: Plan, charge: Charge, reset: str, earlier_lines: bytes) -> Diagnosis:
    """`earlier_lines` are those of the previous request's instructions, if they were others."""
    context = plan.context
    is_plain_hit = reset == "none" and charge.usage.cache_read and context.hints.mode != "observe"
    if is_plain_hit and not plan.received.lane:
        return Diagnosis(opportunities=_set_up(context.profile))
    return _Call(plan, charge, reset, earlier_lines).diagnose()


def diagnose_chained(plan: ChainedPlan, charge: Charge, reset: str, earlier_lines: bytes) -> Diagnosis:
    """The provider holds the history, so all of it could have been read."""
    before, found = plan.before, _set_up(plan.profile)
    if before is None or reset == "none":
        return Diagnosis(opportunities=found)
    system, prices = SystemText(plan.prompt), Prices(plan.profile, charge)
    changes = compare_lines(system, before, earlier_lines)
    recoverable = before.tokens - changed_fixed_tokens(before.sent, plan.prompt, system, changes)
    use, at = prices.reported_use(plan.sent.tokens), _locate_break(plan.sent, system, changes)
    tokens, saving = _gain(prices, use, use.reading(prices.readable(recoverable)))
    if tokens >= LEAST_GAIN:
        template = name_template(line for n, line in enumerate(system.lines) if n not in changes.new)
        found.insert(0, Opportunity(reset, template, tokens, saving, at))
    return Diagnosis(at.line, tokens, saving, found)


class _Call:
    """Tokens are the provider's, unless they are said to be ours."""

    def __init__(self, plan: Plan, charge: Charge, reset: str, earlier_lines: bytes) -> None:
        self.plan, self.usage, self.reset = plan, charge.prompt_usage, reset
        self.context = context = replace(plan.context, earlier_lines=earlier_lines)
        self.before = before = as_last_seen(context.match)
        self.prices, self.scale = (
            Prices(context.profile, charge),
            self.usage.input / (plan.draft.prompt.tokens or 1),
        )
        has_changed = before and "stable_changed" in (reset, plan.received.reset)
        self.changes = (
            compare_lines(context.system, before, earlier_lines) if before and has_changed else LineChanges()
        )
        self.at = _locate_break(plan.received, context.system, self.changes)
        self.expected = self._expected_hit()

    def diagnose(self) -> Diagnosis:
        use = self.prices.reported_use(self.expected)
        recoverable = self._recoverable()
        lost, cost = (
            _gain(self.prices, use, use.reading(recoverable)) if recoverable is not None else (None, None)
        )
        found = list(self._opportunities(use, recoverable or 0))
        named = [each if each.template else replace(each, template=self._template()) for each in found]
        return Diagnosis(self.at.line, lost, cost, [*named, *_set_up(self.context.profile)])

    def _opportunities(self, actual: CacheUse, recoverable: int) -> Iterator[Opportunity]:
        context, prices, use = self.context, self.prices, actual
        reach, prospects, is_explained = 0.0, list[Prospect](), False
        if context.hints.caching:
            reach, prospects = planned_reach(context, proven=context.match.proven), [*find_prospects(context)]
            use = actual.reading(self._readable(reach))
        if context.hints.caching and context.hints.mode == "observe":
            use = self._use(Prospect("plan", reach, planned_write(context, self.plan.turn)), use)
            yield from self._of_planning(actual, use)
        unremedied = use if context.hints.mode == "observe" else actual
        for prospect in prospects:
            after = self._use(prospect, use)
            tokens, saving = _gain(prices, use, after)
            if tokens >= LEAST_GAIN and prices.saving(use, after) > 0:
                use, is_explained = after, True
                if not prospect.is_in_force:
                    saving = prices.dollars(0) if prospect.only_writes else saving
                    at = prospect.at if prospect.at.lane else self.at
                    yield Opportunity(prospect.kind, prospect.template, tokens, saving, at)
        if is_explained:
            return
        # Planning would not have helped with the provider's own miss.
        unremedied = actual if self.reset == "provider_miss" else unremedied
        tokens, saving = _gain(prices, unremedied, unremedied.reading(recoverable))
        if tokens >= LEAST_GAIN and self.reset not in _UNAVOIDABLE:
            yield Opportunity(self.reset, "", tokens, saving, self.at)
        elif not use.read:
            yield from self._under_minimum(max([reach, *(p.read for p in prospects)]) * self.scale)

    def _of_planning(self, actual: CacheUse, planned: CacheUse) -> Iterator[Opportunity]:
        """Writes count against it, so that the sum over calls is what `plan` mode would bring."""
        prices = self.prices
        if self.reset == "provider_miss" or prices.profile.cache == "automatic":
            actual = actual.reading(prices.readable(self.expected))
        if abs(prices.saving(actual, planned)) >= max(LEAST_GAIN / 2, self.usage.input * _NOISE):
            yield Opportunity("plan", "", *_gain(prices, actual, planned))

    def _under_minimum(self, repeated: float) -> Iterator[Opportunity]:
        """It has a price only where filling up to the minimum is within reach, and serves other callers."""
        prices, least = self.prices, self.context.profile.min_tokens
        if not (self.usage.input < least or LEAST_GAIN <= repeated < least):
            return
        filled = CacheUse(repeated, resent=least - repeated)
        is_near = self.context.match.previous is None and repeated >= least / 2
        saving = max(0, prices.saving(CacheUse(), filled)) if is_near else 0
        yield Opportunity("under_minimum", "", round(repeated), prices.dollars(saving))

    def _use(self, prospect: Prospect, before: CacheUse) -> CacheUse:
        use = before.reading(self._readable(prospect.read))
        if prospect.write_end is None:
            return use
        written = max(0, self._readable(prospect.write_end) - use.read)
        return CacheUse(use.read, written, prospect.resent * self.scale)

    def _readable(self, our_tokens: float) -> int:
        return self.prices.readable(our_tokens * self.scale)

    def _expected_hit(self) -> float:
        """Of the prompt as it was sent, on a cache that needs no markers."""
        context, before = self.context, self.before
        common = 0 if before and before.has_expired(context.now) else self.plan.sent.tokens
        is_warm = fixed_is_warm(context, context.prompt, "received")
        shared = max(context.prompt.fixed_tokens * is_warm, shared_as_received(context, is_warm))
        return (
            max(common, shared if self.reset in ("cold_start", "stable_changed", "ttl_expired") else 0)
            * self.scale
        )

    def _recoverable(self) -> int | None:
        """All that the request before had sent too. None if there was no reset to lose it by."""
        before, sent = self.before, self.plan.draft.prompt
        if before is None or self.reset in ("none", "cold_start"):
            return None
        history = resent_history_tokens(before.sent, sent.messages)
        changed = changed_fixed_tokens(before.sent, sent, self.context.system, self.changes)
        ours = sent.fixed_tokens - changed + history
        if self.plan.sent.lane == "messages" and ours <= self.plan.sent.tokens:
            return 0  # the client replaced only what it had added last
        is_whole = not changed and before.sent.shared_messages(sent.messages) == before.sent.count
        return (
            self.prices.readable(min(before.tokens, self.usage.input)) if is_whole else self._readable(ours)
        )

    def _template(self) -> str:
        lines, sharing = self.context.system.lines, self.context.shared_instructions
        if sharing and not sharing.same and (peers := related(sharing.others)):
            return name_template(lines[number] for number in sorted(recurring_lines(sharing.text, peers)))
        return name_template(line for number, line in enumerate(lines) if number not in self.changes.new)


def _gain(prices: Prices, before: CacheUse, after: CacheUse) -> tuple[int, float | None]:
    return round(after.read - before.read), prices.dollars(prices.saving(before, after))


def _locate_break(seen: Observation, system: SystemText, changes: LineChanges) -> Location:
    if seen.lane == "stable" and changes.first is not None:
        at = locate(seen.lane, system.lines, changes.first)
        if at.segment == seen.segment:
            return at
    return Location(seen.lane, seen.segment)


def _set_up(profile: Profile) -> list[Opportunity]:
    return [Opportunity(f"unknown_{profile.unknown}")] if profile.unknown else []
