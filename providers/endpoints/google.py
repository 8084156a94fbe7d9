"""Vertex AI and the Gemini API."""

import re
from dataclasses import dataclass, replace
from urllib.parse import quote, unquote

from providers.dialects.gemini.request import Gemini
from providers.dialects.messages.request import Messages
from providers.endpoints.endpoint import GEMINI, VERTEX, Endpoint, Headers, Operation, Route, api_route
from providers.endpoints.fields import claude_version, with_fields
from providers.replies.error_text import read_error
from providers.util import rawjson
from providers.util.loose_json import load

KEY_HEADER = "x-goog-api-key"

# What follows the colon, with the dialect's route that it stands for and whether it streams.
_CLAUDE_VERBS = {"rawPredict": (Messages.path, False), "streamRawPredict": (Messages.path, True)}
_GEMINI_VERBS = {
    "generateContent": (Gemini.path, False),
    "streamGenerateContent": (Gemini.path, True),
    "countTokens": (Gemini.count_path, False),
}
_COUNTING_MODEL = "count-tokens"

_VERSION = r"/v1(?:alpha|beta)?\d?"
_LOCATION = r"/projects/[^/]+/locations/[^/]+"
_PARENT = re.compile(f"({_VERSION})?({_LOCATION})")
_VERTEX_ROUTE = re.compile(rf"({_VERSION})?({_LOCATION}|(?=/publishers/))(/.*)?")
_PUBLISHED = re.compile(r"/publishers/(anthropic|google)/models/([^/]+)(?::|%3[Aa])(\w+)")
_GEMINI_MODEL = re.compile(rf"({_VERSION})/models/([^/]+)(?::|%3[Aa])(\w+)")
_GEMINI_ROUTE = re.compile(
    r"(?:/upload)?/v1(?:alpha|beta)/|/v1/models/.*:(?:\w*[cC]ontents?|countTokens|predict\w*)$"
)


@dataclass(frozen=True)
class _Google(Endpoint):
    parent: str = ""  # the version, and on Vertex the project and the location
    exclusive = True

    def moved(self, base: str, model: str | None) -> Endpoint:
        """An upstream's address may name another project or location than the caller did."""
        own, named = _PARENT.search(self.parent), _PARENT.search(base)
        return replace(self, parent=f"{own[1]}{named[2]}") if own and named else self

    def word_error(self, status: int, body: bytes) -> tuple[bytes, Headers]:
        return Gemini.replies.error(status, read_error(load(body)).message), {}


@dataclass(frozen=True)
class Claude(_Google):
    """Claude on Vertex: Messages, with the model in the path and the API's version in the body."""

    clouds: tuple[str, ...] = (VERTEX,)
    key_header = "authorization"

    def path(self, operation: Operation) -> str | None:
        if operation.api_path == Messages.count_path:
            operation = Operation(Messages.path, _COUNTING_MODEL)
        return _model_path(f"{self.parent}/publishers/anthropic", _CLAUDE_VERBS, operation)

    def encode(
        self, operation: Operation, body: bytes, headers: Headers, added: Headers
    ) -> tuple[bytes, Headers]:
        version = claude_version(headers, "vertex-2023-10-16")
        without = ("model",) if operation.api_path == Messages.path else ()
        return super().encode(operation, with_fields(body, missing=version, without=without), headers, added)

    def decode(self, operation: Operation, body: bytes, headers: Headers) -> tuple[bytes, Headers]:
        return with_fields(body, missing={"model": operation.model}, without=("anthropic_version",)), headers


@dataclass(frozen=True)
class Compatible(_Google):
    """Chat Completions and its neighbours, on either cloud."""

    key_header = "authorization"

    def path(self, operation: Operation) -> str | None:
        prefix = "/endpoints/openapi" if VERTEX in self.clouds else "/openai"
        return self.parent + prefix + operation.api_path[3:] if operation.api_path[:4] == "/v1/" else None


@dataclass(frozen=True)
class Native(_Google):
    """Google's own routes, on either cloud."""

    key_header = KEY_HEADER

    def path(self, operation: Operation) -> str | None:
        publisher = "/publishers/google" if VERTEX in self.clouds else ""
        return _model_path(self.parent + publisher, _GEMINI_VERBS, operation)

    def unstreamed_query(self, query: str) -> str:
        return "&".join(pair for pair in query.split("&") if not unquote(pair).startswith(("alt=", "$alt=")))

    def decode(self, operation: Operation, body: bytes, headers: Headers) -> tuple[bytes, Headers]:
        return rawjson.replaced(body, ("model",), rawjson.dumps(operation.model)), headers


def read_route(path: str) -> Route | None:
    if found := _VERTEX_ROUTE.fullmatch(path):
        return _vertex_route((found[1] or "/v1") + found[2], found[3] or "")  # Claude Code adds no version
    if not _GEMINI_ROUTE.match(path):
        return None
    version, _, rest = path[1:].partition("/")
    if rest.startswith("openai/"):
        return api_route(Compatible((GEMINI,), f"/{version}"), path, "/v1" + rest.removeprefix("openai"))
    if found := _GEMINI_MODEL.fullmatch(path):
        return _model_route(Native((GEMINI,), found[1]), path, _GEMINI_VERBS, found[2], found[3])
    return other_route(path)


def other_route(path: str) -> Route:
    return Route(Native((GEMINI,)), path, path)


def parent_in(base: str) -> str:
    """The version, project and location that an upstream's address names, if it does."""
    found = _PARENT.search(base)
    return (found[1] or "/v1") + found[2] if found else ""


def _vertex_route(parent: str, rest: str) -> Route:
    path, native = parent + rest, Native((VERTEX,), parent)
    if rest.startswith("/endpoints/openapi/"):
        return api_route(Compatible((VERTEX,), parent), path, "/v1" + rest.removeprefix("/endpoints/openapi"))
    if not (found := _PUBLISHED.fullmatch(rest)):
        return Route(native, path, path)
    publisher, model, verb = found.groups()
    if publisher == "google":
        return _model_route(native, path, _GEMINI_VERBS, model, verb)
    if model == _COUNTING_MODEL:
        return api_route(Claude(parent=parent), path, Messages.count_path)
    # Here the body asks for a stream, whatever the verb.
    return _model_route(Claude(parent=parent), path, _CLAUDE_VERBS, model, verb)._replace(stream=None)


def _model_route(
    endpoint: Endpoint, path: str, verbs: dict[str, tuple[str, bool]], model: str, verb: str
) -> Route:
    if verb not in verbs:
        return Route(endpoint, path, path, model=unquote(model))
    api_path, stream = verbs[verb]
    return api_route(endpoint, path, api_path, unquote(model), stream)


def _model_path(parent: str, verbs: dict[str, tuple[str, bool]], operation: Operation) -> str | None:
    verb = next(
        (verb for verb, asks in verbs.items() if asks == (operation.api_path, operation.stream)), None
    )
    return verb and f"{parent}/models/{quote(operation.model, safe='@')}:{verb}"
