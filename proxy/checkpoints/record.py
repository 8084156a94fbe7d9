"""How a checkpoint lies in the store.

    t:TENANT:checkpoint:{ID}          `record`, and a field named for each piece ever written for it
    t:TENANT:archive:{ID}:DIGEST      one compressed piece in `data`
    t:TENANT:checkpoints:CONVERSATION a field named for each of the conversation's checkpoints

Each of the first two also has the empty field `held`, which tests and renews it without moving data.
"""

import json

import msgspec

from proxy.checkpoints.checkpoint import CheckpointInfo
from proxy.store.base import tenant_prefix

VERSION = 1


class UnreadableArchive(Exception):
    """An archive is incomplete, damaged or of an unknown version."""


class CheckpointRecord(CheckpointInfo):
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
