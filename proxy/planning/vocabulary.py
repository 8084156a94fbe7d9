"""The tokeniser, which loads in the background. Until it has, tokens are estimated from bytes."""

import logging
import threading

from providers.tokens import BYTES_PER_TOKEN, TokenCounter

log = logging.getLogger(__name__)

NAME = "o200k_base"


class Vocabulary:
    def __init__(self) -> None:
        self.counter = TokenCounter()
        self._loader = threading.Thread(target=self._load, name="vocabulary", daemon=True)

    def start(self) -> None:
        self._loader.start()

    def wait(self) -> None:
        if self._loader.is_alive():
            self._loader.join()

    def status(self) -> dict[str, object]:
        if self.counter.encode:
            return {"state": "loaded", "vocabulary": NAME}
        state = "loading" if self._loader.is_alive() else "unavailable"
        return {"state": state, "bytes_per_token": BYTES_PER_TOKEN}

    def _load(self) -> None:
        import tiktoken

        try:
            self.counter.encode = tiktoken.get_encoding(NAME).encode_ordinary
        except Exception as error:
            log.warning(
                "tokens are estimated from bytes: the vocabulary did not load (%s)", type(error).__name__
            )
