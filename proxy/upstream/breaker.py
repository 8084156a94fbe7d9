"""Rest what keeps failing, and keep retries from multiplying an outage."""

from collections.abc import Callable
from typing import Literal

State = Literal["closed", "half_open", "open"]
STATES: tuple[State, ...] = ("closed", "half_open", "open")
_LONGEST_REST = 12  # as a multiple of the first
_PROBE_SECONDS = 1.0  # a probe can take minutes to answer, so the next one does not wait for it
_MAX_MODELS = 256
_RETRY_RESERVE = 10.0


class Breaker:
    def __init__(self, threshold: int, rest: float) -> None:
        self.failures = 0
        self._threshold, self._first_rest, self._rest = threshold, rest, rest
        self._open_until = self._next_probe = 0.0

    def state(self, now: float) -> State:
        if self.failures < self._threshold:
            return "closed"
        return "open" if now < self._open_until else "half_open"

    def wait(self, now: float) -> float:
        """Seconds until a call may go."""
        return max(0.0, self._next_probe - now) if self.failures >= self._threshold else 0.0

    def calling(self, now: float) -> None:
        if self.failures >= self._threshold:
            self._next_probe = now + min(_PROBE_SECONDS, self._first_rest)

    def failed(self, now: float) -> None:
        self.failures += 1
        if self.state(now) == "half_open":
            self._open_until = self._next_probe = now + self._rest
            self._rest = min(self._rest * 2, self._first_rest * _LONGEST_REST)


class Circuits:
    """One upstream's breakers, which exist only while something fails.

    A failure to connect rests the whole upstream. Any other rests one model, since one can be
    overloaded while its neighbours, perhaps its own fallback, are well.
    """

    def __init__(self, threshold: int, rest: float, clock: Callable[[], float]) -> None:
        self._threshold, self._rest, self._clock = threshold, rest, clock
        self._breakers: dict[str | None, Breaker] = {}  # None: the connection

    def wait(self, model: str | None) -> float:
        if not self._breakers:
            return 0.0
        return max((breaker.wait(self._clock()) for breaker in self._over(model)), default=0.0)

    def calling(self, model: str | None) -> None:
        for breaker in self._over(model):
            breaker.calling(self._clock())

    def succeeded(self, model: str | None) -> None:
        self._breakers.pop(model, None)

    def failed(self, model: str | None) -> None:
        if model not in self._breakers:
            if len(self._breakers) >= _MAX_MODELS:
                del self._breakers[next(iter(self._breakers))]
            self._breakers[model] = Breaker(self._threshold, self._rest)
        self._breakers[model].failed(self._clock())

    def state(self) -> State:
        """That of the worst circuit."""
        states = [breaker.state(self._clock()) for breaker in self._breakers.values()]
        return max(states, key=STATES.index) if states else "closed"

    def failures(self) -> int:
        return max((breaker.failures for breaker in self._breakers.values()), default=0)

    def _over(self, model: str | None) -> list[Breaker]:
        return [self._breakers[key] for key in {None, model} if key in self._breakers]


class RetryBudget:
    """Each request earns a share of a retry. A small reserve, refilled by time, serves quiet periods."""

    def __init__(self, share: float, clock: Callable[[], float]) -> None:
        self._share, self._clock = share, clock
        self._balance, self._refilled = _RETRY_RESERVE, clock()

    def earn(self) -> None:
        self._balance = min(self._balance + self._share, 10 * _RETRY_RESERVE)

    def spend(self) -> bool:
        now = self._clock()
        if self._balance < _RETRY_RESERVE:
            self._balance = min(self._balance + (now - self._refilled) * self._share, _RETRY_RESERVE)
        self._refilled = now
        if self._balance < 1:
            return False
        self._balance -= 1
        return True
