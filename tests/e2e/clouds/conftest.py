import json

import pytest

from tests.support.clouds import AWS_SECRETS, REGION


@pytest.fixture
def aws_account(monkeypatch):
    """prefixd's own, in its environment."""
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "AKIDPROXY")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", AWS_SECRETS["AKIDPROXY"])
    monkeypatch.setenv("AWS_REGION", REGION)


@pytest.fixture
def google_account(cloud, monkeypatch, tmp_path):
    """prefixd's application default credentials, which the fake cloud exchanges for a token."""
    (tmp_path / "subject").write_text("dummy")
    account = {
        "type": "external_account",
        "audience": "dummy",
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "token_url": f"{cloud.url}/token",
        "credential_source": {"file": str(tmp_path / "subject")},
    }
    (tmp_path / "google.json").write_text(json.dumps(account))
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "google.json"))
    monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "acme")


@pytest.fixture
def connect():
    agents = []

    def connect(kind, url, system, stream):
        agents.append(kind(url, system, stream))
        return agents[-1]

    yield connect
    for agent in agents:
        agent.client.close()
