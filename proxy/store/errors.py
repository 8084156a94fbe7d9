"""The kinds of `StoreError` that decide whether to rest the store, and whether to write again."""

from proxy.store.base import StoreError


class Refused(StoreError):
    """The store is up and said no: it is full, or the change cannot be applied."""


class Resting(StoreError):
    """The breaker is open, so the store was not asked."""
