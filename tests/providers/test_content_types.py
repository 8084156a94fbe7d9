"""Every type in the SDKs' unions has a stated handling. A new SDK that adds one fails here until it has."""

import json
import re
from pathlib import Path

import pytest

from providers.content import MEDIA
from providers.dialects import BY_NAME
from providers.parsing.segmenter import Segmenter
from providers.parsing.tokens import TokenCounter
from tests.support.conversation import message as said
from tests.support.dialects import every_dialect
from tests.support.received import CLOUD_ROUTES
from tests.support.sdk_types import members_in, messages_of, types_in

MANUAL = Path(__file__).parents[2] / "docs" / "content.md"
LONG = "long words " * 1000
# The members in which the SDKs' types hold text of any length.
TEXTS = "text|content|output|stdout|stderr|logs|diff|snippet|refusal|context|commands|command|lines"

pytestmark = every_dialect


def parts_of(dialect, message):
    return BY_NAME[dialect].parts(json.dumps(message).encode())


def segment_of(dialect, message):
    return Segmenter(TokenCounter(), 1 << 20, 100).message(BY_NAME[dialect], json.dumps(message).encode())


def outer_type(dialect, message):
    if dialect in CLOUD_ROUTES:
        return next(iter((message.get("parts") or message["content"])[0]))
    return message.get("type") or message["content"][0]["type"]


def test_no_type_is_unknown(dialect):
    messages = messages_of(dialect)
    assert len(messages) > 10
    assert [m for m in messages if any(part.kind == "other" for part in parts_of(dialect, m))] == []


def test_the_manual_names_every_type(dialect):
    types = set().union(*map(members_in if dialect in CLOUD_ROUTES else types_in, messages_of(dialect)))
    assert types - set(re.findall(r"`(\w+)`", MANUAL.read_text())) == set()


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
                whole.add(outer_type(dialect, message))
            else:
                assert segment_of(dialect, grown).tokens > 3000
    assert (
        whole
        == {
            "chat": set(),
            # Signed, encrypted, a time of day, and a picture or a PDF that the text editor shows.
            "responses": {"reasoning", "clock_call_output"},
            "messages": {"compaction", "text_editor_code_execution_tool_result"},
            # Signed, a citation's quote, and a document's `context`, which may stand in a result.
            "converse": {"reasoningContent", "citationsContent", "document", "toolResult"},
            "gemini": set(),
        }[dialect]
    )


def test_base64_is_never_counted_as_text(dialect):
    members = r"data|file_data|url|image_url|audio_url|result|bytes"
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
    novel = {"hologram": [payload]} if dialect in CLOUD_ROUTES else {"type": "hologram", "frames": [payload]}
    message = novel if dialect == "responses" else said(dialect, "user", [novel])
    (part,) = parts_of(dialect, message)
    segment = segment_of(dialect, message)
    assert (part.kind, part.fixed) == ("other", True)
    assert segment.tokens - segment.guessed < 10 and segment.guessed < 3000
