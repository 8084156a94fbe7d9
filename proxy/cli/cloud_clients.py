"""For `prefixd run`: the clouds that an environment shows in use, and the variables of their clients."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib.util import find_spec

from providers.endpoints.endpoint import AWS, AZURE, BEDROCK, GEMINI, MANTLE, VERTEX
from proxy.settings.upstreams import DialectName, UpstreamEntry

Environment = Mapping[str, str]

_EVERY_DIALECT: list[DialectName] = UpstreamEntry.model_fields["dialects"].default
_NOT_MESSAGES: list[DialectName] = [name for name in _EVERY_DIALECT if name != "messages"]
_OFF = ("", "0", "false", "no", "off")
FOUNDRY_RESOURCE = "ANTHROPIC_FOUNDRY_RESOURCE"  # its clients refuse it beside a base URL


class LeftAlone(Exception):
    """Says why a client would not get through prefixd to where it goes now."""


@dataclass(frozen=True)
class CloudClient:
    """Clients that find one cloud by the same variables."""

    name: str  # of the upstream that stands for their address
    cloud: str
    dialects: list[DialectName]
    variables: tuple[str, ...]  # that hold a base URL
    path: str = ""  # in which that ends
    signs: tuple[str, ...] = ()  # other variables that show the cloud in use
    default_url: Callable[[Environment], str] = lambda _: ""

    def is_in_use(self, environment: Environment) -> bool:
        return bool(_first(environment, *self.variables, *self.signs))

    def find_url(self, environment: Environment) -> tuple[str, str]:
        """Where it would go without prefixd, and the variable that says so. Raises `LeftAlone`."""
        for name in self.variables:
            if url := _first(environment, name):
                if not url.rstrip("/").endswith(self.path):
                    raise LeftAlone(f"{name} does not end in {self.path}")
                return url, name
        return self.default_url(environment), f"the address of {self.name}"

    def check_signing(self, environment: Environment) -> None:
        """For an upstream without a key. Raises `LeftAlone`."""
        if self.cloud in AWS and not (
            _first(environment, "AWS_BEARER_TOKEN_BEDROCK") or find_spec("botocore")
        ):
            raise LeftAlone("signing its requests needs `prefixd[aws]`")


def _first(environment: Environment, *names: str) -> str:
    values = (environment.get(name, "").strip() for name in names)
    return next((value for value in values if value.lower() not in _OFF), "")


def _aws_region(environment: Environment) -> str:
    if region := _first(environment, "AWS_REGION", "AWS_DEFAULT_REGION"):
        return region
    raise LeftAlone("AWS_REGION is not set")


def _bedrock_url(environment: Environment) -> str:
    region = _aws_region(environment)
    return f"https://bedrock-runtime.{region}.amazonaws.com{'.cn' * region.startswith('cn-')}"


def _vertex_url(location: str) -> str:
    if location in ("us", "eu"):
        return f"https://aiplatform.{location}.rep.googleapis.com"
    return f"https://{'' if location == 'global' else f'{location}-'}aiplatform.googleapis.com"


def _claude_on_vertex_url(environment: Environment) -> str:
    if not (location := _first(environment, "CLOUD_ML_REGION")):
        raise LeftAlone("CLOUD_ML_REGION is not set")
    for name in environment:
        if name.startswith("VERTEX_REGION_") and _first(environment, name) not in ("", location):
            raise LeftAlone(f"{name} names a second location")
    return _vertex_url(location)


def _foundry_url(environment: Environment) -> str:
    if resource := _first(environment, FOUNDRY_RESOURCE):
        return f"https://{resource}.services.ai.azure.com"
    raise LeftAlone(f"{FOUNDRY_RESOURCE} is not set")


CLOUD_CLIENTS = (
    CloudClient(
        "bedrock",
        BEDROCK,
        _EVERY_DIALECT,
        ("ANTHROPIC_BEDROCK_BASE_URL", "AWS_ENDPOINT_URL_BEDROCK_RUNTIME"),
        signs=("CLAUDE_CODE_USE_BEDROCK", "AWS_BEARER_TOKEN_BEDROCK"),
        default_url=_bedrock_url,
    ),
    CloudClient(
        "mantle",
        MANTLE,
        ["messages"],
        ("ANTHROPIC_BEDROCK_MANTLE_BASE_URL",),
        "/anthropic",
        ("CLAUDE_CODE_USE_MANTLE",),
        lambda environment: f"https://bedrock-mantle.{_aws_region(environment)}.api.aws",
    ),
    CloudClient("mantle-openai", MANTLE, _NOT_MESSAGES, ("AWS_BEDROCK_BASE_URL",), "/openai/v1"),
    CloudClient(
        "vertex-claude",
        VERTEX,
        ["messages"],
        ("ANTHROPIC_VERTEX_BASE_URL",),
        "/v1",
        ("CLAUDE_CODE_USE_VERTEX", "ANTHROPIC_VERTEX_PROJECT_ID", "CLOUD_ML_REGION"),
        _claude_on_vertex_url,
    ),
    CloudClient(
        "vertex-gemini",
        VERTEX,
        _NOT_MESSAGES,
        ("GOOGLE_VERTEX_BASE_URL",),
        signs=("GOOGLE_GENAI_USE_VERTEXAI",),
        default_url=lambda environment: _vertex_url(_first(environment, "GOOGLE_CLOUD_LOCATION") or "global"),
    ),
    CloudClient(
        "gemini",
        GEMINI,
        _NOT_MESSAGES,
        ("GOOGLE_GEMINI_BASE_URL",),
        signs=("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        default_url=lambda _: "https://generativelanguage.googleapis.com",
    ),
    CloudClient("azure-openai", AZURE, _NOT_MESSAGES, ("AZURE_OPENAI_ENDPOINT",)),
    CloudClient(
        "foundry",
        AZURE,
        ["messages"],
        ("ANTHROPIC_FOUNDRY_BASE_URL",),
        "/anthropic",
        ("CLAUDE_CODE_USE_FOUNDRY", FOUNDRY_RESOURCE),
        _foundry_url,
    ),
)
