"""AWS's SigV4 and event-stream frames, from their specifications. Neither uses botocore or prefixd."""

import base64
import hashlib
import hmac
import json
import re
import struct
import zlib
from urllib.parse import parse_qsl, quote

EVENT_STREAM = "application/vnd.amazon.eventstream"
_AUTHORIZATION = re.compile(r"AWS4-HMAC-SHA256 Credential=(\w+)/(\S+), SignedHeaders=(\S+), Signature=(\w+)")


def frame(headers, payload=b""):
    """A header's value is a string, or the bytes of its type and value."""
    raw = b""
    for name, value in headers.items():
        typed = value if isinstance(value, bytes) else struct.pack(">BH", 7, len(value)) + value.encode()
        raw += bytes([len(name)]) + name.encode() + typed
    lengths = struct.pack(">II", 16 + len(raw) + len(payload), len(raw))
    message = lengths + struct.pack(">I", zlib.crc32(lengths)) + raw + payload
    return message + struct.pack(">I", zlib.crc32(message))


def event_frame(name, value):
    headers = {":event-type": name, ":content-type": "application/json", ":message-type": "event"}
    return frame(headers, json.dumps(value).encode())


def chunk_frame(event):
    """One event of a model's own stream, as InvokeModel wraps it."""
    return event_frame("chunk", {"bytes": base64.b64encode(json.dumps(event).encode()).decode(), "p": "abcd"})


def exception_frame(kind, message):
    headers = {":exception-type": kind, ":content-type": "application/json", ":message-type": "exception"}
    return frame(headers, json.dumps({"message": message}).encode())


def read_events(stream):
    """Each frame of an intact stream, as botocore gives it."""
    while stream:
        size, headers_size = struct.unpack_from(">II", stream)
        name = re.search(rb":event-type\x07..(\w+)", stream[12 : 12 + headers_size], re.DOTALL)[1]
        yield {name.decode(): json.loads(stream[12 + headers_size : size - 4])}
        stream = stream[size:]


def find_signer(request, secrets, region, service):
    """The id of the key whose signature holds for this very request, or None."""
    found = _AUTHORIZATION.fullmatch(request.headers.get("authorization", ""))
    if not found or found[1] not in secrets:
        return None
    key_id, scope, names, signature = found[1], found[2], found[3].split(";"), found[4]
    stamp = request.headers.get("x-amz-date", "")
    needed = {"host", *(name for name in request.headers if name.startswith("x-amz-"))}
    if scope != f"{stamp[:8]}/{region}/{service}/aws4_request" or not needed <= set(names):
        return None
    path, _, query = request.path.partition("?")
    pairs = sorted((quote(name, safe=""), quote(value, safe="")) for name, value in parse_qsl(query, True))
    canonical = [
        request.method,
        quote(path),
        "&".join(map("=".join, pairs)),
        "".join(f"{name}:{' '.join(request.headers.get(name, '').split())}\n" for name in names),
        ";".join(names),
        hashlib.sha256(request.raw).hexdigest(),
    ]
    digest = hashlib.sha256("\n".join(canonical).encode()).hexdigest()
    key = f"AWS4{secrets[key_id]}".encode()
    for part in (*scope.split("/"), f"AWS4-HMAC-SHA256\n{stamp}\n{scope}\n{digest}"):
        key = hmac.digest(key, part.encode(), "sha256")
    return key_id if key.hex() == signature else None
