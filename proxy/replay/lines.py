"""The lines of a JSON Lines file, plain or gzipped."""

import codecs
import gzip
import sys
import zlib
from collections.abc import Iterator
from io import BufferedReader
from typing import BinaryIO, cast

_GZIP_MAGIC = b"\x1f\x8b"


class BadInput(Exception):
    """Its message is for the user, and names the line where there is one."""


def numbered_lines(path: str) -> Iterator[tuple[int, bytes]]:
    """Blank lines are counted but left out. `-` is standard input."""
    number = 0
    try:
        with cast(BufferedReader, sys.stdin.buffer) if path == "-" else open(path, "rb") as file:
            zipped = file.peek(2).startswith(_GZIP_MAGIC)
            # Bytes, because text would also be split at U+2028, which JSON leaves unescaped.
            for number, line in enumerate(cast(BinaryIO, gzip.open(file)) if zipped else file, 1):  # noqa: SIM115
                if line := line.removeprefix(codecs.BOM_UTF8).strip():
                    yield number, line
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise BadInput(f"line {number + 1}: the gzip data is cut short or damaged") from None
    except OSError as error:
        raise BadInput(f"cannot be read: {error.strerror}") from None
