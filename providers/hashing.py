"""BLAKE3 digests. They name stored things, so a change here is a change of format."""

from blake3 import blake3

DIGEST_BYTES = 16


def digest(*fields: bytes | str) -> bytes:
    """Each field is length-prefixed, so no two lists of fields share their input."""
    pieces: list[bytes] = []
    for field in fields:
        data = field.encode("utf-8", "surrogatepass") if isinstance(field, str) else field
        pieces += (len(data).to_bytes(8), data)
    return blake3(b"".join(pieces)).digest(DIGEST_BYTES)


def digest_bytes(data: bytes | memoryview) -> bytes:
    return blake3(data).digest(DIGEST_BYTES)
