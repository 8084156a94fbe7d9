import pytest

from providers.profiles.catalog import kind_of
from proxy.cli.cloud_clients import CLOUD_CLIENTS, LeftAlone


def in_use(variables):
    environment = dict(pair.split("=") for pair in variables.split())
    return [
        (each.cloud, each.find_url(environment)[0]) for each in CLOUD_CLIENTS if each.is_in_use(environment)
    ]


@pytest.mark.parametrize(
    ("variables", "host"),
    [
        ("CLAUDE_CODE_USE_BEDROCK=1 AWS_REGION=eu-west-1", "bedrock-runtime.eu-west-1.amazonaws.com"),
        (
            "AWS_BEARER_TOKEN_BEDROCK=k AWS_DEFAULT_REGION=cn-north-1",
            "bedrock-runtime.cn-north-1.amazonaws.com.cn",
        ),
        ("CLAUDE_CODE_USE_MANTLE=true AWS_REGION=us-east-1", "bedrock-mantle.us-east-1.api.aws"),
        ("CLOUD_ML_REGION=global", "aiplatform.googleapis.com"),
        ("CLOUD_ML_REGION=eu", "aiplatform.eu.rep.googleapis.com"),
        (
            "GOOGLE_GENAI_USE_VERTEXAI=True GOOGLE_CLOUD_LOCATION=us-east5",
            "us-east5-aiplatform.googleapis.com",
        ),
        ("GEMINI_API_KEY=k", "generativelanguage.googleapis.com"),
        ("ANTHROPIC_FOUNDRY_RESOURCE=acme", "acme.services.ai.azure.com"),
    ],
)
def test_a_clients_own_default_becomes_the_upstream(variables, host):
    assert in_use(variables) == [(kind_of(f"https://{host}"), f"https://{host}")]


def test_an_aws_account_alone_shows_no_use_of_bedrock():
    assert in_use("AWS_REGION=us-east-1 AWS_PROFILE=work CLAUDE_CODE_USE_BEDROCK=0") == []


@pytest.mark.parametrize(
    ("variables", "reason"),
    [
        ("CLOUD_ML_REGION=global VERTEX_REGION_CLAUDE_HAIKU_4_5=us-east5", "second location"),
        ("ANTHROPIC_VERTEX_BASE_URL=https://gateway.test/vertex", "does not end in /v1"),
        ("CLAUDE_CODE_USE_FOUNDRY=1", "ANTHROPIC_FOUNDRY_RESOURCE is not set"),
    ],
)
def test_a_client_whose_address_is_in_doubt_is_left_alone(variables, reason):
    with pytest.raises(LeftAlone, match=reason):
        in_use(variables)
