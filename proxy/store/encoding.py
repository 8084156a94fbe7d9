"""Keys and fields as bytes, and the weight of a change."""

from proxy.store.base import Append, Change, Claim, Put

_OVERHEAD = 200  # about what a change costs in memory besides its value
FIELD_BYTES = 100  # about what a field takes in a store besides its value


def encode(name: str) -> bytes:
    return name.encode("utf-8", "surrogatepass")


def decode(name: bytes) -> str:
    return name.decode("utf-8", "surrogatepass")


def weight(change: Change) -> int:
    return _OVERHEAD + len(change.value) if isinstance(change, (Put, Append, Claim)) else _OVERHEAD
