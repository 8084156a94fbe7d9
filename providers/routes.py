"""The providers' routes beside those that generate, and the ids of what they store."""

from collections.abc import Mapping

from providers.util.loose_json import Object, as_object, load

# The first segment of each route under `/v1`, by whether the provider keeps anything for it.
STATELESS_ROOTS = frozenset(
    {"audio", "completions", "embeddings", "images", "models", "moderations"}
    | {"content_provenance_checks", "decisions"}
    | {"fim", "ocr", "rerank", "credits", "generation", "key"}  # compatible servers'
)
API_ROOTS = STATELESS_ROOTS | (
    {"chat", "responses", "messages", "conversations", "files", "uploads", "batches", "containers", "skills"}
    | {"vector_stores", "assistants", "threads", "fine_tuning", "evals", "videos", "realtime", "live"}
    | {"agents", "chatkit", "vaults", "safety", "webhook_endpoints", "webhook_event_types"}
    | {"organization", "organizations", "projects"}
)
_DOWNLOADS = ("/content", "/results")
_ID_NAMES = ("id", "file", "conversation", "container", "thread")
_ID_ENDINGS = ("_id", "_ids", "_file")
_MOST_IDS, _LONGEST_ID = 16, 256


def root_of(api_path: str) -> str:
    """Empty for a path outside `/v1`."""
    return api_path.split("/")[2] if api_path.startswith("/v1/") else ""


def describes_stored_object(api_path: str) -> bool:
    """Whether a successful answer on this route is about something that the provider keeps."""
    root = root_of(api_path)
    return bool(root) and root not in STATELESS_ROOTS and not api_path.endswith(_DOWNLOADS)


def ids_in_path(api_path: str) -> list[str]:
    """The segments that could be one, the outermost first."""
    root = root_of(api_path)
    segments = api_path.split("/")[3:7] if root and root not in STATELESS_ROOTS else []
    return [segment for segment in segments if not (segment.isalpha() and segment.islower())]


def model_in_path(api_path: str) -> str:
    return api_path.removeprefix("/v1/models/") if api_path.startswith("/v1/models/") else ""


def is_id_field(name: str) -> bool:
    return name in _ID_NAMES or name.endswith(_ID_ENDINGS)


def ids_in(fields: Mapping[str, object]) -> list[str]:
    """The ids among the top-level fields of a request or an answer."""
    named = [value for name, value in fields.items() if is_id_field(name)]
    values = (item for value in named for item in (value if isinstance(value, list) else [value]))
    ids = (value.get("id") if isinstance(value, dict) else value for value in values)
    return [each for each in ids if isinstance(each, str) and 0 < len(each) <= _LONGEST_ID][:_MOST_IDS]


def described_object(data: bytes) -> Object:
    """What an answer, or one event of a streamed answer, is about."""
    value = as_object(load(data))
    return as_object(value.get("response")) or value
