"""A damaged request is read faithfully or refused by name, whatever the reader has seen before."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from providers.dialects import DIALECTS
from providers.parsing.reader import Reader, Unreadable
from providers.parsing.segmenter import OverLimit, Segmenter
from providers.parsing.tokens import TokenCounter
from providers.util.rawjson import InvalidJson
from tests.support.odd_requests import damaged, fuzz, valid_request
from tests.support.received import CLOUD_ROUTES

each_dialect = pytest.mark.parametrize(
    "dialect",
    [
        pytest.param(each, id=each.name, marks=[pytest.mark.slow] * (each.name in CLOUD_ROUTES))
        for each in DIALECTS
    ],
)


def new_reader():
    return Reader(Segmenter(TokenCounter(), 1 << 20, 200), 1 << 20, 1000)


def read(reader, dialect, body):
    try:
        return reader.read(dialect, body, "tenant")
    except (InvalidJson, OverLimit, RecursionError, Unreadable):
        return None


def lanes(prompt):
    return prompt and (prompt.fields, list(prompt.tools), list(prompt.system), list(prompt.messages))


@each_dialect
@fuzz
@given(draws=st.data())
@pytest.mark.sampled
def test_what_is_read_is_written_back_unchanged(dialect, draws):
    body = draws.draw(damaged(valid_request(dialect.name, 2)))
    if prompt := read(new_reader(), dialect, body):
        written, sent = json.loads(dialect.write(prompt)), json.loads(body)
        if isinstance(sent.get("system"), list) and any(isinstance(block, str) for block in sent["system"]):
            del written["system"], sent["system"]  # no provider takes this form, and it comes out mended
        assert written == sent


@each_dialect
@fuzz
@given(draws=st.data())
@pytest.mark.sampled
def test_a_remembered_history_changes_nothing(dialect, draws):
    warm = new_reader()
    earlier, later = (json.dumps(valid_request(dialect.name, rounds)).encode() for rounds in (3, 4))
    warm.read(dialect, earlier, "tenant")
    assert warm.find_known_prefix(dialect, later, "tenant").settled
    for body in (draws.draw(damaged(json.loads(later))), later):
        assert lanes(read(warm, dialect, body)) == lanes(read(new_reader(), dialect, body))
