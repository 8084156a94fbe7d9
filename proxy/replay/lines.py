"""The JSON values of a file: JSON Lines or an array, plain or compressed."""

import codecs
import gzip
import json
import sys
import zlib
from collections.abc import Callable, Iterator
from io import BufferedReader
from itertools import chain
from typing import Any, NamedTuple, cast

import msgspec
import zstandard

from providers.util import rawjson
from providers.util.loose_json import Object

_GZIP_MAGIC, _ZSTD_MAGIC = b"\x1f\x8b", b"\x28\xb5\x2f\xfd"


class BadInput(Exception):
    """Its message is for the user, and names the line where there is one."""


class Place(NamedTuple):
    number: int
    unit: str = "line"
    file: str = ""  # where there are several

    def __str__(self) -> str:
        return f"{self.unit} {self.number}" + f" of {self.file}" * bool(self.file)


class Line(NamedTuple):
    """A line of JSON Lines, or an item of an array."""

    place: Place
    text: bytes
    unfinished: bool = False  # the file ends inside it


def read_lines(path: str, advance: Callable[[int], None] = lambda size: None) -> Iterator[Line]:
    """`-` is standard input. `advance` is told how many more of the file's bytes have been read."""
    try:
        with cast(BufferedReader, sys.stdin.buffer) if path == "-" else open(path, "rb") as file:
            read = 0
            for line in _values(_text_lines(file)):
                position = file.tell() if file.seekable() else read + len(line.text)
                advance(position - read)
                read = position
                yield line
    except OSError as error:
        raise BadInput(f"cannot be read: {error.strerror}") from None


def parse_object(text: bytes) -> Object:
    try:
        value = msgspec.json.decode(text)
    except ValueError:  # the standard parser takes lone surrogates, and says where a fault is
        value = json.loads(text.decode())
    if not isinstance(value, dict):
        raise ValueError("expected one JSON object on each line")
    return value


def _text_lines(file: BufferedReader) -> Iterator[tuple[int, bytes]]:
    """Bytes, because text would also be split at U+2028, which JSON leaves unescaped."""
    magic, number, source = file.peek(4), 0, cast(Any, file)
    if magic.startswith(_GZIP_MAGIC):
        source = gzip.open(file)  # noqa: SIM115
    elif magic.startswith(_ZSTD_MAGIC):
        source = BufferedReader(
            cast(Any, zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True))
        )
    try:
        for number, line in enumerate(source, 1):
            if (line := line.removeprefix(codecs.BOM_UTF8)) and not line.isspace():
                yield number, line
    except (gzip.BadGzipFile, EOFError, zlib.error, zstandard.ZstdError) as error:
        if not (number and isinstance(error, EOFError)):
            raise BadInput(f"line {number + 1}: the compressed data is cut short or damaged") from None
        yield number + 1, b""


def _values(lines: Iterator[tuple[int, bytes]]) -> Iterator[Line]:
    for index, (number, text) in enumerate(lines):
        if index == 0 and text.lstrip().startswith(b"["):
            yield from _items(b"".join(chain([text], (rest for _, rest in lines))))
        elif text.rstrip() == b"{":  # indented, as `jq` prints it, up to a brace at the margin
            yield Line(Place(number), _compact(b"".join([text, *_up_to_brace(lines)])))
        else:
            is_cut = index > 0 and not text.endswith(b"\n") and not _is_json(text)
            yield Line(Place(number), text.strip(), is_cut)


def _items(array: bytes) -> Iterator[Line]:
    try:
        items = rawjson.element_views(array)
    except (ValueError, RecursionError) as error:
        raise BadInput(f"starts as a JSON array, but is not one ({error})") from None
    for number, item in enumerate(items, 1):
        yield Line(Place(number, "item"), _compact(bytes(item)))


def _up_to_brace(lines: Iterator[tuple[int, bytes]]) -> Iterator[bytes]:
    for _, text in lines:
        yield text
        if text.startswith(b"}"):
            return


def _compact(text: bytes) -> bytes:
    """Indentation would count as part of the prompt."""
    return rawjson.dumps(rawjson.loads(text)) if b"\n" in text and _is_json(text) else text


def _is_json(text: bytes) -> bool:
    try:
        rawjson.validate(text)
    except (ValueError, RecursionError):
        return False
    return True
