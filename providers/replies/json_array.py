"""A JSON array that arrives piece by piece, read as the server-sent events that its elements stand for."""

import re

from providers.replies.sse import CUT_SHORT, EventTooLarge, Framer

_MARK, _STRING_MARK = re.compile(rb'["{}]'), re.compile(rb'["\\]')
_QUOTE, _BACKSLASH, _OPENING = b'"\\{'


class ArrayFramer(Framer):
    """Gives each outermost object as an event, so a lone object is one too."""

    __slots__ = ("_depth", "_quoted", "_scanned")

    def __init__(self, max_event_bytes: int) -> None:
        super().__init__(max_event_bytes)
        self._depth, self._quoted, self._scanned = 0, False, 0

    def feed(self, chunk: bytes) -> list[bytes]:
        pending, events, start, at = self.pending, [], 0, self._scanned
        pending += chunk
        while found := (_STRING_MARK if self._quoted else _MARK).search(pending, at):
            mark, at = pending[found.start()], found.end()
            if mark == _BACKSLASH:
                at += 1
            elif mark == _QUOTE:
                self._quoted = not self._quoted
            elif mark == _OPENING:
                start = start if self._depth else at - 1
                self._depth += 1
            elif self._depth == 1:
                self._depth = 0
                self._check(at - start)
                events.append(b"data: %b\n\n" % bytes(pending[start:at]).translate(None, b"\r\n"))
            elif self._depth:
                self._depth -= 1
        start = start if self._depth else len(pending)
        self._scanned = max(at, len(pending)) - start
        del pending[:start]
        self._check(len(pending))
        return events

    def close(self) -> bytes:
        return CUT_SHORT if super().close() else b""

    def _check(self, size: int) -> None:
        if size > self._limit:
            raise EventTooLarge(self._limit)
