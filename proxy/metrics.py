"""Prometheus metrics. Every label comes from settings, from a fixed list, or from a capped set."""

import os
import re
from collections.abc import Sequence
from typing import Any, Generic, TypeVar

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    generate_latest,
    multiprocess,
)

from proxy.logs import log_request
from proxy.report import Report
from proxy.upstream.breaker import STATES, State

Metric = TypeVar("Metric", Counter, Gauge, Histogram)
MULTIPROCESS_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"
_MAX_MODELS = 64
_MAX_SERIES = 2000
_MODEL = re.compile(r"[\w.:/@-]{1,80}", re.ASCII)
_CALL_SECONDS = (0.05, 0.1, 0.25, 0.5, 1, 2, 4, 8, 15, 30, 60, 120, 300, 600)
_OUR_SECONDS = (0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)


class Family(Generic[Metric]):
    """A metric whose children are found by one dict look-up, and whose series cannot grow without end."""

    def __init__(self, metric: Metric) -> None:
        self._metric: Metric = metric
        self._children: dict[tuple[object, ...], Metric] = {}

    def labels(self, *values: object) -> Metric:
        child = self._children.get(values)
        if child is None:
            if len(self._children) >= _MAX_SERIES:
                values = ("other",) * len(values)
            child = self._children[values] = self._metric.labels(*values)
        return child


class Metrics:
    """One worker's metrics."""

    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        ProcessCollector(registry=self._registry)
        self._models: set[str] = set()
        self._refusals: dict[tuple[int, str], int] = {}
        self._define_calls()
        self._define_planning()
        self._define_shell()

    def _define_calls(self) -> None:
        counter, call = self._counter, ("upstream", "model", "origin")
        self._requests = counter("requests", "Planned calls.", *call, "dialect", "status", "ending")
        self._seconds = self._histogram(
            "request_seconds", "A whole call.", _CALL_SECONDS, "upstream", "dialect"
        )
        self._first_token = self._histogram(
            "first_token_seconds", "Time to a stream's first content.", _CALL_SECONDS, "upstream", "dialect"
        )
        self._tokens = counter("tokens", "Tokens by how they are billed.", *call, "class")
        self._reasoning = counter("reasoning_tokens", "The share of output spent on reasoning.", *call)
        self._cost = counter("cost_dollars", "The cost of calls whose model has a price.", *call)
        self._direct_cost = counter("direct_cost_dollars", "Their estimated cost without prefixd.", *call)
        self._pauses = counter(
            "pause_dollars", "What the long lifetime and keep-warm cost and saved.", "effect"
        )
        for effect in ("saved", "cost"):
            self._pauses.labels(effect)  # from zero, so that the first of either is an increase
        self._own_calls = counter("own_calls", "prefixd's own calls, by job.", "job", "status")
        self._unpriced = counter("unpriced_requests", "Successful calls whose model has no price.", *call)

    def _define_planning(self) -> None:
        counter = self._counter
        self.overhead = self._histogram("overhead_seconds", "Reading and planning.", _OUR_SECONDS, "dialect")
        self._lanes = counter("lane_tokens", "Prompt tokens as sent, by lane.", "lane")
        self._resets = counter("resets", "Prefixes that did not continue, as sent.", "reason")
        self._received_resets = counter("received_resets", "The same, as received.", "reason")
        self._miss_cost = counter("miss_cost_dollars", "The estimated cost of resets.", "reason")
        self._opportunities = counter(
            "opportunity_dollars", "What a remedy would have saved, and cost in writes.", "kind", "effect"
        )
        self._changes = counter("edits", "Edits decided.", "kind")
        self._limits = self._gauge("guard_limit", "The limit last applied.", "mostrecent", "guard", "model")
        self._trips = counter("guard_trips", "Guards tripped.", "guard")
        self._compactions = counter("compactions", "Compactions by result.", "result")
        self._planner_errors = counter("planner_errors", "Failures of a planning stage.", "stage")

    def _define_shell(self) -> None:
        counter = self._counter
        self.relayed = counter(
            "relayed_requests", "Calls on unplanned routes.", "upstream", "status", "ending"
        )
        self._rejected = counter("rejected_requests", "Requests that prefixd refused.", "status", "code")
        self.upstream_failures = counter("upstream_failures", "Failed attempts.", "upstream", "kind")
        self.retries = counter("retries", "Attempts repeated.", "upstream", "cause")
        self.fallbacks = counter("fallbacks", "Requests moved on from an upstream.", "upstream")
        self.throttled = counter("throttled", "Calls that met a rate limit of ours.", "upstream", "result")
        self.response_cache = counter("response_cache", "Response cache look-ups.", "result")
        self._circuit = self._gauge("circuit_state", "0 closed, 1 half-open, 2 open.", "livemax", "upstream")
        self.store_refusals = counter("store_refused_writes", "Writes that found no room.", "reason")
        for reason in ("full", "quota"):
            self.store_refusals.labels(reason)  # from zero, so that the first refusal is an increase
        registry = self._registry
        self.retries_denied = Counter("prefixd_retries_denied", "Retries over the budget.", registry=registry)
        self.store_errors = Counter("prefixd_store_errors", "Failed store operations.", registry=registry)
        self.internal_errors = Counter("prefixd_internal_errors", "Bugs in the relay.", registry=registry)
        self.in_flight = Gauge(
            "prefixd_in_flight", "Open requests.", registry=registry, multiprocess_mode="livesum"
        )

    def set_circuit_state(self, upstream: str, state: State) -> None:
        self._circuit.labels(upstream).set(STATES.index(state))

    def count_stage_failure(self, stage: str) -> None:
        self._planner_errors.labels(stage).inc()

    def count_refusal(self, status: int, code: str | None, tenant: str = "") -> None:
        """Count and log a request that never reached an upstream, and so has no report."""
        self._rejected.labels(*(kind := (status, code or "invalid"))).inc()
        self._refusals[kind] = self._refusals.get(kind, 0) + 1
        log_request({"tenant": tenant, "status": status, "ending": "refused", "code": code})

    def refusals(self) -> list[dict[str, object]]:
        """Those that `count_refusal` has counted in this worker."""
        return [
            {"status": status, "code": code, "requests": n} for (status, code), n in self._refusals.items()
        ]

    def record(self, report: Report) -> None:
        call = (report.upstream, self._model(report), "prefixd" if report.own else "client")
        self._record_usage(report, call)
        if report.billed_late:
            return
        self._requests.labels(*call, report.dialect, report.status, report.ending).inc()
        if report.own:
            self._own_calls.labels(report.identity, report.status).inc()
            return
        if report.ending == "refused":
            self._rejected.labels(report.status, "checkpoint_required").inc()
        if report.status:
            self._seconds.labels(report.upstream, report.dialect).observe(report.seconds)
        if report.first_token_seconds is not None:
            self._first_token.labels(report.upstream, report.dialect).observe(report.first_token_seconds)
        self._record_plan(report, call[1])

    def render(self) -> bytes:
        if MULTIPROCESS_VARIABLE not in os.environ:
            return generate_latest(self._registry)
        _forget_dead_workers(os.environ[MULTIPROCESS_VARIABLE])
        registry = CollectorRegistry()
        multiprocess.MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
        return generate_latest(registry)

    def _record_usage(self, report: Report, call: tuple[str, str, str]) -> None:
        usage = report.usage
        for name in ("plain", "cache_read", "cache_write", "output"):
            if (tokens := getattr(usage, name)) > 0:
                self._tokens.labels(*call, name).inc(tokens)
        if report.pause_savings:
            self._pauses.labels("saved" if report.pause_savings > 0 else "cost").inc(
                abs(report.pause_savings)
            )
        if usage.reasoning > 0:
            self._reasoning.labels(*call).inc(usage.reasoning)
        if report.cost is not None:
            self._cost.labels(*call).inc(report.cost)
            direct = report.cost if report.direct_cost is None else report.direct_cost
            self._direct_cost.labels(*call).inc(0 if report.own else direct)
        elif report.status == 200 and usage.source != "pending":
            self._unpriced.labels(*call).inc()

    def _record_plan(self, report: Report, model: str) -> None:
        for lane, tokens in report.lanes.items():
            if tokens > 0:
                self._lanes.labels(lane).inc(tokens)
        for guard, limit in report.limits.items():
            self._limits.labels(guard, model).set(limit)
        if report.reset != "none":
            self._resets.labels(report.reset).inc()
        if report.received_reset != "none":
            self._received_resets.labels(report.received_reset).inc()
        if report.miss_cost and report.miss_cost > 0:
            self._miss_cost.labels(report.reset).inc(report.miss_cost)
        for found in report.opportunities:
            if found.saving:
                effect = "saved" if found.saving > 0 else "cost"
                self._opportunities.labels(found.kind, effect).inc(abs(found.saving))
        for change in report.changes:
            self._changes.labels(change.kind).inc()
        if report.trip:
            self._trips.labels(report.trip).inc()
        if report.compaction:
            self._compactions.labels(report.compaction.partition(":")[0]).inc()
        for stage in report.planner_errors:
            self.count_stage_failure(stage)

    def _model(self, report: Report) -> str:
        """A model earns a label when an upstream has answered for it, while there is room."""
        if report.model not in self._models:
            if report.status != 200 or len(self._models) >= _MAX_MODELS or not _MODEL.fullmatch(report.model):
                return "other"
            self._models.add(report.model)
        return report.model

    def _counter(self, name: str, text: str, *labels: str) -> Family[Counter]:
        return Family(Counter(f"prefixd_{name}", text, labels, registry=self._registry))

    def _gauge(self, name: str, text: str, across_workers: Any, *labels: str) -> Family[Gauge]:
        return Family(
            Gauge(f"prefixd_{name}", text, labels, registry=self._registry, multiprocess_mode=across_workers)
        )

    def _histogram(self, name: str, text: str, buckets: Sequence[float], *labels: str) -> Family[Histogram]:
        return Family(Histogram(f"prefixd_{name}", text, labels, registry=self._registry, buckets=buckets))


def _forget_dead_workers(folder: str) -> None:
    """A killed worker's open requests and circuits would otherwise be reported for ever."""
    if os.name != "posix":  # elsewhere, signal 0 is no harmless probe
        return
    files = (re.match(r"gauge_live\w+_(\d+)", name) for name in os.listdir(folder))
    for pid in {int(found[1]) for found in files if found}:
        try:
            os.kill(pid, 0)
        except OSError:
            multiprocess.mark_process_dead(pid, folder)  # type: ignore[no-untyped-call]
