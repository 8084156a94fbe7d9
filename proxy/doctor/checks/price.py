"""A model's price, from the costs that the provider stated for the other checks' calls."""

import math
from collections.abc import AsyncIterator, Sequence
from fractions import Fraction

from msgspec.structs import asdict, replace

from providers.profiles.prices import rates_for
from providers.profiles.profile import Rates
from proxy.doctor.findings import Finding
from proxy.doctor.prober import Answer, Prober

_CHECK = "price"
_TOLERANCE = 0.02
_PLAIN, _READ, _WRITE, _OUTPUT = range(4)


async def check_price(prober: Prober) -> AsyncIterator[Finding]:
    profile = prober.profile
    stated = [answer for answer in prober.answers if answer.reply.cost is not None and answer.tokens]
    if not stated:
        yield _without_stated_cost(prober)
    elif profile.rates and all(_agree(prober.list_cost(each.reply), each.reply.cost or 0) for each in stated):
        yield Finding(_CHECK, "ok", f"the stated costs agree with {_describe(profile.rates[0])}")
    elif rates := _fit_rates(prober, stated):
        yield Finding(_CHECK, "ok", f"the stated costs come to {_describe(rates[0])}", {"rates": rates})
    else:
        text = "the stated costs, which prefixd counts, fit neither the profile nor any one price a token"
        yield Finding(_CHECK, "cannot tell", text)


def _without_stated_cost(prober: Prober) -> Finding:
    if prober.profile.rates:
        text = f"the upstream states no cost; the profile has {_describe(prober.profile.rates[0])}"
        return Finding(_CHECK, "cannot tell", text)
    if prober.is_free:
        return Finding(_CHECK, "ok", "none, as for any server of your own")
    return Finding(_CHECK, "cannot tell", "none is known or stated; set `rates` to see costs in dollars")


def _describe(rates: Rates) -> str:
    return f"${rates.input:g} in, ${rates.cache_read:g} read and ${rates.output:g} out, a million tokens"


def _agree(one: float, other: float) -> bool:
    return math.isclose(one, other, rel_tol=_TOLERANCE, abs_tol=1e-9)


def _fit_rates(prober: Prober, answers: Sequence[Answer]) -> tuple[Rates, ...]:
    """Those that explain every stated cost. What no call used keeps its proportion to the price of input."""
    usages = [answer.reply.usage for answer in answers if answer.reply.usage]
    rows = [(usage.plain, usage.cache_read, usage.cache_write, usage.output) for usage in usages]
    costs = [answer.reply.cost or 0 for answer in answers]
    used = [column for column in range(4) if any(row[column] for row in rows)]
    # A count that is the same in every call could not be told from a fee for each.
    varies = all(len({row[column] for row in rows}) > 1 for column in (_PLAIN, _OUTPUT))
    if not (varies and len(set(rows)) > len(used)):
        return ()
    solved = _least_squares([[row[column] for column in used] for row in rows], costs)
    fitted = {column: _rounded(rate * 1e6) for column, rate in zip(used, solved, strict=False)}
    explained = (sum(row[column] * rate for column, rate in fitted.items()) / 1e6 for row in rows)
    if not (fitted and min(fitted.values()) >= 0 and all(map(_agree, explained, costs))):
        return ()
    known = rates_for(prober.profile, 0)
    scale = fitted[_PLAIN] / known.input if known.input else 1
    tiers = [_scaled(tier, scale) for tier in prober.profile.rates or (known,)]
    read, write = fitted.get(_READ, tiers[0].cache_read), fitted.get(_WRITE, tiers[0].cache_write)
    first = Rates(fitted[_PLAIN], read, write, max(write, tiers[0].cache_write_long), fitted[_OUTPUT])
    return (first, *tiers[1:])


def _scaled(rates: Rates, scale: float) -> Rates:
    prices = {name: _rounded(rate * scale) for name, rate in asdict(rates).items() if name != "above"}
    return replace(rates, **prices)


def _least_squares(rows: Sequence[Sequence[int]], totals: Sequence[float]) -> list[float]:
    """By elimination on the normal equations. Empty if the rows do not tell their columns apart."""
    table = [[*map(Fraction, row), Fraction(total)] for row, total in zip(rows, totals, strict=True)]
    size = len(rows[0])
    system = [
        [sum((row[i] * row[j] for row in table), Fraction()) for j in range(size + 1)] for i in range(size)
    ]
    for at in range(size):
        if not (pivot := system[at][at]):
            return []
        unit = [value / pivot for value in system[at]]
        system = [[a - row[at] * b for a, b in zip(row, unit, strict=True)] for row in system]
        system[at] = unit
    return [float(row[-1]) for row in system]


def _rounded(rate: float) -> float:
    return float(f"{round(rate, 5):.4g}") + 0  # which turns -0.0 into 0.0
