"""What an image costs in tokens, from the dimensions in its header."""

import struct
from math import ceil

from msgspec import Struct

from providers.content import Image
from providers.parsing.inline import Inline

Size = tuple[int, int]

_TYPICAL: Size = (1024, 1024)  # for a remote image, or one whose header is unreadable
_SHORT_HEAD = 1024  # base64 characters; enough for all but a JPEG with metadata
_LONG_HEAD = 256 * 1024
_JPEG_SEGMENTS = 256
_JPEG_FRAMES = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_TILE, _TILED_LONG_SIDE, _TILED_SHORT_SIDE = 512, 2048, 768


class ImageRule(Struct, frozen=True, forbid_unknown_fields=True):
    """How a model counts an image: `base`, and `each` for every square that covers it, up to a limit."""

    patch: int = 0  # the side of a square in pixels; 0 for tiles, over an image that is scaled down first
    each: float = 1.0
    base: int = 0
    most: int = 30_000  # squares, where the image names no detail or one that has no limit of its own
    low: int | None = None
    high: int | None = None
    original: int | None = None


_MIDDLING = ImageRule(patch=32, most=1536)  # for a model whose rule is not known


def image_tokens(image: Image, rule: ImageRule | None) -> int:
    rule = rule or _MIDDLING
    width, height = image.width, image.height
    if not rule.patch:
        scale = min(1.0, _TILED_LONG_SIDE / max(width, height), _TILED_SHORT_SIDE / min(width, height))
        width, height = (max(1, round(side * scale)) for side in (width, height))
    squares = ceil(width / (rule.patch or _TILE)) * ceil(height / (rule.patch or _TILE))
    limit = {"low": rule.low, "high": rule.high, "original": rule.original}.get(image.detail)
    return round(rule.base + rule.each * min(squares, rule.most if limit is None else limit)) * image.count


def measure_image(source: str, detail: str = "") -> Image:
    """`source` is base64, a URL of any kind, or a file's id."""
    inline, size = Inline(source), None
    for length in (_SHORT_HEAD, _LONG_HEAD):
        try:
            size = _dimensions(inline.head(length))
            break
        except struct.error:  # the header goes on beyond this head
            continue
    detail = detail[:16]
    return Image(*size, detail) if size and all(size) else Image(*_TYPICAL, detail, measured=False)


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
