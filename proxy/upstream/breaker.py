"""Circuit breakers: calls that keep failing are refused for a while, so that they fail fast or fall back."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from providers.util.lru import ENTRY_BYTES, Lru

State = Literal["closed", "half_open", "open"]
STATES: tuple[State, ...] = ("closed", "half_open", "open")
_LONGEST_REST = 12  # as a multiple of the first
_PROBE_SECONDS = 1.0  # a probe can take minutes to answer, so the next one does not wait for it
_HISTORY = (1 << 50) - 1  # a mask of the last 50 outcomes
_MAX_EXTRA_FAILURES = 10  # with 30% of calls shed, 15 fail in a row once in 70 million
_MAX_MODELS, _MAX_FAILING, _MAX_SERVED = 256, 1024, 10_000
_EVERYONE = ""


@dataclass(slots=True)
class _FailingTenant:
    rest: float
    failures: int = 0
    open_until: float = 0.0  # 0 until the circuit opens for this tenant
    next_probe: float = 0.0


class Circuit:
    """The calls to one model, or the connections to one upstream, since the last that succeeded.

    A prompt that draws errors looks just like an outage. So the circuit opens only for tenants whose own
    calls have failed: any other tenant's call goes out, and its success closes the circuit for all.
    """

    def __init__(self, threshold: int, rest: float) -> None:
        self.failures, self.open_until = 0, 0.0
        self.unanswered: set[int] = set()  # calls by their number, which rises in the order of sending
        self._threshold, self._rest = threshold, rest
        self._failing: dict[str, _FailingTenant] = {}
        self._witnesses: set[str] = set()  # the failing tenants that the upstream has served before
        self._history = 0  # a set bit is a failure that proved to be no outage
        self._stale = 0  # calls up to this number were sent before the last success
        self._newest_failure = 0

    def wait(self, tenant: str, now: float) -> float:
        failing = self._failing.get(tenant)
        return max(0.0, failing.next_probe - now) if failing else 0.0

    def begin(self, number: int, tenant: str, now: float) -> None:
        self.unanswered.add(number)
        if (failing := self._failing.get(tenant)) and failing.open_until:
            failing.next_probe = now + min(_PROBE_SECONDS, self._rest)

    def record_success(self, last_sent: int) -> None:
        shed = 0 if self.open_until else min(self.failures, _MAX_EXTRA_FAILURES)
        self._history = ((self._history << shed | (1 << shed) - 1) << 1) & _HISTORY
        self.failures, self.open_until, self._stale = 0, 0.0, last_sent
        self.unanswered.clear()
        self._failing.clear()
        self._witnesses.clear()

    def record_failure(self, number: int, tenant: str, now: float, *, served_before: bool) -> None:
        if number <= self._stale:
            return
        self.failures += 1
        self._newest_failure = max(self._newest_failure, number)
        if (failing := self._failing.get(tenant)) is None:
            if len(self._failing) >= _MAX_FAILING:
                del self._failing[next(iter(self._failing))]
            failing = self._failing[tenant] = _FailingTenant(self._rest)
        failing.failures += 1
        # Another tenant counts once, and a key that never worked not at all: anyone can invent one.
        if served_before and len(self._witnesses) < _MAX_FAILING:
            self._witnesses.add(tenant)
        evidence = failing.failures + len(self._witnesses) - (tenant in self._witnesses)
        if now >= failing.open_until and (failing.open_until or evidence >= self._failure_threshold()):
            failing.open_until = failing.next_probe = now + failing.rest
            failing.rest = min(failing.rest * 2, self._rest * _LONGEST_REST)
            self.open_until = max(self.open_until, failing.open_until)

    def _failure_threshold(self) -> int:
        """The failures that show an outage, and not a provider that sheds a share of its calls."""
        # Errors come back sooner than answers, so in a burst all that was shed arrives first.
        overtaken = sum(number < self._newest_failure for number in self.unanswered)
        return self._threshold + min(self._history.bit_count(), _MAX_EXTRA_FAILURES) + 2 * overtaken


class Circuits:
    """One upstream's circuits: one for connecting, which all tenants share, and one for each model.

    A model can be overloaded while its neighbours, perhaps its own fallback, are well. A call without a
    model has the first circuit only.
    """

    def __init__(self, threshold: int, rest: float, clock: Callable[[], float]) -> None:
        self._threshold, self._rest, self._clock = threshold, rest, clock
        self._connection = Circuit(threshold, rest)
        self._models: Lru[str, Circuit] = Lru(_MAX_MODELS * ENTRY_BYTES)
        self._served: Lru[str, bool] = Lru(_MAX_SERVED * ENTRY_BYTES)
        self._sent = 0
        self.tripped = False  # whether any circuit may be other than closed

    def wait(self, model: str, tenant: str) -> float:
        """Seconds until a call may go."""
        if not self.tripped:
            return 0.0
        now, circuit = self._clock(), self._models.get(model)
        return max(self._connection.wait(_EVERYONE, now), circuit.wait(tenant, now) if circuit else 0.0)

    def begin(self, model: str, tenant: str) -> int:
        """The call's number, for `end` and `record_failure`."""
        now = self._clock()
        self._sent += 1
        self._connection.begin(self._sent, _EVERYONE, now)
        if model:
            circuit = self._models.get(model) or self._models.put(
                model, Circuit(self._threshold, self._rest), len(model)
            )
            circuit.begin(self._sent, tenant, now)
        return self._sent

    def end(self, model: str, number: int) -> None:
        self._connection.unanswered.discard(number)
        if circuit := self._models.get(model):
            circuit.unanswered.discard(number)

    def record_connection(self) -> None:
        self._connection.record_success(self._sent)

    def record_success(self, model: str, tenant: str) -> None:
        if circuit := self._models.get(model):
            circuit.record_success(self._sent)
            self._served.put(tenant, True)

    def record_failure(self, model: str, tenant: str, number: int, *, connected: bool) -> None:
        circuit, tenant = (self._models.get(model), tenant) if connected else (self._connection, _EVERYONE)
        if circuit:
            served_before = bool(self._served.get(tenant))
            circuit.record_failure(number, tenant, self._clock(), served_before=served_before)
            self.tripped |= bool(circuit.open_until)

    def state(self) -> State:
        """That of the worst circuit."""
        open_until = max(circuit.open_until for circuit in self._all())
        self.tripped = bool(open_until)
        return "open" if self._clock() < open_until else "half_open" if open_until else "closed"

    def failures(self) -> int:
        return max(circuit.failures for circuit in self._all())

    def _all(self) -> list[Circuit]:
        return [self._connection, *(circuit for _, circuit in self._models.items())]
