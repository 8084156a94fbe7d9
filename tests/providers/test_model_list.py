import json

import pytest

from providers.profiles.model_list import listed_window
from providers.profiles.profile import Profile


def window_in(answer, **profile):
    return listed_window(json.dumps(answer).encode(), "wanted", Profile(**profile))


@pytest.mark.parametrize(
    ("answer", "window"),
    [
        ({"data": [{"id": "other", "max_model_len": 1}, {"id": "wanted", "max_model_len": 32768}]}, 32768),
        ({"data": [{"id": "wanted", "max_input_tokens": 200000, "max_tokens": 64000}]}, 200000),
        ({"data": [{"id": "dated", "aliases": ["wanted"], "max_context_length": 8192}]}, 8192),
        ({"data": [{"id": "wanted", "capabilities": {"limits": {"max_prompt_tokens": 8192}}}]}, 8192),
        ({"models": [{"name": "models/wanted", "inputTokenLimit": 8192}]}, 8192),
        ([{"id": "wanted", "context_length": 8192}], 8192),
        ({"id": "wanted-20260101", "max_input_tokens": 8192}, 8192),
        ({"data": [{"id": "a", "max_model_len": 1}]}, None),
        ({"data": [{"id": "wanted", "max_model_len": "large", "max_tokens": 4096}]}, None),
        ({"data": "none"}, None),
    ],
)
def test_the_window_is_read_but_never_guessed(answer, window):
    assert window_in(answer) == window


def test_a_self_hosted_servers_only_model_has_any_name():
    only = {"id": "the-only-one", "meta": {"n_ctx": 8192, "n_ctx_train": 131072}}
    assert window_in({"data": [only]}, lists_window=True) == 8192
    assert window_in({"data": [only, only]}, lists_window=True) is None


def test_room_for_output_comes_off_a_whole_window_only():
    windows = [window_in({key: 9000}, reserved_output=1000) for key in ("context_length", "max_input_tokens")]
    assert windows == [8000, 9000]
