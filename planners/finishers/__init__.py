"""Finishers add what may differ from one request to the next without changing the prompt's text.

None of it goes into the ledger. Each maps a draft to a new one; if it fails, the draft goes on as it was.
"""

from collections.abc import Callable

from planners.finishers import breakpoints, cache_key, stream_usage
from planners.finishers.bearings import Bearings
from planners.render import Draft
from planners.situation import Situation

FINISHERS: dict[str, Callable[[Situation, Bearings, Draft], Draft]] = {
    "cache_key": cache_key.finish,
    "breakpoints": breakpoints.finish,
    "stream_usage": stream_usage.finish,
}
