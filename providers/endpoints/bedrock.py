"""Amazon Bedrock's own routes. Its `/openai/v1` and `/anthropic/v1` are the vendors', under a prefix."""

import re
from dataclasses import dataclass
from urllib.parse import quote, unquote

from providers.dialects.converse.request import Converse
from providers.dialects.messages.request import Messages
from providers.endpoints.endpoint import BEDROCK, Endpoint, Headers, Operation, Route, api_route
from providers.endpoints.fields import claude_version, split_betas, with_fields
from providers.replies.error_text import read_error
from providers.util import rawjson
from providers.util.loose_json import load

# The last segment of `/model/M/…`, with the dialect's route that it stands for and whether it streams.
_VERBS = {
    "invoke": (Messages.path, False),
    "invoke-with-response-stream": (Messages.path, True),
    "converse": (Converse.path, False),
    "converse-stream": (Converse.path, True),
    "count-tokens": (Converse.count_path, False),
}
_MODEL_ROUTE = re.compile(r"/model/(.+)/(invoke(?:-with-[a-z-]+)?|converse(?:-stream)?|count-tokens)")
_OTHER_ROUTE = re.compile(r"/(?:guardrail|async-invoke|inference-profiles|foundation-models)(?:/|$)")
_MODEL_ID = re.compile(r"arn:aws|([a-z-]+\.)?(?:anthropic|openai)\.")
_REGION = re.compile(r"(?:^|\.)bedrock-[a-z-]+\.([a-z0-9-]+)\.")
_BETAS = "anthropic_beta"
_ERROR_TYPES = {
    400: "ValidationException",
    401: "AccessDeniedException",
    403: "AccessDeniedException",
    404: "ResourceNotFoundException",
    429: "ThrottlingException",
    503: "ServiceUnavailableException",
}


@dataclass(frozen=True)
class Runtime(Endpoint):
    """`/model/M/VERB`, where the path names the model and asks for a stream."""

    clouds: tuple[str, ...] = (BEDROCK,)
    exclusive = True
    key_header = "authorization"

    def path(self, operation: Operation) -> str | None:
        verbs = (verb for verb, asks in _VERBS.items() if asks == (operation.api_path, operation.stream))
        verb = next(verbs, None)
        return verb and f"/model/{quote(operation.model, safe=':')}/{verb}"

    def encode(
        self, operation: Operation, body: bytes, headers: Headers, added: Headers
    ) -> tuple[bytes, Headers]:
        if operation.api_path != Messages.path:
            return super().encode(operation, body, headers, added)
        version = claude_version(headers, "bedrock-2023-05-31")
        body = with_fields(body, missing=version, without=("model", "stream"))
        # Bedrock ignores the header and refuses betas that it lacks, so the caller's stay where they are.
        if ours := [beta for beta in split_betas(added) if beta not in split_betas(headers)]:
            listed = _listed_betas(body)
            betas = listed + [beta for beta in ours if beta not in listed]
            body = rawjson.replaced(body, (_BETAS,), rawjson.dumps(betas))
        return body, {**headers, **{name: added[name] for name in added if name != "anthropic-beta"}}

    def decode(self, operation: Operation, body: bytes, headers: Headers) -> tuple[bytes, Headers]:
        if operation.api_path != Messages.path:
            return with_fields(body, missing={"model": operation.model}), headers
        betas = {"anthropic-beta": ",".join(listed)} if (listed := _listed_betas(body)) else {}
        named = {"model": operation.model} | ({"stream": True} if operation.stream else {})
        return with_fields(body, missing=named, without=("anthropic_version", _BETAS)), {**headers, **betas}

    def word_error(self, status: int, body: bytes) -> tuple[bytes, Headers]:
        kind = _ERROR_TYPES.get(status, "InternalServerException" if status >= 500 else "ValidationException")
        return Converse.replies.error(status, read_error(load(body)).message), {"x-amzn-errortype": kind}


RUNTIME = Runtime()


def read_route(path: str) -> Route | None:
    found = _MODEL_ROUTE.fullmatch(path)
    if not found:
        return Route(RUNTIME, path, path) if _OTHER_ROUTE.match(path) else None
    model, verb = unquote(found[1]), found[2]
    if verb not in _VERBS:
        return Route(RUNTIME, path, path, model=model)
    api_path, stream = _VERBS[verb]
    route = api_route(RUNTIME, path, api_path, model, stream)
    # InvokeModel takes each maker's own format, and an ARN hides the maker.
    is_in_doubt = api_path == Messages.path and "claude" not in model
    return route._replace(required_field="anthropic_version") if is_in_doubt else route


def is_model_id(model: str) -> bool:
    return _MODEL_ID.match(model) is not None


def is_cross_region(model: str) -> bool:
    """Whether it is an inference profile, such as `us.anthropic.…`, which the runtime host serves."""
    found = _MODEL_ID.match(model)
    return bool(found and found[1])


def region_of(host: str) -> str:
    found = _REGION.search(host)
    return found[1] if found else ""


def _listed_betas(body: bytes) -> list[str]:
    listed = load(bytes(rawjson.member_views(body).get(_BETAS, b"")))
    return [beta for beta in listed if isinstance(beta, str)] if isinstance(listed, list) else []
