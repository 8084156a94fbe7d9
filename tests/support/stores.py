from unittest.mock import patch


def impatient(store):
    """A short timeout, only while a test stalls the store: a busy machine could exceed it at any time."""
    return patch.object(store, "_timeout", 0.1)
