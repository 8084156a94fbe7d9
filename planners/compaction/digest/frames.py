"""The marker lines that divide a digest, and that nothing quoted in it can imitate."""

import re

from blake3 import blake3

_LOOKALIKE = re.compile(r"\[(?=\W{0,9}prefixd)", re.IGNORECASE)


def marker(checkpoint: str, title: str) -> str:
    """The tag comes from the checkpoint, which is newer than any text that the digest quotes."""
    return f"[prefixd:{blake3(checkpoint.encode(errors='surrogatepass')).hexdigest(3)} {title}]"


def data_section(checkpoint: str, title: str, body: str) -> str:
    """A section of text that is not the user's, with anything like a marker in it disarmed."""
    return f"{marker(checkpoint, title)}\n{_LOOKALIKE.sub('(', body)}" if body else ""
