"""Calls to providers: where they go, and the limits on them."""
