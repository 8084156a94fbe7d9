"""The three requests that try one sample, what they may cost, and sending them within a budget."""

import math
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from typing import NamedTuple

from providers.profiles.prices import cost
from providers.profiles.profile import Profile
from providers.prompt import Prompt
from providers.replies.usage import Usage
from providers.util.hashing import digest
from proxy.settings import Settings
from proxy.settings.planning import PlanningSettings
from proxy.verify.answers import AnswerFile, Cost, SavedAnswer
from proxy.verify.sampling import Sample

_MARGIN = 1.4  # our count of tokens is made without the model's vocabulary
_BETAS = "anthropic-beta"


@dataclass(frozen=True, slots=True)
class Ask:
    """One request to the provider."""

    key: str
    sample: Sample
    prompt: Prompt
    headers: Mapping[str, str]

    @property
    def ceiling(self) -> Cost:
        """Its cost if nothing is read from the cache, and the answer runs to its limit."""
        prompt, tokens = self.prompt, math.ceil(self.prompt.tokens * _MARGIN)
        output, long = prompt.dialect.output_limit(prompt), tokens * any(prompt.marks)
        usages = Usage(plain=tokens, output=output), Usage(0, 0, tokens, long, output)
        return max((cost_of(self.sample.profile, usage) for usage in usages), key=lambda each: each.dollars)


class Trial(NamedTuple):
    """In the order of sending."""

    original: Ask
    edited: Ask
    again: Ask  # the original once more, to see how far the model agrees with itself


class SpendingLimit(NamedTuple):
    """The most that a run may spend. None is no limit."""

    dollars: float | None
    tokens: int | None

    def covers(self, amount: Cost) -> bool:
        return amount.dollars <= (self.dollars or math.inf) and amount.tokens <= (self.tokens or math.inf)


def cost_of(profile: Profile, usage: Usage) -> Cost:
    return Cost(usage.input + usage.output, cost(profile, usage) or 0.0)


def make_trials(samples: Sequence[Sample], settings: Settings, max_output: int) -> list[Trial]:
    """An edited prompt holds random marks, so its answer is filed under what decides the edits.

    The original's answers hold under any settings, and are paid for once.
    """
    planning = settings.model_dump_json(include={*PlanningSettings.model_fields, "profiles"})
    planned_by = digest(version("prefixd"), planning)
    return [_make_trial(sample, planned_by, max_output) for sample in samples]


def _make_trial(sample: Sample, planned_by: bytes, max_output: int) -> Trial:
    call, upstream = sample.call, sample.upstream
    request = digest(sample.id, upstream.entry.url, str(max_output))
    betas = {_BETAS: call.headers[_BETAS]} if _BETAS in call.headers else {}
    original, edited = (each.dialect.trial_call(each, max_output) for each in (call.prompt, sample.edited))
    edited_key = digest(request, planned_by, upstream.kind, *sample.kinds)
    return Trial(
        Ask(digest(request, "original").hex(), sample, original, betas),
        Ask(edited_key.hex(), sample, edited, betas | sample.headers),
        Ask(digest(request, "again").hex(), sample, original, betas),
    )


def spent_on(trials: Sequence[Trial], answers: AnswerFile) -> Cost:
    return sum((answer.cost for trial in trials for ask in trial if (answer := answers.get(ask.key))), Cost())


def most_to_finish(trials: Sequence[Trial], answers: AnswerFile) -> Cost:
    return sum((ask.ceiling for trial in trials for ask in _unanswered(trial, answers)), Cost())


async def run_trials(
    trials: Sequence[Trial],
    answers: AnswerFile,
    budget: SpendingLimit,
    send: Callable[[Ask], Awaitable[SavedAnswer]],
    advance: Callable[[Cost], None],
) -> bool:
    """False if the budget ran out. It counts earlier runs, and no trial begins that could pass it."""
    spent = spent_on(trials, answers)
    for trial in trials:
        while asks := _unanswered(trial, answers):
            if not budget.covers(spent + most_to_finish([trial], answers)):
                return False
            answers.add(answer := await send(asks[0]))
            spent += answer.cost
        advance(spent)
    return True


def _unanswered(trial: Trial, answers: AnswerFile) -> list[Ask]:
    first = answers.get(trial.original.key)
    if first and not first.action.is_answer:
        return []  # there is nothing to compare with
    return [ask for ask in trial if not answers.get(ask.key)]
