"""Where planning keeps things. docs/architecture.md describes each key."""

from collections.abc import Callable

from providers.util.hashing import digest
from proxy.store.base import tenant_prefix

OWNER = "of"  # the field by which erasure knows whose a ledger key is
HANDOVERS = "handover:1:"


def _family(kind: str) -> Callable[..., str]:
    """A function from a tenant and some names to a key. A name in bytes is a digest, written in hex."""

    def make_key(tenant: str, *names: str | bytes) -> str:
        key = tenant_prefix(tenant) + kind
        for name in names:
            key += ":" + (name if isinstance(name, str) else name.hex())
        return key

    return make_key


ledger_prefix = _family("l:")  # erasing a conversation searches the keys under this
turns = _family("l:turn")  # by history
session = _family("l:session")
tail = _family("l:tail")  # by message
window = _family("l:window")  # by conversation
entry = _family("l:entry")  # by slot
conversation = _family("l:conversation")
latest = _family("l:latest")  # by conversation, in this process only
captured = _family("l:text")  # by conversation and segment
tenant_state = _family("state")
relayed_id = _family("relayed")
traffic = _family("habit")  # by template
lines = _family("lines")  # by template
tools = _family("tools")  # by toolset
shared_text = _family("shared")  # by bucket
lease = _family("lease")  # by job and subject


def held(tenant: str, name: bytes) -> str:
    return f"{ledger_prefix(tenant)}held:{digest(name).hex()}"


def model(tenant: str, name: str) -> str:
    return f"{tenant_prefix(tenant)}model:{digest(name).hex()}"


def handover(proof: bytes) -> str:
    return HANDOVERS + proof.hex()


def deployment(upstream: str, name: str) -> str:
    return f"deployment:1:{digest(upstream, name).hex()}"
