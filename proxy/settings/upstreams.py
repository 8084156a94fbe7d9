"""Settings of where requests go, and of what happens when that fails."""

import os
import time
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    SecretStr,
    ValidationInfo,
    field_validator,
    model_validator,
)

from proxy.settings.server import Name, Secret

DialectName = Literal["chat", "responses", "messages", "converse", "gemini"]
VENDOR_DIALECTS: dict[str, list[DialectName]] = {"openai": ["chat", "responses"], "anthropic": ["messages"]}


def _checked_url(url: str) -> str:
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:  # its words quote the URL
        valid = False
    if not valid:
        raise ValueError("expected http:// or https://, a host, and perhaps a port and a path")
    if parts.path.rstrip("/").endswith(("/chat/completions", "/responses", "/messages")):
        raise ValueError("expected the base URL, without the route at its end")
    if parts.username is not None:
        raise ValueError("must not hold a user name or password; set the upstream's key instead")
    return url


def _known_kind(kind: str) -> str:
    from providers.profiles.catalog import KINDS

    if kind not in KINDS:
        raise ValueError(f"must be one of {', '.join(sorted(KINDS))}")
    return kind


Url = Annotated[str, AfterValidator(_checked_url)]
Kind = Annotated[str, AfterValidator(_known_kind)]


class Fallback(BaseModel):
    """The upstream, and perhaps the other model, to try after a failure."""

    model_config = ConfigDict(extra="forbid")

    upstream: Name
    model: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"upstream": value} if isinstance(value, str) else value


class UpstreamEntry(BaseModel):
    """One `[[upstreams]]` table."""

    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)

    name: Name
    url: Url
    kind: Kind | None = None
    key: Secret | None = None
    key_env: str | None = None
    caller_key: bool = True
    models: list[str] = []
    dialects: list[DialectName] = ["chat", "responses", "messages", "converse", "gemini"]
    fallbacks: list[Fallback] = []
    rpm: int | None = Field(default=None, gt=0)
    tpm: int | None = Field(default=None, gt=0)
    max_active: int | None = Field(default=None, gt=0)

    @model_validator(mode="after")
    def _read_key(self) -> Self:
        if self.key_env and not self.key:
            if not (key := os.environ.get(self.key_env, "").strip()):
                raise ValueError("the variable that `key_env` names is not set")
            self.key = SecretStr(key)
        return self


class UpstreamSettings(BaseModel):
    """Upstreams, timeouts, retries, throttles and the background model."""

    openai_url: Url = Field(default="https://api.openai.com", description="The address of OpenAI's API.")
    openai_key: Secret | None = Field(
        default=None, description="A key for OpenAI, used in place of the caller's."
    )
    anthropic_url: Url = Field(
        default="https://api.anthropic.com", description="The address of Anthropic's API."
    )
    anthropic_key: Secret | None = Field(
        default=None, description="A key for Anthropic, used in place of the caller's."
    )
    azure_url: Url | None = Field(default=None, description="The address of an Azure resource.")
    azure_key: Secret | None = Field(
        default=None, description="A key for Azure, used in place of the caller's."
    )
    bedrock_url: Url | None = Field(
        default=None, description="The address of Bedrock's runtime API in one region."
    )
    bedrock_key: Secret | None = Field(
        default=None, description="A key for Bedrock, used in place of the caller's."
    )
    mantle_url: Url | None = Field(
        default=None, description="The address of Bedrock's Mantle API in one region."
    )
    mantle_key: Secret | None = Field(
        default=None, description="A key for Mantle, used in place of the caller's."
    )
    vertex_url: Url | None = Field(default=None, description="The address of Vertex AI in one location.")
    vertex_key: Secret | None = Field(
        default=None, description="A key for Vertex AI, used in place of the caller's."
    )
    gemini_url: Url | None = Field(default=None, description="The address of the Gemini API.")
    gemini_key: Secret | None = Field(
        default=None, description="A key for the Gemini API, used in place of the caller's."
    )
    upstream: Url | None = Field(default=None, description="Any compatible server, for every route.")
    upstream_kind: Kind | None = Field(
        default=None, description="What `upstream` is. Unset, its address decides."
    )
    upstream_key: Secret | None = Field(
        default=None, description="A key for `upstream`, used in place of the caller's."
    )
    upstreams: list[UpstreamEntry] = Field(
        default=[], description="Named upstreams, chosen by model pattern."
    )
    profiles: list[dict[str, Any]] = Field(
        default=[], description="Overrides of what models can do and cost."
    )

    connect_timeout: float = Field(default=10, gt=0, description="Seconds to connect to an upstream.")
    first_byte_timeout: float = Field(
        default=600, gt=0, description="Seconds until an upstream's response begins."
    )
    idle_timeout: float = Field(
        default=600, gt=0, description="Seconds of silence allowed within a response."
    )
    hold_seconds: float = Field(
        default=2, ge=0, description="The longest that a stream's opening events wait for its first content."
    )
    retries: int = Field(default=2, ge=0, description="Further attempts at one upstream, for one request.")
    retry_on: list[Literal["connect", "stream", "rate_limit", "overloaded", "server", "lost"]] = Field(
        default=["connect", "stream"], description="The failures for which a client's request is tried again."
    )
    retry_wait: float = Field(
        default=2, ge=0, description="Seconds before a retry when no `retry-after` is given."
    )
    retry_max_wait: float = Field(default=20, ge=0, description="A longer `retry-after` is not waited for.")
    retry_budget: float = Field(
        default=0.2, ge=0, description="Retries as a share of a tenant's requests, at most."
    )
    breaker_failures: int = Field(
        default=5, gt=0, description="Failures in a row that open a healthy upstream's circuit."
    )
    breaker_seconds: float = Field(
        default=5, gt=0, description="Seconds that a circuit first stays open; each failed probe doubles it."
    )
    upstream_max_active: int = Field(
        default=2048, gt=0, description="One worker's open calls to one upstream."
    )
    queue_seconds: float = Field(
        default=5, ge=0, description="The longest wait for a free place or the throttle."
    )

    upstream_rpm: int | None = Field(default=None, gt=0, description="Requests a minute to each upstream.")
    upstream_tpm: int | None = Field(
        default=None, gt=0, description="Input tokens a minute to each upstream."
    )
    tenant_rpm: int | None = Field(default=None, gt=0, description="Requests a minute for each tenant.")
    tenant_tpm: int | None = Field(default=None, gt=0, description="Input tokens a minute for each tenant.")
    conversation_tokens: int | None = Field(
        default=None, gt=0, description="The tokens that one conversation may spend in all."
    )

    response_cache_seconds: float = Field(
        default=0, ge=0, description="How long a response answers identical requests; 0 turns the cache off."
    )
    response_cache_max_bytes: int = Field(
        default=1 << 20, gt=0, description="The largest response that is cached."
    )

    background_model: str | None = Field(default=None, description="The model for summaries and memory.")
    background_key: Secret | None = Field(default=None, description="The background model's key.")
    background_url: Url | None = Field(
        default=None,
        description="The background model's server. Unset, it is routed like a client's request.",
    )
    background_kind: Kind | None = Field(default=None, description="What `background_url` is.")
    background_dialect: DialectName | None = Field(
        default=None,
        description="The background model's API. Unset, `messages` for Claude and otherwise `chat`.",
    )

    @field_validator("upstreams")
    @classmethod
    def _names_hold(cls, entries: list[UpstreamEntry], info: ValidationInfo) -> list[UpstreamEntry]:
        clouds = [
            name.removesuffix("_url") for name, url in info.data.items() if name.endswith("_url") and url
        ]
        names = [entry.name for entry in entries]
        for entry in entries:
            if names.count(entry.name) > 1:
                raise ValueError(f"two upstreams are named {entry.name}")
            for fallback in entry.fallbacks:
                if fallback.upstream not in (*names, *VENDOR_DIALECTS, *clouds):
                    raise ValueError(f"`fallbacks` of {entry.name} names no upstream: {fallback.upstream}")
        return entries

    @field_validator("profiles")
    @classmethod
    def _profiles_hold(cls, profiles: list[dict[str, Any]]) -> list[dict[str, Any]]:
        if profiles:
            from providers.profiles.catalog import Catalog

            Catalog(profiles, time.time)
        return profiles

    @model_validator(mode="after")
    def _upstream_is_set(self) -> Self:
        if self.upstream is None and (self.upstream_kind or self.upstream_key):
            raise ValueError("`upstream_kind` and `upstream_key` need `upstream`")
        for name in ("azure", "bedrock", "mantle", "vertex", "gemini"):
            if getattr(self, f"{name}_key") and not getattr(self, f"{name}_url"):
                raise ValueError(f"`{name}_key` needs `{name}_url`")
        return self
