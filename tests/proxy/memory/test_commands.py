import json

import pytest

from proxy.cli import main

WRITTEN = {"version": 1, "memories": [{"title": "Café", "body": "Opens at 8.", "project": " shop "}]}


@pytest.fixture
def prefixd(store_url, provider, capsys):
    def prefixd(*words, status=0, tenant="acme"):
        common = ["--store", store_url, "--store-timeout", "10", "--upstream", provider.url]
        common += ["--tenant", tenant] if tenant else []
        assert main([*map(str, words), *common]) == status
        printed = capsys.readouterr()
        return (printed.err if status else printed.out).strip()

    return prefixd


def test_every_verb(prefixd, tmp_path):
    id = prefixd("memories", "add", "Port \x1b[2J", "Staging listens on 6543.", "--tag", "db")
    prefixd("memories", "merge", id, "TLS only.")
    assert prefixd("memories", "search", "tls", tenant=None) == f"{id}  acme  (global)  active  Port ?[2J"
    assert json.loads(prefixd("memories", "show", id))["sections"][0]["text"] == "TLS only."
    (file := tmp_path / "export.json").write_text(prefixd("memories", "export"))
    prefixd("memories", "delete", id)
    assert prefixd("memories", "list") == "No memories."
    assert "no memory" in prefixd("memories", "show", id, status=1)
    assert "--tenant" in prefixd("memories", "import", file, tenant=None, status=1)
    assert "No such file" in prefixd("memories", "import", tmp_path / "absent", status=1)
    assert prefixd("memories", "import", file) == "Imported 1; 0 existed already."
    prefixd("memories", "add", "Port", "7654", "--supersedes", id)
    assert id in prefixd("memories", "list", "--status", "superseded")


def test_a_written_file_is_the_same_however_it_was_saved(prefixd, tmp_path):
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        file = tmp_path / encoding
        file.write_text(json.dumps(WRITTEN, indent=1, ensure_ascii=False), encoding, newline="\r\n")
        prefixd("memories", "import", file)
    [memory] = json.loads(prefixd("memories", "list", "--project", "shop", "--json"))
    assert memory["title"] == "Café"


def test_garden_prints_its_counts_and_calls_with_its_own_key(prefixd, provider):
    for _ in range(2):
        prefixd("memories", "add", "Deploys", "Fridays at noon.")
    model = ("--garden-dedup", "--background-model", "gpt-5.5", "--background-key", "sk-garden")
    assert "failed 0 (garden_dedup is off)" in prefixd("garden")
    assert "failed 0 (no background model" in prefixd("garden", "--garden-dedup")
    assert "dedup: scanned 2, clustered 1, consolidated 0" in prefixd("garden", "--dry-run", *model)
    assert provider.received == []
    provider.say(json.dumps({"same": True, "memory": {"title": "Deploys", "body": "Fridays at noon."}}))
    assert "consolidated 1, superseded 2, failed 0" in prefixd("garden", *model)
    assert provider.last.headers["authorization"] == "Bearer sk-garden"
