"""Every type in the SDKs' unions has a stated handling. A new SDK that adds one fails here until it has."""

import json
import re
from pathlib import Path

import pytest

from providers.content import MEDIA
from providers.dialects import BY_NAME
from providers.parsing.segmenter import Segmenter
from providers.parsing.tokens import TokenCounter
from tests.support.sdk_types import messages_of, types_in

MANUAL = Path(__file__).parents[2] / "docs" / "content.md"
LONG = "long words " * 1000
# The members in which the SDKs' types hold text of any length.
TEXTS = "text|content|output|stdout|stderr|logs|diff|snippet|refusal|context|commands|command|lines"


def parts_of(dialect, message):
    return BY_NAME[dialect].parts(json.dumps(message).encode())


def segment_of(dialect, message):
    return Segmenter(TokenCounter(), 1 << 20, 100).message(BY_NAME[dialect], json.dumps(message).encode())


def test_no_type_is_unknown(dialect):
    messages = messages_of(dialect)
    assert len(messages) > 10
    assert [types_in(m) for m in messages if any(part.kind == "other" for part in parts_of(dialect, m))] == []


def test_the_manual_names_every_type(dialect):
    assert types_in(messages_of(dialect)) - set(re.findall(r"`(\w+)`", MANUAL.read_text())) == set()


def test_a_stub_changes_only_its_own_part(dialect):
    for message in messages_of(dialect):
        raw, before = json.dumps(message).encode(), parts_of(dialect, message)
        for number, part in enumerate(before):
            after = BY_NAME[dialect].parts(BY_NAME[dialect].with_text(raw, {number: "STUB"}))
            if part.fixed:
                assert after == before
            elif part.text or part.kind in MEDIA:
                assert sum("STUB" in each.text for each in after) == 1, message
                assert {each.text for each in before if each is not part} <= {
                    "",
                    *(each.text for each in after),
                }


def test_text_is_counted_and_can_be_clipped_wherever_it_stands(dialect):
    whole = set()
    for message in messages_of(dialect):
        spelt = json.dumps(message)
        for found in re.finditer(rf'"the (?:{TEXTS})"', spelt):
            grown = json.loads(f'{spelt[: found.start()]}"{LONG}"{spelt[found.end() :]}')
            if not any(part.text == LONG and not part.fixed for part in parts_of(dialect, grown)):
                whole.add((message.get("type") or message["content"][0]["type"], found[0][5:-1]))
            else:
                assert segment_of(dialect, grown).tokens > 3000
    assert {kind for kind, _ in whole} == {
        "chat": set(),
        # Signed, encrypted, a time of day, and a picture or a PDF that the text editor shows.
        "responses": {"reasoning", "clock_call_output"},
        "messages": {"compaction", "text_editor_code_execution_tool_result"},
    }[dialect]


def test_base64_is_never_counted_as_text(dialect):
    members = r"data|file_data|url|image_url|audio_url|result"
    tried = 0
    for message in messages_of(dialect):
        spelt = json.dumps(message)
        if not any(part.kind in MEDIA for part in parts_of(dialect, message)) or "web_fetch" in spelt:
            continue
        heavy = json.loads(re.sub(rf'"the (?:{members})"', f'"{"A" * 400_000}"', spelt))
        assert segment_of(dialect, heavy).tokens < 3000, message
        tried += 1
    assert tried >= 3


@pytest.mark.parametrize("payload", [LONG, "A" * 400_000], ids=["text", "base64"])
def test_an_unknown_type_is_only_guessed_at(dialect, payload):
    novel = {"type": "hologram", "frames": [payload]}
    message = novel if dialect == "responses" else {"role": "user", "content": [novel]}
    (part,) = parts_of(dialect, message)
    segment = segment_of(dialect, message)
    assert (part.kind, part.fixed) == ("other", True)
    assert segment.tokens - segment.guessed < 10 and segment.guessed < 3000
