"""Files that a request holds in base64, bare or as a data URL. They are decoded only as far as needed."""

from base64 import b64decode
from collections.abc import Iterator

_LONGEST_HEADER = 1024
_SLICE = 1 << 20  # decoding holds the interpreter's lock


class Inline:
    def __init__(self, source: str) -> None:
        self._source = source
        self._start = source.find(",", 0, _LONGEST_HEADER) + 1 if source.startswith("data:") else 0
        self.header = source[: self._start]
        self.media_type = self.header[len("data:") :].rstrip(",").partition(";")[0].lower()
        self.size = (len(source) - self._start) * 3 // 4

    def head(self, chars: int) -> bytes:
        """What the first `chars` characters spell; empty if they are not base64."""
        return next(self.slices(chars), b"")

    def slices(self, chars: int = _SLICE) -> Iterator[bytes]:
        """The bytes in order, up to anything that is not base64. Line breaks are allowed."""
        rest = ""
        for at in range(self._start, len(self._source), chars):
            text = rest + "".join(self._source[at : at + chars].split())
            whole = len(text) // 4 * 4
            try:
                yield b64decode(text[:whole], b"-_", validate=True)
            except ValueError:
                return
            rest = text[whole:]
