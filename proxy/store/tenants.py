"""Telling tenants that a caller can invent from those that the operator named."""

import re

_CREDENTIAL_HASH = re.compile(r"k-[0-9a-f]{24}")


def is_credential_hash(tenant: str) -> bool:
    """Any made-up API key gives such a tenant, so it is real only once a provider has answered it."""
    return _CREDENTIAL_HASH.fullmatch(tenant) is not None
