"""boto3 and google-genai read prefixd's own errors, and the provider's, as their cloud's."""

import pytest
from botocore.exceptions import ClientError
from google.genai.errors import APIError

from tests.e2e.clouds.agents import BotoConverse, GeminiApi
from tests.support import filler

pytestmark = [pytest.mark.usefixtures("aws_account"), pytest.mark.parametrize("stream", [False, True])]


def refusal_of(agent, question):
    """Its type and its message."""
    with pytest.raises((ClientError, APIError)) as raised:
        agent.ask(question, None)
    if isinstance(error := raised.value, APIError):
        return error.status, error.message
    return error.response["Error"]["Code"], error.response["Error"]["Message"]


@pytest.mark.parametrize(
    ("kind", "invalid", "too_long"),
    [
        (BotoConverse, "ValidationException", "Input is too long for requested model"),
        (GeminiApi, "INVALID_ARGUMENT", "exceeds the maximum number of tokens allowed"),
    ],
)
def test_a_refusal_has_its_type_and_its_cause(connect, kind, invalid, too_long, stream, cloud, start_proxy):
    unconfigured, small = start_proxy(), start_proxy(**{kind.setting: cloud.url}, max_body_bytes=20_000)
    error, message = refusal_of(connect(kind, unconfigured.url, "Be brief.", stream), "Hi")
    assert error == invalid and kind.setting in message
    agent = connect(kind, small.url, "Be brief.", stream)
    agent.ask("Hi", None)
    error, message = refusal_of(agent, filler("long", 5000)[:18_500])
    assert error == invalid and too_long in message
