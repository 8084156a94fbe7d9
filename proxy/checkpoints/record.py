"""The stored format of a checkpoint.

    t:TENANT:checkpoint:{ID}          `record`, and a field named for each piece ever written for it
    t:TENANT:archive:{ID}:DIGEST      one compressed piece in `data`
    t:TENANT:checkpoints:CONVERSATION a field named for each of the conversation's checkpoints

Each of the first two also has the empty field `held`, which tests and renews it without moving data.
"""

import json
from collections.abc import Iterable, Iterator, Sequence

import msgspec
import zstandard

from proxy.checkpoints.checkpoint import CheckpointInfo
from proxy.store.base import tenant_prefix

VERSION = 1
PIECE_BYTES = 512 << 10
_LENGTH_BYTES = 8


class UnreadableArchive(Exception):
    """An archive is incomplete, damaged or of an unknown version."""


class CheckpointRecord(CheckpointInfo):
    """The stored description of a checkpoint, which names its compressed pieces."""

    count: int  # messages in the whole history, of which this checkpoint holds those from `start`
    size: int  # the bytes that it holds, before compression
    pieces: list[str]
    version: int = VERSION

    @property
    def key(self) -> str:
        return record_key(self.tenant, self.id)

    @property
    def piece_keys(self) -> list[str]:
        return [piece_key(self.tenant, self.id, piece) for piece in self.pieces]

    def describe(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in (*CheckpointInfo.__struct_fields__, "count", "size")}

    def dump(self) -> bytes:
        return json.dumps(msgspec.structs.asdict(self)).encode()  # a name may hold a lone surrogate


def load(stored: bytes) -> CheckpointRecord:
    try:
        fields = json.loads(stored)
        if fields["version"] != VERSION:
            raise UnreadableArchive(f"a checkpoint has format version {fields['version']}: upgrade prefixd")
        return CheckpointRecord(**fields)
    except (ValueError, LookupError, TypeError) as error:
        raise UnreadableArchive("a checkpoint's record is damaged") from error


def record_key(tenant: str, checkpoint: str) -> str:
    return f"{tenant_prefix(tenant)}checkpoint:{{{checkpoint}}}"


def piece_key(tenant: str, checkpoint: str, piece: str) -> str:
    return f"{tenant_prefix(tenant)}archive:{{{checkpoint}}}:{piece}"


def index_key(tenant: str, conversation: str) -> str:
    return f"{tenant_prefix(tenant)}checkpoints:{conversation}"


def pack_pieces(items: Iterable[bytes]) -> list[bytes]:
    """Compress into pieces of bounded size. Slow enough to belong in a thread."""
    compressor = zstandard.ZstdCompressor(write_checksum=True)
    pieces, buffer = [], bytearray()
    for run in _runs(items):
        buffer += run
        if len(buffer) >= PIECE_BYTES:
            pieces.append(compressor.compress(buffer[:PIECE_BYTES]))
            del buffer[:PIECE_BYTES]
    return [*pieces, compressor.compress(buffer)]


def unpack_pieces(pieces: Sequence[bytes]) -> list[bytes]:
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
