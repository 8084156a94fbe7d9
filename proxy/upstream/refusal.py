"""A refusal of ours that time will cure."""

import math

from proxy.planning.contract import Rejected


class Busy(Rejected):
    def __init__(self, status: int, message: str, code: str, retry_after: float = 1) -> None:
        super().__init__(status, message, code)
        self.retry_after = max(1, math.ceil(retry_after))
