"""Byte strings as compressed pieces of bounded size, and back. Slow enough to belong in a thread."""

from collections.abc import Iterable, Iterator, Sequence

import zstandard

PIECE_BYTES = 512 << 10
_LENGTH_BYTES = 8


def pack(items: Iterable[bytes]) -> list[bytes]:
    compressor = zstandard.ZstdCompressor(write_checksum=True)
    pieces, buffer = [], bytearray()
    for run in _runs(items):
        buffer += run
        if len(buffer) >= PIECE_BYTES:
            pieces.append(compressor.compress(buffer[:PIECE_BYTES]))
            del buffer[:PIECE_BYTES]
    return [*pieces, compressor.compress(buffer)]


def unpack(pieces: Sequence[bytes]) -> list[bytes]:
    """Raises ValueError if a piece fails its checksum."""
    try:
        data = b"".join([zstandard.decompress(piece) for piece in pieces])
    except zstandard.ZstdError as error:
        raise ValueError(str(error)) from error
    items, end = [], 0
    while end < len(data):
        start = end + _LENGTH_BYTES
        end = start + int.from_bytes(data[end:start])
        items.append(data[start:end])
    return items


def _runs(items: Iterable[bytes]) -> Iterator[bytes | memoryview]:
    """Each item after its length, in runs no longer than a piece."""
    for item in items:
        yield len(item).to_bytes(_LENGTH_BYTES)
        for start in range(0, len(item), PIECE_BYTES):
            yield memoryview(item)[start : start + PIECE_BYTES]
