"""Running totals of recent conversations, for listing them without reading their turns."""

from collections import OrderedDict

from msgspec import Struct

from proxy.journal.keys import DAY
from proxy.journal.totals import Totals
from proxy.report import Report

_Key = tuple[str, str, str, str, str, str, bool]


class Activity(Struct, kw_only=True, omit_defaults=True):
    """What one process saw of one conversation, for one upstream, model, purpose and identity.

    Only that process writes it, so replicas never overwrite each other; readers add them up.
    """

    tenant: str
    conversation: str
    upstream: str
    model: str
    purpose: str
    identity: str
    own: bool
    first_plan: str
    started: float
    plan: str = ""
    time: float = 0.0
    prompt_tokens: int = 0
    miss_plan: str = ""
    miss_time: float = 0.0
    totals: Totals = Totals()
    causes: dict[str, int] = {}  # its misses, by reason
    days: dict[int, int] = {}  # its calls, by day

    @property
    def field(self) -> str:
        return f"{self.conversation}/{self.first_plan}/{self.started}"


class Activities:
    """This process's activities. One that is forgotten goes on in a new entry."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._live: OrderedDict[_Key, Activity] = OrderedDict()
        self._changed: dict[_Key, Activity] = {}

    def note(self, report: Report, totals: Totals) -> None:
        key = (
            report.tenant,
            report.conversation,
            report.upstream,
            report.model,
            report.purpose,
            report.identity,
            report.own,
        )
        activity = self._live[key] = self._live.get(key) or _opened_by(report)
        self._live.move_to_end(key)
        self._changed[key] = activity
        if len(self._live) > self._capacity:
            self._live.popitem(last=False)
        if totals.calls or report.time >= activity.time:
            activity.plan, activity.time = report.plan, report.time
            activity.prompt_tokens = report.usage.input or activity.prompt_tokens
        activity.totals += totals
        day = int(report.time) // DAY
        activity.days[day] = activity.days.get(day, 0) + totals.calls
        if totals.misses:
            activity.causes[report.reset] = activity.causes.get(report.reset, 0) + 1
        if totals.misses and report.reset != "cold_start":
            activity.miss_plan, activity.miss_time = report.plan, report.time

    def drain(self) -> list[Activity]:
        """Those that changed since the last call, the newest last."""
        changed, self._changed = self._changed, {}
        return sorted(changed.values(), key=lambda activity: activity.time)

    def forget(self, tenant: str, conversation: str) -> None:
        for key in [key for key in self._live if key[:2] == (tenant, conversation)]:
            del self._live[key]
            self._changed.pop(key, None)


def _opened_by(report: Report) -> Activity:
    return Activity(
        tenant=report.tenant,
        conversation=report.conversation,
        upstream=report.upstream,
        model=report.model,
        purpose=report.purpose,
        identity=report.identity,
        own=report.own,
        first_plan=report.plan,
        started=report.time,
    )
