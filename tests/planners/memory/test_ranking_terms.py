import pytest

from planners.memory.ranking import POSTINGS, QUERY_TERMS, Frequencies, query_terms, quotas
from planners.memory.terms import terms


@pytest.mark.parametrize(
    ("written", "asked"),
    [
        ("Deploys", "deploying"),
        ("deployed", "deploy"),
        ("policies", "policy"),
        ("databases", "database"),
        ("running", "run"),
        ("addresses", "address"),
        ("statuses", "status"),
        ("Zu\u0308rich", "ZURICH"),
        ("Straße", "strasse"),
        ("parseInvoice", "invoice"),
        ("billing_worker.py", "worker"),
        ("本番データベースは東京", "データベース"),
        ("डेटाबेस मुंबई में है", "मुंबई"),
    ],
)
def test_a_word_is_found_however_it_is_spelled(written, asked):
    assert terms(asked)
    assert set(terms(asked)) <= set(terms(written))


def test_small_talk_has_no_terms():
    assert terms("Hi! What can you do for me? Thanks \ud835\x00") == []


def test_a_question_is_read_on_either_side_of_a_long_paste():
    paste = " ".join(f"line{n}" for n in range(50_000))
    asked = query_terms(["a reminder from the client", f"staging first {paste} then kafka"])
    assert len(asked) == QUERY_TERMS
    assert set(terms("staging kafka")) <= set(asked)


def test_common_terms_are_read_last_and_only_in_part():
    frequencies = Frequencies(10**6, {"common": 10**5, "rare": 3, "everywhere": 10**6})
    assert quotas(frequencies) == {"rare": 3, "common": POSTINGS - 3}
