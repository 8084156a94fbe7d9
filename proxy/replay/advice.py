"""What a replay's figures come to, in words: its headline, and advice on each mode and option."""

from collections.abc import Iterator
from datetime import date

from proxy.journal.wording import dollars
from proxy.replay.choices import ECONOMY, KEEP_WARM, OPTIONS, PLAN, Mode, Option
from proxy.replay.notes import counted
from proxy.replay.runner import MODES
from proxy.replay.summary import Advice, Figures, Recorded, Totals
from proxy.settings import Settings
from proxy.settings.planning import PlanningSettings

_CLOSE_ENOUGH = 0.1  # of the recorded bill
_LEAST_SHARE = 0.0005


def write_headline(figures: Figures) -> list[str]:
    ways, recorded = figures.total.ways(), figures.total.recorded()
    savings = ", and ".join(
        f"{mode} {_effect(ways[mode].saved, ways[mode].answered_direct_bill)}" for mode in MODES
    )
    lines = [f"Against {dollars(ways['direct'].bill)} going direct, {savings}."]
    if any(way.refused for way in ways.values()):
        through = " and ".join(f"{ways[mode].refused or 'none'} in {mode} mode" for mode in MODES)
        lines = [
            f"Of {counted(figures.total.calls, 'call')}, the provider refuses "
            f"{ways['direct'].refused or 'none'} going direct; through prefixd, {through}.",
            f"On the calls that are answered both ways, {savings}.",
        ]
    return [*lines, *([_trust(recorded, figures)] if recorded and recorded.bill else [])]


def give_advice(figures: Figures, settings: Settings) -> list[Advice]:
    ways = figures.total.ways()
    return [
        *(_on_mode(mode, ways[mode.name], ways["direct"], settings) for mode in (PLAN, ECONOMY)),
        *(_on_option(option, figures, settings) for option in OPTIONS),
    ]


def _trust(recorded: Recorded, figures: Figures) -> str:
    days = dict.fromkeys(str(date.fromtimestamp(time)) for time in (figures.first, figures.last))
    when = f" of {' to '.join(days)}" if figures.first else ""
    error = figures.total.direct_bill / recorded.bill - 1
    side = (
        f"{abs(error):.1%} {'below' if error < 0 else 'above'} that"
        if abs(error) >= _LEAST_SHARE
        else "the same"
    )
    warning = "" if abs(error) < _CLOSE_ENOUGH else ", so take the savings as rough"
    return (
        f"The usage in the logs{when} comes to {dollars(recorded.bill)}, "
        f"and the simulated direct bill is {side}{warning}."
    )


def _on_mode(mode: Mode, totals: Totals, direct: Totals, settings: Settings) -> Advice:
    verdict = _effect(totals.saved, totals.answered_direct_bill)
    if (rescued := direct.refused - totals.refused) > 0:
        verdict = f"answers {counted(rescued, 'more call')}, and on the others {verdict}"
    command = _command(settings, mode=mode.name)
    return Advice(mode.name, totals.saved, verdict, mode.does, mode.gives_up, command)


def _on_option(option: Option, figures: Figures, settings: Settings) -> Advice:
    value, saved = getattr(settings, option.setting), _saved_by(option, figures, settings)
    verdict = f"{_effect(saved, figures.total.direct_bill)} {'as part of' if value else 'on top of'} plan"
    if not (saved or option.name in figures.tried):
        verdict = f"saves nothing here: {option.idle}"
    advised = value or option.on
    if value and saved < 0:
        advised, verdict = type(option.on)(), f"{verdict}; this command turns it off"
    command = _command(settings, mode=PLAN.name, **{option.setting: advised})
    return Advice(option.name, saved, verdict, option.does, option.gives_up, command)


def _saved_by(option: Option, figures: Figures, settings: Settings) -> float:
    is_on = getattr(settings, option.setting)
    if option.may_matter or not is_on:
        return figures.options[option.name].saved * (1 if is_on else -1) or 0.0
    keep_warm = _saved_by(KEEP_WARM, figures, settings) if settings.keep_warm_calls else 0
    return round(figures.total.ways()[PLAN.name].pause_savings - keep_warm, 6)


def _effect(saved: float, base: float) -> str:
    if abs(saved) <= base * _LEAST_SHARE:
        return "saves nothing"
    share = f" ({abs(saved) / base:.1%})" if base else ""
    return f"saves {dollars(saved)}{share}" if saved > 0 else f"costs {dollars(-saved)}{share} more"


def _command(settings: Settings, **changes: object) -> str:
    """With the planning settings that were tried. Others may hold secrets, and do not bear on the figures."""
    return " ".join(["prefixd serve", *_flags(settings.model_copy(update=changes))])


def _flags(settings: Settings) -> Iterator[str]:
    for name, field in PlanningSettings.model_fields.items():
        value, flag = getattr(settings, name), name.replace("_", "-")
        if value != field.default:
            yield f"--{'' if value else 'no-'}{flag}" if isinstance(value, bool) else f"--{flag} {value}"
