"""The tokens of each block, as the usage in an agent's log shows them.

Bytes are a poor guide there: tokenisers differ, and a log leaves out hidden reasoning and some reminders.
"""

from collections.abc import Sequence
from itertools import accumulate

from proxy.replay.blocks import Block

_LEAST_RATE = 0.25  # logged tokens for each estimated one; below this, the agent has cleared some history


class LoggedCounts:
    """What a call's count adds to that of the blocks seen before is shared out among its new ones."""

    def __init__(self) -> None:
        self._tokens: dict[int, float] = {}
        self._logged = self._estimated = 1.0  # of all that conversations grew by

    def learn(self, blocks: Sequence[Block], logged: int) -> float:
        """Returns the factor that is still needed to bring these blocks to their logged count."""
        new = [block for block in blocks if block.identity not in self._tokens]
        known = sum(self._tokens.get(block.identity, 0) for block in blocks)
        estimated = sum(block.tokens for block in new)
        rate = (logged - known) / estimated if estimated else 0
        if rate < _LEAST_RATE:
            rate = self._logged / self._estimated
        elif known > estimated:
            self._logged, self._estimated = self._logged + logged - known, self._estimated + estimated
        self._tokens |= {block.identity: block.tokens * rate for block in new}
        return logged / (known + estimated * rate or 1)

    def sizes(self, blocks: Sequence[Block], factor: float) -> list[int]:
        """The tokens up to the end of each block. Text that prefixd wrote counts at the average rate."""
        rate, find = self._logged / self._estimated, self._tokens.get
        counts = [find(block.identity) or block.tokens * rate for block in blocks]
        return [round(size * factor) for size in accumulate(counts)]
