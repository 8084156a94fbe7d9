"""Sums over calls, and the one definition of savings and hit rate."""

from operator import add
from typing import Any

from msgspec import Struct
from msgspec.structs import astuple

from proxy.report import Report

NANO = 10**9  # money is summed in whole nanodollars, since the store's counters are integers


class Totals(Struct, frozen=True, gc=False, omit_defaults=True):
    calls: int = 0
    failed: int = 0
    unpriced: int = 0
    compactions: int = 0
    plain: int = 0
    cache_read: int = 0
    cache_write: int = 0
    output: int = 0
    reasoning: int = 0
    cost: int = 0
    direct_cost: int = 0
    misses: int = 0
    miss_cost: int = 0
    prevented: int = 0
    own_calls: int = 0  # our own calls' share of `calls`, the input tokens and `cost`
    own_input: int = 0
    own_read: int = 0
    own_cost: int = 0
    pause_savings: int = 0

    @classmethod
    def of(cls, report: Report) -> "Totals":
        usage, own, cost = report.usage, report.own, nanos(report.cost)
        direct = cost if report.cost is None or report.direct_cost is None else nanos(report.direct_cost)
        is_new = not report.billed_late
        return cls(
            calls=int(is_new),
            failed=int(is_new and failed(report)),
            unpriced=int(report.unpriced),
            compactions=int(is_new and report.compacted),
            plain=usage.plain,
            cache_read=usage.cache_read,
            cache_write=usage.cache_write,
            output=usage.output,
            reasoning=usage.reasoning,
            cost=cost,
            direct_cost=0 if own else direct,
            misses=int(is_new and missed(report)),
            miss_cost=nanos(report.miss_cost) if missed(report) else 0,
            prevented=int(is_new and prevented(report)),
            own_calls=int(own),
            own_input=usage.input if own else 0,
            own_read=usage.cache_read if own else 0,
            own_cost=cost if own else 0,
            pause_savings=nanos(report.pause_savings),
        )

    def __add__(self, other: "Totals") -> "Totals":
        return Totals(*map(add, astuple(self), astuple(other)))

    def figures(self) -> dict[str, Any]:
        """The public form: dollars, or None where no call had a price."""
        asked = self.plain + self.cache_read + self.cache_write - self.own_input
        priced = self.cost > 0 or self.direct_cost > 0 or not self.unpriced
        saved = self.direct_cost - self.cost
        money = {
            "cost": self.cost,
            "own_cost": self.own_cost,
            "estimated_direct_cost": self.direct_cost,
            "estimated_savings": saved,
            "estimated_pause_savings": self.pause_savings,
            "estimated_miss_cost": self.miss_cost,
        }
        return {
            **{name: getattr(self, name) for name in _COUNTS},
            **{name: amount / NANO if priced else None for name, amount in money.items()},
            "estimated_savings_share": saved / self.direct_cost if self.direct_cost else None,
            "hit_rate": (self.cache_read - self.own_read) / asked if asked else None,
        }


_COUNTS = (
    *("calls", "own_calls", "failed", "unpriced", "compactions", "misses", "prevented"),
    *("plain", "cache_read", "cache_write", "output", "reasoning"),
)


def failed(report: Report) -> bool:
    return not 200 <= report.status < 300 or report.ending.startswith("stream_")


def missed(report: Report) -> bool:
    """A refused call wrote and read no cache, so it is no miss."""
    return report.reset != "none" and not report.own and not failed(report)


def prevented(report: Report) -> bool:
    return report.reset == "none" and report.received_reset != "none" and not failed(report)


def nanos(dollars: float | None) -> int:
    return round(dollars * NANO) if dollars else 0
