"""The provider routes, served by plain ASGI code."""
