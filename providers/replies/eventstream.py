"""AWS's binary event stream, read as the server-sent events that it stands for.

A frame holds its length, the length of its headers, a CRC32 of those two, the headers, a payload, and a CRC32
of all before it.
"""

import binascii
import struct
from zlib import crc32

from providers.replies.sse import CUT_SHORT, EventTooLarge, Framer
from providers.util import rawjson
from providers.util.loose_json import as_object, as_text, load

CONTENT_TYPE = "application/vnd.amazon.eventstream"

_PRELUDE, _CRC_BYTES = struct.Struct(">III"), 4
_STRING = 7
_VALUE_BYTES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}  # by type; 6 and 7 state their own length
_STATUS = {
    "validationexception": 400,
    "accessdeniedexception": 403,
    "modeltimeoutexception": 408,
    "throttlingexception": 429,
    "serviceunavailableexception": 503,
}


class BrokenFrame(Exception):
    """Nothing after it can be trusted, by prefixd or by the client."""


class EventStreamFramer(Framer):
    """Gives each frame as an event named by its type. InvokeModel's chunks are unwrapped."""

    __slots__ = ()

    def feed(self, chunk: bytes) -> list[bytes]:
        pending, events, start = self.pending, [], 0
        pending += chunk
        while len(pending) - start >= _PRELUDE.size:
            size, headers_size, checksum = _PRELUDE.unpack_from(pending, start)
            payload_at = _PRELUDE.size + headers_size
            if crc32(pending[start : start + 8]) != checksum or size < payload_at + _CRC_BYTES:
                raise BrokenFrame
            if size > self._limit:
                raise EventTooLarge(self._limit)
            if len(pending) - start < size:
                break
            frame, start = bytes(pending[start : start + size - _CRC_BYTES]), start + size
            if crc32(frame) != int.from_bytes(pending[start - _CRC_BYTES : start]):
                raise BrokenFrame
            events.append(_as_event(_read_headers(frame[_PRELUDE.size : payload_at]), frame[payload_at:]))
        del pending[:start]
        return events

    def close(self) -> bytes:
        return CUT_SHORT if super().close() else b""


def _read_headers(raw: bytes) -> dict[bytes, bytes]:
    """Those whose values are strings."""
    headers, at = {}, 0
    while at < len(raw):
        type_at = at + 1 + raw[at]
        if type_at >= len(raw) or raw[type_at] > max(_VALUE_BYTES):
            raise BrokenFrame
        name, kind, at = raw[at + 1 : type_at], raw[type_at], type_at + 1
        if (size := _VALUE_BYTES.get(kind)) is None:
            size, at = int.from_bytes(raw[at : at + 2]), at + 2
        if kind == _STRING:
            headers[name] = raw[at : at + size]
        at += size
    if at > len(raw):
        raise BrokenFrame
    return headers


def _as_event(headers: dict[bytes, bytes], payload: bytes) -> bytes:
    name = headers.get(b":event-type", b"")
    if headers.get(b":message-type", b"event") != b"event":
        name, payload = b"error", _describe_error(headers, payload)
    elif name == b"chunk":
        name, payload = b"", _unwrap(payload)
    heading = b"event: %b\n" % b"".join(name.split()) if name else b""
    return b"%bdata: %b\n\n" % (heading, payload.translate(None, b"\r\n"))  # JSON has these only as space


def _unwrap(payload: bytes) -> bytes:
    try:
        return binascii.a2b_base64(as_text(as_object(load(payload)).get("bytes")))
    except ValueError:
        raise BrokenFrame from None


def _describe_error(headers: dict[bytes, bytes], payload: bytes) -> bytes:
    kind = (headers.get(b":exception-type") or headers.get(b":error-code", b"")).decode(errors="replace")
    said = {name.lower(): value for name, value in as_object(load(payload)).items()}
    message = as_text(said.get("message")) or headers.get(b":error-message", payload).decode(errors="replace")
    return rawjson.dumps({"code": _STATUS.get(kind.lower(), 500), "type": kind, "message": message})
