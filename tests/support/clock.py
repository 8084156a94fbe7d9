import time


class Clock:
    """Wall time that a test can push forward. It keeps running, so that events stay in order."""

    def __init__(self):
        self._ahead = 0.0

    def __call__(self):
        return time.time() + self._ahead

    def advance(self, seconds):
        self._ahead += seconds
