"""Where planning keeps things. docs/architecture.md describes each key."""

from providers.util.hashing import digest
from proxy.store.base import tenant_prefix

OWNER = "of"  # the field by which erasure knows whose a ledger key is


def ledger_prefix(tenant: str) -> str:
    return f"{tenant_prefix(tenant)}l:"


def turns(tenant: str, history: bytes) -> str:
    return f"{ledger_prefix(tenant)}turn:{history.hex()}"


def session(tenant: str, name: bytes) -> str:
    return f"{ledger_prefix(tenant)}session:{name.hex()}"


def entry(tenant: str, slot: str) -> str:
    return f"{ledger_prefix(tenant)}entry:{slot}"


def conversation(tenant: str, name: str) -> str:
    return f"{ledger_prefix(tenant)}conversation:{name}"


def latest(tenant: str, name: str) -> str:
    return f"{ledger_prefix(tenant)}latest:{name}"


def held(tenant: str, name: bytes) -> str:
    return f"{ledger_prefix(tenant)}held:{digest(name).hex()}"


def relayed_id(tenant: str, name: bytes) -> str:
    return f"{tenant_prefix(tenant)}relayed:{name.hex()}"


def captured(tenant: str, owner: str, segment: bytes) -> str:
    return f"{ledger_prefix(tenant)}text:{owner}:{segment.hex()}"


def tenant_state(tenant: str) -> str:
    return f"{tenant_prefix(tenant)}state"


def model(tenant: str, name: str) -> str:
    return f"{tenant_prefix(tenant)}model:{digest(name).hex()}"


def traffic(tenant: str, template: bytes) -> str:
    return f"{tenant_prefix(tenant)}habit:{template.hex()}"


def lines(tenant: str, template: bytes) -> str:
    return f"{tenant_prefix(tenant)}lines:{template.hex()}"


def tools(tenant: str, toolset: bytes) -> str:
    return f"{tenant_prefix(tenant)}tools:{toolset.hex()}"


def lease(tenant: str, job: str, name: str) -> str:
    return f"{tenant_prefix(tenant)}lease:{job}:{name}"
