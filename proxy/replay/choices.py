"""The modes and options that a replay gives advice on: what each does, and what it gives up."""

from collections.abc import Callable
from typing import NamedTuple

from proxy.replay.calls import Call
from proxy.report import Report


class Mode(NamedTuple):
    name: str
    does: str
    gives_up: str


class Option(NamedTuple):
    """It is priced by replaying in `plan` mode once more, with its setting the other way."""

    name: str
    setting: str
    on: bool | int
    does: str
    gives_up: str
    # From a call and its report in either mode. Where it holds for no call, that replay is spared.
    # None for the option that is on by default, whose effect the reports state as `pause_savings`.
    may_matter: Callable[[Call, Report], bool] | None
    idle: str  # why it then saves nothing


def _slides(call: Call, report: Report) -> bool:
    """An agent's log only grows, until it is compacted."""
    has_history = call.prompt.messages.newest_exchange > 0
    return has_history and not call.logged and report.received_reset not in ("none", "ttl_expired")


PLAN = Mode(
    "plan",
    "Places cache markers and keys, keeps tools in order and moves a changing time or id to the end.",
    "No text, unless a guard trips. A line that varies may move.",
)
ECONOMY = Mode(
    "economy",
    "As plan, and also rearranges, and compacts whenever that is cheaper.",
    "Older messages, of which the model sees a digest. A replay cannot tell whether it does as well.",
)
REARRANGE = Option(
    "--rearrange",
    "rearrange",
    True,
    "Moves the paragraphs of a prompt that vary after those that do not.",
    "The order that you wrote. `prefixd verify` tries the new one on your model.",
    lambda call, report: "rearranged" in report.edits,
    "no prompt has paragraphs worth moving",
)
HOLD_WINDOW = Option(
    "--hold-window",
    "hold_window",
    True,
    "Keeps sending what a sliding window dropped, so that the window moves in steps.",
    "Prompts are longer, and the dropped messages are stored for a day.",
    _slides,
    "no client slides a window",
)
LONG_LIFETIME = Option(
    "the long lifetime",
    "long_ttl",
    True,
    "Asks for the provider's longer cache lifetime, where the pauses seen so far make that cheaper.",
    "Writes cost more, so a conversation that does not pause pays for those that do.",
    None,
    "it was not worth choosing, or the client had chosen it",
)
KEEP_WARM = Option(
    "keep-warm calls",
    "keep_warm_calls",
    12,
    "Reads a paused conversation's cache just before it expires, as often as is likely to pay.",
    "prefixd makes calls of its own with your key, some for conversations that never go on.",
    lambda call, report: "ttl_expired" in (report.reset, report.received_reset),
    "no pause outlasted the cache",
)
OPTIONS = (REARRANGE, HOLD_WINDOW, LONG_LIFETIME, KEEP_WARM)
