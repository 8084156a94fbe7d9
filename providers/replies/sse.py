"""Server-sent events, framed on bytes: text decoders break lines at U+2028, which JSON may hold."""

import re
from codecs import BOM_UTF8

CUT_SHORT = b"data: {"  # stands for an event of another framing that never ended

_BLANK_LINE = re.compile(rb"\n\r?\n|\r\r")
_BLANK_LF_LINE = re.compile(rb"\n\n")  # far quicker to search for
_CR = ord("\r")


class EventTooLarge(Exception):
    def __init__(self, limit: int) -> None:
        super().__init__(f"the provider sent a stream event of more than {limit} bytes")


class Framer:
    """Cuts a stream into events, each with its closing blank line. No byte is lost or changed."""

    __slots__ = ("_limit", "pending")

    def __init__(self, max_event_bytes: int) -> None:
        self._limit = max_event_bytes
        self.pending = bytearray()

    def feed(self, chunk: bytes) -> list[bytes]:
        pending = self.pending
        if not pending and 2 <= chunk.find(b"\n\n") + 2 == len(chunk) <= self._limit and _CR not in chunk:
            return [chunk]
        resume = max(len(pending) - 2, 0)  # a blank line may straddle two chunks
        pending += chunk
        blank_line = _BLANK_LF_LINE if pending.find(_CR, resume) < 0 else _BLANK_LINE
        ends = [found.end() for found in blank_line.finditer(pending, resume)]
        events = [bytes(pending[start:end]) for start, end in zip([0, *ends], ends, strict=False)]
        if ends:
            del pending[: ends[-1]]
        if max(map(len, (pending, *events))) > self._limit:
            raise EventTooLarge(self._limit)
        return events

    def close(self) -> bytes:
        """The unfinished last event, if any."""
        rest = bytes(self.pending)
        self.pending.clear()
        return rest


def fields(event: bytes) -> tuple[bytes, bytes]:
    """An event's name and data. Both are empty for a comment."""
    name, data = b"", []
    for line in event.removeprefix(BOM_UTF8).splitlines():
        if line.startswith(b"data:"):
            data.append(line[5:].removeprefix(b" "))
        elif line.startswith(b"event:"):
            name = line[6:].strip()
        elif line.startswith(b"error:"):  # llama.cpp, until late 2025
            name, data = b"error", [line[6:]]
    return name, b"\n".join(data)
