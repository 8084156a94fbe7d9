"""Measure JSON and find its outermost values without parsing it.

A parser holds the interpreter's lock until it is done, and makes an object of every value. These
functions work on one small slice at a time, so that neither their memory nor the wait of other threads
depends on the input. They do not check that it is valid.
"""

import re
from collections.abc import Iterator
from itertools import accumulate

Buffer = bytes | memoryview

MOST_VALUES = 1 << 18  # in what is parsed at once: each takes up to 400 bytes while it is read
MOST_BYTES = 48 << 20
MOST_WIDE_BYTES = 24 << 20  # one emoji makes every character of its string take four bytes
ALWAYS_PARSABLE_BYTES = 2 * MOST_VALUES

_SLICE = 16 << 10
_QUOTE, _COMMA, _BACKSLASH = b'",\\'
_MARK = re.compile(rb'["\[\]{},]')
_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")  # as signed bytes, what each adds to the depth
_WIDE_SIGNS = (b"\\ud", b"\\uD", b"\xf0", b"\xf1", b"\xf2", b"\xf3", b"\xf4")


def _all_but(kept: bytes) -> bytes:
    return bytes(set(range(256)) - set(kept))


_NOT_COUNTED, _NOT_COUNTED_OR_QUOTE, _NOT_MARKS = map(_all_but, (b"[{,", b'[{,"', b'[]{},"'))


def is_parsable(raw: bytes) -> bool:
    """Whether parsing it whole takes a bounded amount of memory and time."""
    if len(raw) > MOST_BYTES or (len(raw) > MOST_WIDE_BYTES and any(sign in raw for sign in _WIDE_SIGNS)):
        return False
    return count_values(raw, MOST_VALUES) <= MOST_VALUES


def count_values(raw: bytes, limit: int) -> int:
    """No fewer than it has commas and opening brackets outside strings. Past `limit` only if they are."""
    if (count := len(raw) // 2) <= limit:
        return count
    count = 0
    for start in range(0, len(raw), _SLICE):  # most text has too few for strings to matter
        if (count := count + len(raw[start : start + _SLICE].translate(None, _NOT_COUNTED))) > limit:
            break
    else:
        return count
    count = 0
    for _, piece, quoted in _slices(raw):
        count += len(_strip_strings(piece.translate(None, _NOT_COUNTED_OR_QUOTE), quoted))
        if count > limit:
            break
    return count


def children(raw: Buffer, deepest: int | None = None) -> Iterator[tuple[int, int]]:
    """The spans between the outermost brackets and their commas. An empty container has one, blank.

    Raises `ValueError` if the brackets do not close, and `RecursionError` past the depth `deepest`.
    """
    depth = start = 0
    for offset, piece, quoted in _slices(raw):
        marks = _strip_strings(piece.translate(None, _NOT_MARKS), quoted)
        if not marks:
            continue
        depths = list(accumulate(memoryview(marks.translate(_STEPS, b",")).cast("b"), initial=depth))
        if deepest is not None and max(depths) > deepest:
            raise RecursionError
        if min(depths) > 1:
            depth = depths[-1]
            continue
        for found in _MARK.finditer(piece):
            mark = piece[at := found.start()]
            if mark == _QUOTE:
                quoted = not quoted
            elif quoted:
                continue
            elif mark in b"[{":
                start = start if depth else offset + at + 1
                depth += 1
            elif depth > 1:
                depth -= mark != _COMMA
            else:
                yield start, offset + at
                if mark != _COMMA:
                    return
                start = offset + at + 1
    raise ValueError("input data was truncated")


def _slices(raw: Buffer) -> Iterator[tuple[int, bytes, bool]]:
    """Each slice's offset, its bytes with escaped quotes blanked, and whether it begins in a string."""
    offset, quoted = 0, False
    while offset < len(raw):
        piece = bytes(raw[offset : offset + _SLICE])
        if _BACKSLASH in piece:
            piece = piece.replace(b"\\\\", b"__").replace(b'\\"', b"__")
        if _QUOTE in piece or not quoted:
            yield offset, piece, quoted
            quoted ^= bool(piece.count(_QUOTE) & 1)
        offset += len(piece) + (piece[-1] == _BACKSLASH)  # what it escapes is no mark


def _strip_strings(marks: bytes, quoted: bool) -> bytes:
    return b"".join(marks.replace(b'""', b"").split(b'"')[quoted::2])
