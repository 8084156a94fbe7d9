"""The tokeniser, which loads in the background. Until it has, tokens are estimated from bytes."""

import logging
import threading
from collections.abc import Callable
from functools import cache

from providers.parsing.tokens import BYTES_PER_TOKEN, TokenCounter

log = logging.getLogger(__name__)

NAME = "o200k_base"
_LOADING = threading.Lock()


class Vocabulary:
    """Loads tiktoken's vocabulary in a thread, and gives it to `counter`."""

    def __init__(self) -> None:
        self.counter = TokenCounter()
        self._loader = threading.Thread(target=self._load, name="vocabulary", daemon=True)

    def start(self) -> None:
        self._loader.start()

    @property
    def is_loading(self) -> bool:
        return self._loader.is_alive()

    def wait(self, seconds: float | None = None) -> None:
        if self.is_loading:
            self._loader.join(seconds)

    def status(self) -> dict[str, object]:
        if self.counter.encode:
            return {"state": "loaded", "vocabulary": NAME}
        state = "loading" if self.is_loading else "unavailable"
        return {"state": state, "bytes_per_token": BYTES_PER_TOKEN}

    def _load(self) -> None:
        try:
            with _LOADING:
                self.counter.encode = _encoder()
        except Exception as error:
            log.warning(
                "tokens are estimated from bytes: the vocabulary did not load (%s)", type(error).__name__
            )


@cache
def _encoder() -> Callable[[str], list[int]]:
    from tiktoken import Encoding
    from tiktoken_ext.openai_public import o200k_base  # type: ignore[import-untyped]

    definition = o200k_base()
    encoding = Encoding(**definition)
    definition["mergeable_ranks"].clear()  # the encoder has its own copy, and this one takes 30 MB
    return encoding.encode_ordinary
