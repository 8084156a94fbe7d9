"""Settings of the store."""

from urllib.parse import urlsplit

from platformdirs import user_data_path
from pydantic import BaseModel, ConfigDict, Field, field_validator

MEMORY_URL = "sqlite:///:memory:"
REDIS_SCHEMES = ("redis", "rediss", "redis+cluster", "rediss+cluster", "unix")


class StorageSettings(BaseModel):
    """Which store is used, and its limits."""

    model_config = ConfigDict(hide_input_in_errors=True)  # the URL may hold a password

    store: str = Field(
        default_factory=lambda: f"sqlite:///{user_data_path('prefixd') / 'state.db'}",
        repr=False,
        description="Where state is kept: `sqlite:///FILE`, `redis://`, `rediss://` or `unix://`. "
        "A Redis Cluster is detected. Unset, it is SQLite in the user's data folder.",
    )
    store_timeout: float = Field(
        default=1.0, gt=0, description="Seconds that a small read or write may take. Large ones get longer."
    )
    sqlite_max_bytes: int = Field(
        default=8 << 30,
        ge=1 << 20,
        description="The largest that the SQLite file may grow. Past it, writes fail until data expires.",
    )
    sqlite_rewrite_on_erasure: bool = Field(
        default=True,
        description="Rewrite the SQLite file after each erasure, which holds up other writes meanwhile. "
        "Off, fragments of erased text can remain, and the file does not shrink.",
    )
    tenant_max_bytes: int | None = Field(
        default=None,
        ge=0,
        description="The most that one tenant may store; 0 is no limit. Unset, it is half of the store, "
        "or no limit where the settings allow only one tenant.",
    )

    @field_validator("store")
    @classmethod
    def _check_store(cls, url: str) -> str:
        scheme, _, rest = url.strip().partition("://")
        url = f"{scheme.lower()}://{rest}"
        if url == "sqlite://:memory:":
            return MEMORY_URL
        if scheme.lower() in REDIS_SCHEMES:
            _check_redis_url(url)
        elif not url.startswith("sqlite:///") or rest == "/":
            raise ValueError("expected sqlite:///FILE, redis://HOST, rediss://HOST or unix:///SOCKET")
        return url


def _check_redis_url(url: str) -> None:
    """The parser's own errors are not passed on: they quote what may be part of a password."""
    try:
        parts = urlsplit(url)
        has_address = parts.port != 0 and bool(parts.hostname)
        database = parts.path.strip("/") or "0"
        valid = bool(parts.path) if parts.scheme == "unix" else has_address and database.isdigit()
    except ValueError:
        valid = False
    if not valid or "#" in url or "@" in url.partition("?")[2]:
        raise ValueError(
            "expected redis://[USER:PASSWORD@]HOST[:PORT][/DB], with a password's / ? # [ ] percent-encoded"
        )
