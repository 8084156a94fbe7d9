"""The window that a server states in its own model list."""

from providers.util.loose_json import as_count, as_object, as_objects, load

_WINDOW_KEYS = ("max_model_len", "n_ctx", "context_length", "context_window", "max_context_length")


def listed_window(body: bytes, model: str) -> int | None:
    """A server with one model answers to any name."""
    models = as_objects(as_object(load(body)).get("data"))
    for listed in models:
        if listed.get("id") == model or len(models) == 1:
            fields = as_object(listed.get("meta")) | listed
            return next(filter(None, (as_count(fields.get(key)) for key in _WINDOW_KEYS)), None)
    return None
