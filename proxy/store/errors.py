"""The kinds of `StoreError` that decide whether to rest the store, and whether to write again."""

from proxy.store.base import StoreError


class Refused(StoreError):
    """The store is up and said no: it is full, or the change cannot be applied."""


class OverQuota(Refused):
    """A tenant has no room for this write. Other tenants' writes go on."""

    def __init__(self, tenant: str, max_bytes: int) -> None:
        super().__init__(
            f"tenant {tenant} is at its storage quota of {max_bytes} bytes; see `tenant_max_bytes`"
        )
        self.tenant = tenant


class Resting(StoreError):
    """The breaker is open, so the store was not asked."""
