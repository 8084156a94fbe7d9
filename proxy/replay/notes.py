"""What a reader of a replay's figures must know about how they came to be."""

from collections.abc import Iterator, Sequence

from proxy.replay.assumptions import Assumptions
from proxy.replay.runner import MODES, Replayed
from proxy.replay.summary import compared
from proxy.settings import Settings

_MODELS_NAMED = 3


def notes_on(replayed: Sequence[Replayed], settings: Settings, assumed: Assumptions) -> list[str]:
    return [*_method(settings, assumed), *_gaps(replayed, assumed), *_outcomes(replayed)]


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _method(settings: Settings, assumed: Assumptions) -> Iterator[str]:
    yield (
        f"The provider is simulated, with {assumed.bytes_per_token:g} bytes to a token. Answers are the "
        "recorded ones, so this shows cost, and not how a model would do after a compaction."
    )
    if not assumed.expiry:
        yield "Cache entries never expire."
    if not assumed.price_tiers:
        yield "Long prompts are billed at the base rates."
    if not assumed.output:
        yield "Only input is billed."
    if settings.summariser != "none" or settings.keep_warm_calls:
        yield "Summaries and keep-warm calls are not simulated."


def _gaps(replayed: Sequence[Replayed], assumed: Assumptions) -> Iterator[str]:
    calls = [each.call for each in replayed]
    if unpriced := sorted({each.call.model for each in replayed if not each.priced}):
        names = ", ".join(unpriced[:_MODELS_NAMED]) + " and others" * (len(unpriced) > _MODELS_NAMED)
        yield (
            f"No price is known for {names}: a million input tokens are counted as $1. "
            "Try --model or --upstream-kind."
        )
    if assumed.expiry and (untimed := sum(not call.timed for call in calls)):
        yield f"{counted(untimed, 'call')} had no time, and went {assumed.gap:g} s apart (--gap)."
    if silent := sum(not (call.said if call.output_tokens is None else call.output_tokens) for call in calls):
        yield f"{counted(silent, 'call')} had no answer in the file, so no output is billed for them."
    if stateful := sum(bool(call.prompt.dialect.held_history(call.prompt.fields)) for call in calls):
        yield f"{counted(stateful, 'call')} left the history with the provider; only the new turn is billed."


def _outcomes(replayed: Sequence[Replayed]) -> Iterator[str]:
    answered = [each for each in replayed if all(result.usage for result in each.results.values())]
    if len(answered) < len(replayed):
        note = "Refused calls, such as those past the window, cost nothing."
        ways = compared(answered)
        if ways["direct"].bill:
            ratios = ", ".join(f"{mode} {ways[mode].ratio:.3f}" for mode in MODES)
            note += f" On the {counted(len(answered), 'call')} answered every way, the ratios are: {ratios}."
        yield note
    reports = [result.report for each in replayed for result in each.results.values() if result.report]
    if failed := sorted({name for report in reports for name in report.planner_errors}):
        yield f"These planners failed, and their requests went out without them: {', '.join(failed)}."
