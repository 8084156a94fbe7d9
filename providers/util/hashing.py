"""BLAKE3 digests. They name stored things, so a change here is a change of format."""

import msgspec
from blake3 import blake3

DIGEST_BYTES = 16

_pack = msgspec.msgpack.encode


def digest(*fields: bytes | str) -> bytes:
    """MessagePack puts its length before each field, so no two lists of fields share their input."""
    try:
        packed = _pack(fields)
    except UnicodeEncodeError:
        packed = _pack([f.encode("utf-8", "surrogatepass") if isinstance(f, str) else f for f in fields])
    return blake3(packed).digest(DIGEST_BYTES)


def digest_bytes(data: bytes | memoryview) -> bytes:
    return blake3(data).digest(DIGEST_BYTES)
