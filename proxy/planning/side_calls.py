"""Our own calls on a conversation's prefix, with the caller's credential. Each is reported as a cost."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from planners.calibration import reconciled
from planners.writing import write
from providers.dialect import Dialect
from providers.prices import cost
from providers.profile import Profile
from providers.prompt import Prompt
from providers.reply import Reply
from proxy.plan_id import new_plan_id
from proxy.planning.contract import OwnCalls
from proxy.planning.outgoing import beta_header
from proxy.planning.plan import FullPlan
from proxy.report import Report, Reporter


@dataclass(frozen=True, slots=True)
class SideCall:
    calls: OwnCalls
    dialect: Dialect
    profile: Profile
    path: str
    body: bytes
    headers: dict[str, str]
    tokens: int
    report: Report  # what is known of it beforehand


class Answer(NamedTuple):
    body: bytes
    reply: Reply
    cost: float | None


def side_call(plan: FullPlan, prompt: Prompt, job: str, purpose: str, path: str = "") -> SideCall:
    situation, origin, body = plan.situation, plan.report, write(plan.situation, prompt)
    shared = ("tenant", "conversation", "epoch", "upstream", "kind", "model", "dialect", "mode")
    report = Report(
        plan="",
        time=0,
        purpose=purpose,
        scope="detached",
        identity=job,
        own=True,
        sent_bytes=len(body),
        **{name: getattr(origin, name) for name in shared},
    )
    headers = plan.outgoing.headers | beta_header(plan.request.received.headers, prompt)
    dialect, tokens = prompt.dialect, round(prompt.tokens * plan.scale)
    return SideCall(
        plan.target.calls, dialect, situation.profile, path or dialect.path, body, headers, tokens, report
    )


class SideCalls:
    def __init__(self, report: Reporter, clock: Callable[[], float]) -> None:
        self._report, self._clock = report, clock

    async def make(self, call: SideCall, timeout: float) -> Answer:
        """Raises `CallFailed`."""
        now, began = self._clock(), time.perf_counter()
        report = replace(call.report, plan=new_plan_id(now), time=now, status=502, ending="upstream_error")
        try:
            body = await call.calls.post(call.path, call.body, call.headers, timeout)
            reply = call.dialect.replies.read(body)
            report.status, report.ending = 200, "done"
            report.usage = reconciled(reply, call.tokens)
            report.cost = cost(call.profile, report.usage)
            return Answer(body, reply, report.cost)
        finally:
            report.seconds = time.perf_counter() - began
            self._report(report)
