"""Settings of the listening socket, its limits, and who may use it."""

from ipaddress import ip_address
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, SecretStr, model_validator

NAME_PATTERN = r"^[A-Za-z0-9_.-]{1,64}$"
Name = Annotated[str, Field(pattern=NAME_PATTERN)]


def _fits_a_header(secret: SecretStr) -> SecretStr:
    text = secret.get_secret_value()
    if not (text and text.isascii() and text.isprintable()):
        raise ValueError("must be one line of ASCII, and not empty")
    return secret


Secret = Annotated[SecretStr, AfterValidator(_fits_a_header)]


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class ProxyKey(BaseModel):
    """A key that prefixd accepts, and the tenant that it names."""

    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)

    tenant: Name
    key: Secret

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        tenant, colon, key = value.partition(":")
        if not colon:
            raise ValueError("write each one as TENANT:KEY")
        return {"tenant": tenant, "key": key}


class ServerSettings(BaseModel):
    """The listener, its limits and its shutdown."""

    host: str = Field(default="127.0.0.1", min_length=1, description="The address to listen on.")
    port: int = Field(default=8787, ge=0, le=65535, description="The port to listen on.")
    workers: int = Field(default=1, gt=0, description="Worker processes.")
    log_level: Literal["debug", "info", "warning", "error"] = Field(
        default="info", description="`info` logs one line for each request."
    )
    drain_delay: float = Field(
        default=0,
        ge=0,
        description="Seconds after SIGTERM in which readiness fails but requests are still taken.",
    )
    drain_seconds: float = Field(
        default=25, gt=0, description="Seconds that open requests then get to finish."
    )
    max_body_bytes: int = Field(
        default=128 << 20, gt=0, description="The largest request body, before and after decompression."
    )
    max_buffered_bytes: int = Field(
        default=1 << 30,
        gt=0,
        description="The most that the request bodies held by one worker may add up to.",
    )
    max_event_bytes: int = Field(
        default=32 << 20, gt=0, description="The largest event in a provider's stream."
    )
    max_requests: int = Field(default=2048, gt=0, description="Requests in flight in one worker.")
    body_timeout: float = Field(
        default=60, gt=0, description="Seconds that a client may stall while sending a body."
    )
    send_timeout: float = Field(
        default=300,
        gt=0,
        description="Seconds that a client may leave a response unread, once buffers are full.",
    )


class AccessSettings(BaseModel):
    """Tokens, tenants, and the hosts and origins that are let in."""

    admin_token: Secret | None = Field(default=None, description="The token for all of the admin API.")
    read_token: Secret | None = Field(
        default=None, description="The token for the dashboard and for reading."
    )
    proxy_keys: list[ProxyKey] = Field(
        default=[],
        description="Keys that name a tenant and may borrow configured provider keys, as TENANT:KEY.",
    )
    require_proxy_key: bool = Field(default=False, description="Refuse callers without a proxy key.")
    tenant: Name | None = Field(
        default=None, description="The tenant of callers that no key or header names."
    )
    tenant_header: str | None = Field(
        default=None, description="A header that names the tenant. Only a gateway that you trust may set it."
    )
    tenant_secret: Secret | None = Field(
        default=None,
        description="Keys the hash that makes a tenant of a credential. Unset, the store holds one.",
    )
    allowed_hosts: list[str] = Field(
        default=[],
        description="Names that `Host` may hold, beside loopback's. Off loopback, addresses pass too, "
        "and unset allows any name.",
    )
    allowed_origins: list[str] = Field(
        default=[], description="Web origins, beside its own, that may call prefixd; `*` is any."
    )

    @model_validator(mode="after")
    def _keys_hold(self) -> Self:
        if self.require_proxy_key and not self.proxy_keys:
            raise ValueError("`require_proxy_key` needs `proxy_keys`")
        secrets = [entry.key for entry in self.proxy_keys] + [
            t for t in (self.admin_token, self.read_token) if t
        ]
        if len(set(secrets)) < len(secrets):
            raise ValueError("`proxy_keys`, `admin_token` and `read_token` must all differ")
        return self
