"""What happened to one call. Metrics, the log line, the journal and `explain` all read this."""

import os
from collections.abc import Callable

from msgspec import Struct

from planners.diagnosis.findings import Opportunity, Span
from planners.draft import Change
from providers.replies.usage import Usage


class Report(Struct, kw_only=True, omit_defaults=True):
    """It holds no prompt text, apart from `diff` when prompt capture is on."""

    plan: str
    time: float
    tenant: str
    conversation: str = ""
    epoch: str = ""
    upstream: str = ""
    kind: str = ""
    model: str = ""  # as the client wrote it: unbounded, so no metric label as it is
    dialect: str = ""
    mode: str = ""
    purpose: str = "general"
    scope: str = "root"
    identity: str = ""  # a digest of the caller's session, or the name of one of our own jobs
    sessions: tuple[str, ...] = ()  # a digest of each id that the caller gave
    own: bool = False  # our call, not the client's: all cost and no saving
    status: int = 0
    ending: str = ""
    error: str = ""  # the kind of the provider's error, never its words
    seconds: float = 0.0
    first_token_seconds: float | None = None

    messages: int = 0
    received_bytes: int = 0
    received_tokens: int = 0
    sent_bytes: int = 0
    lanes: dict[str, int] = {}  # tokens as sent: stable, tools, messages, records
    prefix_digest: str = ""
    key_digest: str = ""
    reset: str = "none"  # as sent
    common_bytes: int = 0
    common_tokens: int = 0
    broke_lane: str = ""  # the first segment that differs from the request before, as received
    broke_segment: int | None = None
    broke_line: int | None = None  # in that segment, from 1; in a message or tool only with prompt capture
    changed_settings: tuple[str, ...] = ()  # by name, for `settings_changed`
    received_reset: str = "none"  # what would have happened without us
    received_common_tokens: int = 0
    diff: str = ""

    edits: list[str] = []  # as in `x-prefixd-edits`
    changes: list[Change] = []  # those decided on this request
    spans: list[Span] = []  # where the edits stand, in the units of `lanes`
    ledger_head: str = ""  # if it was compacted: the ledger entry that holds the digest
    limits: dict[str, int] = {}  # by guard: bytes, and tokens for `percent` and `tokens`
    trip: str = ""  # bytes, percent, tokens, overflow, economy, resume or manual
    compaction: str = ""  # done, adopted, deferred, blocked, or `vetoed:` and the reason
    planner_errors: list[str] = []

    usage: Usage = Usage(source="estimated")
    billed_late: bool = False  # it repeats the report of a background response, to add only usage and cost
    cost: float | None = None  # dollars; None when the model has no price
    direct_cost: float | None = None  # an estimate for the same request without prefixd
    miss_cost: float | None = None  # an estimate of what the reset added to `cost`
    lost_tokens: int | None = None  # that it would have read but for the reset
    opportunities: list[Opportunity] = []
    pause_savings: float = 0.0  # the part of its savings, or its loss, that is due to our cover for pauses

    @property
    def unpriced(self) -> bool:
        return self.cost is None and self.usage.input > 0

    @property
    def compacted(self) -> bool:
        return self.compaction in ("done", "adopted")


Reporter = Callable[[Report], None]


def new_plan_id(now: float) -> str:
    """A UUIDv7, so that an id tells when its call was made."""
    digits = f"{int(now * 1000):012x}{os.urandom(10).hex()}"
    variant = "89ab"[int(digits[16], 16) & 3]
    return f"{digits[:8]}-{digits[8:12]}-7{digits[13:16]}-{variant}{digits[17:20]}-{digits[20:]}"
