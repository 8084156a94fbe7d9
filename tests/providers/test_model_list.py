import json

import pytest

from providers.profiles.model_list import listed_window


@pytest.mark.parametrize(
    ("models", "window"),
    [
        ([{"id": "other", "max_model_len": 1}, {"id": "wanted", "max_model_len": 32768}], 32768),
        ([{"id": "the-only-one", "meta": {"n_ctx": 8192, "n_ctx_train": 131072}}], 8192),
        ([{"id": "a", "max_model_len": 1}, {"id": "b", "max_model_len": 2}], None),
        ([{"id": "wanted", "max_model_len": "large"}], None),
        ("none", None),
    ],
)
def test_the_window_is_read_but_never_guessed(models, window):
    assert listed_window(json.dumps({"data": models}).encode(), "wanted") == window
