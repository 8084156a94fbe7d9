import json

import pytest

from proxy.cli import main
from tests.proxy.replay.samples import encoded


@pytest.fixture
def recording(tmp_path):
    def write(*lines):
        path = tmp_path / "traffic.jsonl"
        path.write_bytes(b"\n".join(encoded(lines)) + b"\n")
        return str(path)

    return write


@pytest.fixture
def figures(capsys):
    """What a command prints with `--json`."""

    def run(*arguments):
        capsys.readouterr()
        status = main([*map(str, arguments), "--json"])
        printed = capsys.readouterr()
        assert status == 0, printed.err
        return json.loads(printed.out)

    return run
