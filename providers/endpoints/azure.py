"""Azure's dated API. Its `/openai/v1` and `/anthropic/v1` are the vendors' own, under a prefix."""

from dataclasses import dataclass, replace
from urllib.parse import quote, unquote

from providers.endpoints.endpoint import AZURE, Endpoint, Headers, Operation, Route, api_route
from providers.endpoints.fields import with_fields

SERVED_MODEL_HEADER = "x-ms-served-model"  # a body may name only the deployment
_OF_THE_RESOURCE = ("/v1/responses", "/v1/models")


@dataclass(frozen=True)
class Dated(Endpoint):
    """`/openai/…?api-version=V`, perhaps under a deployment."""

    clouds: tuple[str, ...] = (AZURE,)
    deployment: str = ""  # as it stands in a path

    def path(self, operation: Operation) -> str | None:
        route = operation.api_path.removeprefix("/v1")
        if self.deployment and not operation.api_path.startswith(_OF_THE_RESOURCE):
            return f"/openai/deployments/{self.deployment}{route}"
        return f"/openai{route}"

    def moved(self, base: str, model: str | None) -> Endpoint:
        return replace(self, deployment=quote(model, safe="")) if model and self.deployment else self

    def decode(self, operation: Operation, body: bytes, headers: Headers) -> tuple[bytes, Headers]:
        return with_fields(body, missing={"model": operation.model}), headers


def read_route(segments: list[str]) -> Route:
    """`segments` follow `/openai`."""
    deployment = segments[1] if segments[:1] == ["deployments"] and segments[2:] else ""
    api_path = "/v1/" + "/".join(segments[2:] if deployment else segments)
    path = "/openai/" + "/".join(segments)
    return api_route(Dated(deployment=deployment), path, api_path, unquote(deployment))
