"""What an image costs in tokens, from the dimensions in its header."""

import struct
from base64 import b64decode
from math import ceil

Size = tuple[int, int]

_TYPICAL: Size = (1024, 1024)  # for a remote image, or one whose header is unreadable
_SHORT_HEAD = 1024  # base64 characters; enough for all but a JPEG with metadata
_LONG_HEAD = 256 * 1024
_JPEG_SEGMENTS = 256
_JPEG_FRAMES = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}


def anthropic_image_tokens(source: str) -> int:
    """One token for each 28-pixel patch, up to the cap of Claude 4.7 and later."""
    width, height = _size(source)
    return min(ceil(width / 28) * ceil(height / 28), 4784)


def openai_image_tokens(source: str, detail: str = "auto") -> int:
    """By 512-pixel tiles, once scaled to fit 2048 and to a short side of 768; `original` by patches."""
    if detail == "low":
        return 85
    width, height = _size(source)
    if detail == "original":
        return min(ceil(width / 32) * ceil(height / 32), 10_000)
    scale = min(1.0, 2048 / max(width, height), 768 / min(width, height))
    across, down = (ceil(max(1, round(side * scale)) / 512) for side in (width, height))
    return 85 + 170 * across * down


def _size(source: str) -> Size:
    start = source.find(",", 0, _SHORT_HEAD) + 1 if source.startswith("data:") else 0
    for length in (_SHORT_HEAD, _LONG_HEAD):
        text = "".join(source[start : start + length].split())
        try:
            size = _dimensions(b64decode(text[: len(text) // 4 * 4]))
        except struct.error:  # the header goes on beyond this head
            continue
        except ValueError:
            break
        return size if size and all(size) else _TYPICAL
    return _TYPICAL


def _dimensions(head: bytes) -> Size | None:
    if head.startswith(b"\x89PNG"):
        return struct.unpack_from(">II", head, 16)
    if head.startswith(b"GIF8"):
        return struct.unpack_from("<HH", head, 6)
    if head.startswith(b"\xff\xd8"):
        return _jpeg_dimensions(head)
    if head[8:12] == b"WEBP":
        return _webp_dimensions(head)
    return None


def _jpeg_dimensions(head: bytes) -> Size | None:
    at = 2
    for _ in range(_JPEG_SEGMENTS):
        marker, length = struct.unpack_from(">xBH", head, at)
        if marker in _JPEG_FRAMES:
            height, width = struct.unpack_from(">HH", head, at + 5)
            return width, height
        at += 1 if marker == 0xFF else 2 + length  # 0xFF is padding
    return None


def _webp_dimensions(head: bytes) -> Size:
    if head[12:16] == b"VP8X":
        return int.from_bytes(head[24:27], "little") + 1, int.from_bytes(head[27:30], "little") + 1
    if head[12:16] == b"VP8L":
        (bits,) = struct.unpack_from("<I", head, 21)
        return (bits & 0x3FFF) + 1, (bits >> 14 & 0x3FFF) + 1
    width, height = struct.unpack_from("<HH", head, 26)
    return width & 0x3FFF, height & 0x3FFF
