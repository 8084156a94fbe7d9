"""Local token estimates. What the provider reports for a conversation corrects them later."""

from collections.abc import Callable, Sized

BYTES_PER_TOKEN = 3.5
CHUNK = 4096  # byte-pair encoding is not linear in one long run of letters
MOST_CHUNKS = 16


class TokenCounter:
    def __init__(self, encode: Callable[[str], Sized] | None = None) -> None:
        self.encode = encode

    def count(self, text: str, share: float = 1.0) -> int:
        """Only `share` of the text is encoded, and of a long one only evenly spaced chunks."""
        encode = self.encode
        if encode is None or not text:
            return round(len(text.encode("utf-8", "surrogatepass")) / BYTES_PER_TOKEN)
        if share == 1.0 and len(text) <= CHUNK:
            return len(encode(text))
        step = max(CHUNK, len(text) // MOST_CHUNKS)
        width = max(64, int(CHUNK * share) if len(text) > CHUNK else int(len(text) * share))
        samples = [text[start : start + width] for start in range(0, len(text), step)]
        return round(sum(len(encode(sample)) for sample in samples) * len(text) / sum(map(len, samples)))
