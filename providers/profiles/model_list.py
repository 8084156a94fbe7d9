"""What a provider states in its own model list: its models, their windows, and what server it is."""

from urllib.parse import quote

from providers.profiles.profile import Profile
from providers.util.loose_json import Object, as_count, as_object, as_objects, as_text, load

LIST_PATH = "/v1/models"

_INPUT_KEYS = ("max_input_tokens", "max_prompt_tokens", "inputTokenLimit")
# These include the output. What a server has loaded goes before what the model could take.
_WINDOW_KEYS = (
    *("max_model_len", "n_ctx", "loaded_context_length"),
    *("context_length", "context_window", "context_size", "max_context_length"),
)
_KINDS_BY_OWNER = {"vllm": "vllm", "sglang": "sglang", "llamacpp": "llama.cpp", "library": "ollama"}
SELF_HOSTED = frozenset(_KINDS_BY_OWNER.values())


def listed_window(body: bytes, model: str, profile: Profile) -> int | None:
    """The usable input, from a list or one model's entry. A self-hosted server's only model has any name."""
    answer = load(body)
    page, models = as_object(answer), _entries(answer)
    found = next((entry for entry in models if _is_named(entry, model)), None)
    if found is None and len(models) == 1 and profile.lists_window:
        found = models[0]
    entry = found or ({} if models else page)
    fields = (
        as_object(as_object(entry.get("capabilities")).get("limits")) | as_object(entry.get("meta")) | entry
    )
    return _first(fields, _INPUT_KEYS) or profile.usable(_first(fields, _WINDOW_KEYS))


def entry_path(body: bytes, model: str) -> str | None:
    """Where to ask for one model, if this list is only a first page."""
    is_partial = as_object(load(body)).get("has_more") and model.strip(".")
    return f"{LIST_PATH}/{quote(model, safe='')}" if is_partial else None


def listed_names(body: bytes) -> list[str]:
    names = (as_text(entry.get("id") or entry.get("name")) for entry in _entries(load(body)))
    return [name.removeprefix("models/") for name in names if name]


def listed_kind(body: bytes) -> str | None:
    """The kind of self-hosted server that its list gives away."""
    kinds = {_KINDS_BY_OWNER.get(as_text(entry.get("owned_by"))) for entry in _entries(load(body))}
    return kinds.pop() if len(kinds) == 1 else None


def _entries(answer: object) -> list[Object]:
    page = as_object(answer)
    return as_objects(page.get("data") or page.get("models") or answer)


def _is_named(entry: Object, model: str) -> bool:
    aliases = entry.get("aliases")
    names = [entry.get("id"), entry.get("name"), *(aliases if isinstance(aliases, list) else ())]
    return model in names or f"models/{model}" in names


def _first(fields: Object, keys: tuple[str, ...]) -> int | None:
    return next(filter(None, (as_count(fields.get(key)) for key in keys)), None)
