"""How many pages a PDF has, and whether they hold text. Providers charge for both, and not for its bytes."""

import re
import zlib
from collections.abc import Iterator
from typing import NamedTuple

from providers.parsing.inline import Inline

_PAGE = re.compile(rb"/Type\s{0,8}/Page\b")
_OBJECT_STREAM = re.compile(rb"/ObjStm\b[^>]{0,200}>>\s{0,8}stream\r?\n")
_MOST_INFLATION = 8  # of a slice, so that a small file cannot make much work
_LONGEST_STREAM = 1 << 16


class Pdf(NamedTuple):
    pages: int
    has_text: bool


def measure_pdf(inline: Inline) -> Pdf | None:
    """None for another kind of file, or for one whose pages are encrypted."""
    if b"%PDF-" not in inline.head(1024):
        return None
    pages, has_text = 0, False
    for piece in inline.slices():
        for objects in (piece, *_packed_objects(piece)):
            pages += len(_PAGE.findall(objects))
            has_text = has_text or b"/Font" in objects
    return Pdf(pages, has_text) if pages else None


def _packed_objects(piece: bytes) -> Iterator[bytes]:
    """From PDF 1.5 on, most writers compress the objects that describe pages."""
    budget = len(piece) * _MOST_INFLATION + _LONGEST_STREAM
    for found in _OBJECT_STREAM.finditer(piece):
        if budget <= 0:
            return
        try:
            packed = memoryview(piece)[found.end() : found.end() + _LONGEST_STREAM]
            objects = zlib.decompressobj().decompress(packed, budget)
        except zlib.error:
            objects = b""
        budget -= len(objects) + 1024
        yield objects
