import json

import pytest

from planners.edits.system_text import SystemText
from providers.dialects import DIALECTS
from providers.parsing.reader import Reader
from providers.parsing.segmenter import Segmenter
from providers.parsing.tokens import TokenCounter


def system_text(text):
    body = {"messages": [{"role": "system", "content": text}, {"role": "user", "content": "Hi"}]}
    reader = Reader(Segmenter(TokenCounter(), 1 << 20, 50), 1 << 20, 10)
    return SystemText(reader.read(DIALECTS[0], json.dumps(body).encode(), "tenant"))


@pytest.mark.parametrize(
    "value",
    [
        "2026-03-01",
        "2026-03-01T10:15:07.123+01:00",
        "2026-03-01 10:15:07",
        "3/1/2026, 4:15:07 PM",
        "01.03.2026",
        "Sunday, March 1st, 2026 at 4:15 pm",
        "1 Mar 2026",
        "10:15",
        "1772359200.25",
        "0b1f6c1e-52a1-4d0c-9c55-7f1e2a3b4c5d",
    ],
)
def test_a_value_is_one_slot(value):
    assert list(system_text(f"Now it is {value}; act on that.").values.values()) == [value]


@pytest.mark.parametrize(
    "text", ["Use at most 3 tools.", "You serve Ada Lovelace.", "Refunds above $250 need approval."]
)
def test_ordinary_words_and_numbers_are_no_slots(text):
    assert not system_text(text).values


def test_the_template_is_blind_to_values_alone():
    first, later, other = (system_text(text) for text in ("At 10:15 go.", "At 9:00 go.", "At 10:15 stop."))
    assert first.template == later.template != other.template
    assert later.changed_since(first.value_ids) == set(first.values)
