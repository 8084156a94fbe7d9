import json
import math
import re
import tomllib
from dataclasses import dataclass

import pytest

from proxy.cli import main
from proxy.doctor.checks import cache
from tests.support import Raw
from tests.support.loopback import LoopbackServer
from tests.support.received import Received

KEY = "sk-proj-Zq81mNv3Lk0aTy"


@dataclass
class Run:
    status: int
    report: str
    toml: str

    @property
    def lines(self):
        """(status, check, text) for each finding."""
        found = re.findall(r"^  (\S.{12})(.{20}) (.*(?:\n {30}.*)*)", self.report, re.MULTILINE)
        return [(status.strip(), check.strip(), " ".join(text.split())) for status, check, text in found]

    def __getitem__(self, check):
        return next((f"{status}: {text}" for status, name, text in self.lines if name == check), "")

    @property
    def mends(self):
        tables = tomllib.loads(self.toml).get("profiles", [])
        return {k: v for table in tables for k, v in table.items() if k not in ("kind", "model", "dialect")}


class Doctor:
    """Runs the command. Every upstream that it can know of is on loopback."""

    def __init__(self, provider, folder, capsys):
        self.config, self._capsys = folder / "prefixd.toml", capsys
        self.config.write_text("")
        self._flags = ["--openai-url", provider.url, "--anthropic-url", provider.url, "--retry-wait", "0"]
        self._flags += ["--store", f"sqlite:///{folder / 'state.db'}", "--store-timeout", "10"]

    def __call__(self, *flags):
        status = main(["doctor", "--toml", "--config", str(self.config), *self._flags, *map(str, flags)])
        toml, report = self._capsys.readouterr()
        return Run(status, report, toml)

    def mend(self, *flags):
        """The first run, after checking that its TOML leaves nothing for a second to find."""
        first = self(*flags)
        assert first.status == 1 and first.toml, first.report
        self.config.write_text(self.config.read_text() + first.toml)
        second = self(*flags)
        assert (second.status, second.toml) == (0, ""), second.report
        return first


@pytest.fixture
def doctor(provider, tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    monkeypatch.setattr(cache, "_WRITING_SECONDS", 0)
    monkeypatch.setattr(cache, "_TELLING_SPEED_UP", math.inf)  # a busy moment is no sign of a cache
    return Doctor(provider, tmp_path, capsys)


@pytest.fixture
def gateway(provider):
    """Gives the address of a server that alters bodies on their way to the provider, and back."""
    servers = []

    def start(alter=lambda body: None, alter_reply=lambda reply, request: None):
        def answer(request):
            if request.method != "POST":
                return provider.answer(request)
            body = request.body
            if isinstance(refusal := alter(body), Raw):
                return refusal
            passed = Received("POST", request.path, request.headers, json.dumps(body).encode())
            reply = provider.answer(passed)
            if reply.status == 200 and isinstance(reply.body, dict):
                alter_reply(reply, passed)
            return reply

        servers.append(LoopbackServer(answer))
        return servers[-1].url

    yield start
    for server in servers:
        server.stop()
