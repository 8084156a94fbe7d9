"""Every command ends quietly when whatever reads its output, such as `head`, has gone."""

import json
import os
import subprocess

import pytest

from proxy.cli import main
from tests.proxy.scripted import question
from tests.support.running import PREFIXD

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    "command",
    [
        "replay calls.jsonl --json --html page.html",
        "replay calls.jsonl --html page.html",
        "memories export --tenant acme",
        "memories list",
        "serve --help",
    ],
)
def test_a_command_whose_reader_has_gone(tmp_path, command):
    store = ["--store", f"sqlite:///{tmp_path}/state.db", "--store-timeout", "60"]
    (tmp_path / "calls.jsonl").write_text(json.dumps(question()))
    assert main(["memories", "add", "Long", "word " * 3000, "--tenant", "acme", *store]) == 0
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "wb") as pipe:
        arguments = [PREFIXD, *command.split(), *store]
        done = subprocess.run(arguments, stdout=pipe, stderr=subprocess.PIPE, cwd=tmp_path, timeout=60)
    assert (done.returncode, done.stderr.removeprefix(b"Wrote page.html\n")) == (0, b"")
    assert (tmp_path / "page.html").exists() == ("--html" in command)
