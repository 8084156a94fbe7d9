"""What a released version stored opens whole."""

import gzip
import json
import re
from pathlib import Path

import pytest

from tests.support.plans import conversation, edits, reset
from tests.support.received import ROUTES

HERE = Path(__file__).parent
HEADERS = {"content-type": "application/json", "x-api-key": "sk-test", "anthropic-version": "2023-06-01"}


@pytest.fixture(params=["format-1", "format-2"])
def sample(request, start_proxy, clock, tmp_path):
    sample = json.loads(gzip.decompress((HERE / f"{request.param}.json.gz").read_bytes()))
    store = tmp_path / "released.db"
    store.write_bytes(gzip.decompress((HERE / f"{request.param}.db.gz").read_bytes()))
    clock.advance(sample["time"] - clock())
    proxy = start_proxy(store=f"sqlite:///{store}", tenant="acme", **sample.get("settings", {}))
    return sample | {"proxy": proxy, "name": request.param}


def test_conversations_go_on_with_the_same_bytes(sample, provider):
    for talk in sample["conversations"]:
        body = json.dumps(talk["request"])
        response = sample["proxy"].http.post(ROUTES[talk["dialect"]], content=body, headers=HEADERS)
        assert (reset(response), conversation(response)) == ("none", talk["id"])
        assert {"compaction", "records", "system_pinned"} <= set(
            response.headers["x-prefixd-edits"].split(",")
        )
        assert provider.last.raw.decode() == talk["sent"]


@pytest.mark.parametrize("sample", ["format-2"], indirect=True)
def test_splits_moved_paragraphs_and_held_windows_go_on_with_the_same_bytes(sample, provider):
    for talk in sample["applications"]:
        body = json.dumps(talk["request"])
        response = sample["proxy"].http.post(ROUTES["messages"], content=body, headers=HEADERS)
        assert talk["edit"] in edits(response)
        assert provider.last.raw.decode() == talk["sent"]


@pytest.mark.parametrize("sample", ["format-1"], indirect=True)
def test_their_next_value_is_in_the_released_wording(sample, provider):
    for talk in sample["conversations"]:
        body = json.dumps(talk["request"]).replace("Now: 10:08", "Now: 10:09")
        sample["proxy"].http.post(ROUTES[talk["dialect"]], content=body, headers=HEADERS).raise_for_status()
        assert "Now: {{value_1}}" in provider.last.text
        assert re.fullmatch(r"<(r-28997cf1) value_1 #\d+>10:09</\1>", provider.last.blocks[-1].text)


@pytest.mark.parametrize("sample", ["format-1-content"], indirect=True)
def test_blocks_that_were_opaque_keep_their_digests_and_their_stubs(sample, provider):
    for talk in sample["conversations"]:
        body, headers = json.dumps(talk["request"]), HEADERS | talk["headers"]
        response = sample["proxy"].http.post(ROUTES[talk["dialect"]], content=body, headers=headers)
        assert (reset(response), conversation(response)) == ("none", talk["id"])
        assert provider.last.raw.decode() == talk["sent"]


@pytest.mark.parametrize("sample", ["format-1"], indirect=True)
def test_a_record_that_followed_a_tool_result_is_not_folded_into_it(sample, start_proxy, provider, tmp_path):
    profiles = [{"late_system": False, "user_ends_round": True}]
    proxy = start_proxy(store=f"sqlite:///{tmp_path / 'released.db'}", tenant="acme", profiles=profiles)
    talk = sample["conversations"][0]
    proxy.http.post(ROUTES[talk["dialect"]], content=json.dumps(talk["request"]), headers=HEADERS)
    assert len(provider.last.body["messages"]) == len(json.loads(talk["sent"])["messages"])


def test_checkpoints_memories_and_the_journal_open(sample):
    def get(path):
        return sample["proxy"].http.get(f"/prefixd/v1/{path}").raise_for_status().json()

    for talk in sample["conversations"]:
        key = "input" if talk["dialect"] == "responses" else "messages"
        archived = get(f"checkpoints/{talk['id']}/export")[key]
        assert len(archived) > 10
        assert archived[1:] == talk["request"][key][1 : len(archived)]
        turns = get(f"conversations/{talk['id']}")["turns"]
        assert [turn["number"] for turn in turns] == [*range(1, 10)]
        assert get(f"search?q={turns[0]['plan']}")["plan"]["conversation"] == talk["id"]
        [compacted] = [turn["plan"] for turn in turns if turn["compaction"] == "done"]
        digest = sample["proxy"].http.get(f"/prefixd/v1/plans/{compacted}/digest")
        assert digest.status_code == (410 if sample["name"] == "format-1" else 200)
    conversations, calls = {"format-1": (3, 27), "format-2": (8, 45)}[sample["name"]]
    assert get("conversations?sort=cost")["total"] == conversations
    assert get("tenants")["tenants"][0]["calls"] == calls
    assert sample["memory"]["body"] in json.dumps(get("memories?q=Fridays"))
