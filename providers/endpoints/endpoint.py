"""What every endpoint can do. The defaults are those of the vendors' own `/v1` API."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from providers.dialect import Dialect
from providers.dialects import DIALECTS

Headers = Mapping[str, str]

AZURE, BEDROCK, MANTLE, VERTEX, GEMINI = CLOUDS = ("azure", "bedrock", "mantle", "vertex", "gemini")
AWS = (BEDROCK, MANTLE)

# The dialects that are a cloud's own, each with the clouds that serve it.
CLOUD_DIALECTS = {"converse": (BEDROCK,), "gemini": (GEMINI, VERTEX)}


class Operation(NamedTuple):
    """What is asked of a provider, in no endpoint's spelling."""

    api_path: str  # a dialect's `path`, or another of the vendors' `/v1/…`
    model: str
    stream: bool = False


@dataclass(frozen=True)
class Endpoint:
    """One spelling of an API. Planning reads and writes dialects, and only this knows what surrounds them."""

    clouds: tuple[str, ...] = ()  # those that serve it; none for the vendors' own
    exclusive: ClassVar[bool] = False  # its requests cannot be restated for any other server
    key_header: ClassVar[str] = ""  # for an API key, if not the dialect's usual one

    def path(self, operation: Operation) -> str | None:
        """From the server's root. None if it has no such route."""
        return operation.api_path

    def moved(self, base: str, model: str | None) -> "Endpoint":
        """The same at an upstream whose address has the path `base`, and for a fallback's `model`."""
        return self

    def unstreamed_query(self, query: str) -> str:
        """A caller's query, for a call of prefixd's own."""
        return query

    def encode(
        self, operation: Operation, body: bytes, headers: Headers, added: Headers
    ) -> tuple[bytes, Headers]:
        """A request as this endpoint takes it. `added` are prefixd's headers, laid over the caller's."""
        return body, {**headers, **added}

    def decode(self, operation: Operation, body: bytes, headers: Headers) -> tuple[bytes, Headers]:
        """A request as the dialect's vendor would take it, for a recording."""
        return body, headers

    def word_error(self, status: int, body: bytes) -> tuple[bytes, Headers]:
        """An error of prefixd's own, given in a dialect's words, as this endpoint's clients read one."""
        return body, {}


PLAIN = Endpoint()


@dataclass(frozen=True)
class Prefixed(Endpoint):
    """A vendor's API under another prefix than `/v1`."""

    prefix: str = ""

    def path(self, operation: Operation) -> str | None:
        return self.prefix + operation.api_path[3:] if operation.api_path.startswith("/v1/") else None


OPENAI_V1 = Prefixed((AZURE, MANTLE, BEDROCK), "/openai/v1")
ANTHROPIC_V1 = Prefixed((AZURE, MANTLE, BEDROCK), "/anthropic/v1")


class Route(NamedTuple):
    """What a request's path asks for."""

    endpoint: Endpoint
    path: str  # as that endpoint spells it
    api_path: str  # as in an `Operation`; `path` again if it stands for none
    dialect: Dialect | None = None  # set on a dialect's own route, and those under it
    model: str = ""  # if the path names it
    stream: bool | None = None  # if the path decides it
    is_dated: bool = False  # a vendor's own path came with Azure's `api-version`
    required_field: str = ""  # a body without it is for a model that speaks another format

    def choose_model(self, in_body: str) -> str:
        """A deployment's name says less than the model that a body names beside it."""
        return (self.model or in_body) if self.endpoint.exclusive else (in_body or self.model)


def api_route(
    endpoint: Endpoint, path: str, api_path: str, model: str = "", stream: bool | None = None
) -> Route:
    owners = (dialect for dialect in DIALECTS if f"{api_path}/".startswith(f"{dialect.path}/"))
    return Route(endpoint, path, api_path, next(owners, None), model, stream)
