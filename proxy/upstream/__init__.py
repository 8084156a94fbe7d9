"""Calls to providers: where they go, and what guards them on the way."""
