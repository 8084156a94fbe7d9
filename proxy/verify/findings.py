"""From the answers to the figures: how often they agree, and whether the edits make a difference."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec import Struct

from proxy.verify.actions import Action, same_action, same_tools
from proxy.verify.answers import AnswerFile, Cost
from proxy.verify.sampling import Survey
from proxy.verify.trials import Trial, spent_on

_Z = 1.96  # for intervals of 95%
_SIGNIFICANT = 0.05


class Share(Struct, frozen=True):
    """How many of the samples agree with the original's first answer, with Wilson's interval."""

    agree: int
    low: float
    high: float


class Agreement(Struct, frozen=True):
    """How often the edited prompt, and the original asked again, gave the original's first answer."""

    edited: Share
    original: Share  # its second answer
    p_value: float  # the chance of the edited prompt falling this far behind, if it made no difference
    differs: bool


class KindFindings(Struct, frozen=True):
    """The samples that hold one kind of edit, perhaps beside others."""

    name: str
    calls: int  # in the recording
    samples: int
    action: Agreement
    tools: Agreement | None  # of the tools alone; None if no answer called one


class Difference(Struct, frozen=True):
    """A call on which the edited prompt led to another action."""

    line: int
    kinds: tuple[str, ...]
    asked: str  # the end of the newest message
    original: str
    edited: str
    again: str
    original_agrees: bool  # with itself, so that the edit is the likely cause


class Findings(Struct, frozen=True):
    """The result of a run of `prefixd verify`."""

    kinds: list[KindFindings]
    differences: list[Difference]
    skipped: dict[str, int]  # edited calls that were not compared, by reason
    spent: Cost
    complete: bool


class _Answered(NamedTuple):
    trial: Trial
    original: Action
    edited: Action
    again: Action


def summarise(survey: Survey, trials: Sequence[Trial], answers: AnswerFile, *, complete: bool) -> Findings:
    answered, skipped = [], Counter(survey.skipped)
    for trial in trials:
        original, edited, again = (answers.get(ask.key) for ask in trial)
        if original and original.action.refusal:
            skipped[f"the provider refused the original: {original.action.refusal}"] += 1
        elif original and not original.action.is_answer:
            skipped["the original got an empty answer; raise --max-output"] += 1
        elif original and edited and again:
            answered.append(_Answered(trial, original.action, edited.action, again.action))
    calls, kinds = Counter(kind for sample in survey.samples for kind in sample.kinds), []
    for name in sorted(calls):
        if own := [each for each in answered if name in each.trial.edited.sample.kinds]:
            with_tools = any(each.original.calls or each.edited.calls for each in own)
            tools = _agreement(own, same_tools) if with_tools else None
            kinds.append(KindFindings(name, calls[name], len(own), _agreement(own, same_action), tools))
    differences = [_difference(each) for each in answered if not same_action(each.original, each.edited)]
    differences.sort(key=lambda each: (not each.original_agrees, each.line))
    return Findings(kinds, differences, dict(skipped), spent_on(trials, answers), complete)


def share(agree: int, count: int) -> Share:
    centre, spread = agree + _Z**2 / 2, _Z * math.sqrt(agree * (count - agree) / count + _Z**2 / 4)
    low, high = (round(edge / (count + _Z**2), 4) for edge in (max(0, centre - spread), centre + spread))
    return Share(agree, low, high)


def sign_test(worse: int, better: int) -> float:
    """One-sided and exact, over the samples on which only one of the two agrees."""
    count = worse + better
    return sum(math.comb(count, wins) for wins in range(worse, count + 1)) / (1 << count)


def _agreement(answered: Sequence[_Answered], same: Callable[[Action, Action], bool]) -> Agreement:
    pairs = Counter((same(each.original, each.edited), same(each.original, each.again)) for each in answered)
    both, worse, better = pairs[True, True], pairs[False, True], pairs[True, False]
    chance, count = sign_test(worse, better), len(answered)
    return Agreement(share(both + better, count), share(both + worse, count), chance, chance < _SIGNIFICANT)


def _difference(answered: _Answered) -> Difference:
    sample = answered.trial.edited.sample
    prompt = sample.call.prompt
    asked = " ".join(part.text for part in prompt.dialect.parts(prompt.messages[-1].raw))
    original, edited, again = map(str, (answered.original, answered.edited, answered.again))
    steady = same_action(answered.original, answered.again)
    return Difference(sample.call.place.number, sample.kinds, asked[-200:], original, edited, again, steady)
