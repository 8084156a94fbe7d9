"""What a reader of a replay's figures must know about how they came to be."""

from collections.abc import Iterator, Mapping, Sequence

from proxy.replay.assumptions import Assumptions
from proxy.replay.calls import Skipped
from proxy.replay.runner import Replayed
from proxy.settings import Settings

_MODELS_NAMED = 3


class Notes:
    """Counts where the recording was silent, batch by batch."""

    def __init__(self, settings: Settings, assumed: Assumptions) -> None:
        self._settings, self._assumed = settings, assumed
        self._agents, self._failed = set[str](), set[str]()
        self._untimed = self._silent = self._stateful = 0

    def add(self, replayed: Sequence[Replayed]) -> None:
        for call, results, _ in replayed:
            self._agents |= {call.logged.agent} if call.logged else set()
            self._untimed += not call.timed
            self._silent += not (call.said if call.output_tokens is None else call.output_tokens)
            self._stateful += bool(call.prompt.dialect.held_history(call.prompt.fields))
            self._failed.update(*(each.report.planner_errors for each in results.values() if each.report))

    def written(self, priced_as: Mapping[str, str], skipped: Skipped) -> list[str]:
        return [*self._method(), *self._prices(priced_as), *self._gaps(), *_skipped(skipped)]

    def _method(self) -> Iterator[str]:
        assumed = self._assumed
        counts = "the logs' token counts" if self._agents else f"{assumed.bytes_per_token:g} bytes to a token"
        yield (
            f"The provider is simulated, with {counts}. Answers are the "
            "recorded ones, so this shows cost, and not how a model would do after a compaction."
        )
        if self._agents:
            yield (
                f"The system prompt and tools of {' and '.join(sorted(self._agents))} are sized from the "
                "logged usage, so nothing that prefixd could mend in them is counted. Dollars are API "
                "prices, which a subscription does not pay."
            )
        if not assumed.expiry:
            yield "Cache entries never expire."
        if not assumed.price_tiers:
            yield "Long prompts are billed at the base rates."
        if not assumed.output:
            yield "Only input is billed."
        if self._settings.summariser != "none":
            yield "A model's summaries are not simulated."

    def _prices(self, priced_as: Mapping[str, str]) -> Iterator[str]:
        for model, listed in sorted(pair for pair in priced_as.items() if pair[1]):
            yield f"{model} is not in the price list, and is priced as {listed}. Set `rates` in `profiles`."
        if unpriced := sorted(model for model, listed in priced_as.items() if not listed):
            names = ", ".join(unpriced[:_MODELS_NAMED]) + " and others" * (len(unpriced) > _MODELS_NAMED)
            yield (
                f"No price is known for {names}: a million input tokens are counted as $1. "
                "Try --model or --upstream-kind."
            )

    def _gaps(self) -> Iterator[str]:
        assumed = self._assumed
        for calls, what in (
            (self._untimed * assumed.expiry, f"had no time, and went {assumed.gap:g} s apart (--gap)"),
            (self._silent * assumed.output, "had no answer in the file, so no output is billed for them"),
            (self._stateful, "left the history with the provider; only the new turn is billed"),
        ):
            if calls:
                yield f"{counted(calls, 'call')} {what}."
        if self._failed:
            names = ", ".join(sorted(self._failed))
            yield f"These planners failed, and their requests went out without them: {names}."


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _skipped(skipped: Skipped) -> Iterator[str]:
    counts = (
        (skipped.bad, "bad line", ""),
        (skipped.unfinished, "half-written last line", ""),
        (skipped.other, "line", " with no part of a call"),
        (skipped.copies, "call", " copied from another session"),
        (skipped.incomplete, "call", " logged without usage, model or prompt"),
        (skipped.files, "file", " of another kind"),
    )
    if phrases := [counted(number, noun) + rest for number, noun, rest in counts if number]:
        yield f"Skipped: {', '.join(phrases)}."
