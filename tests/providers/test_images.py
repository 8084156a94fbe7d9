import struct
from base64 import b64encode, encodebytes

import pytest

from providers.parsing.images import anthropic_image_tokens, openai_image_tokens


def png(width, height):
    return b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", width, height) + bytes(9)


def jpeg(width, height, metadata=0):
    exif = b"\xff\xe1" + struct.pack(">H", metadata + 2) + b"\xff" * metadata
    return b"\xff\xd8" + exif + b"\xff\xff\xc2\0\x11\x08" + struct.pack(">HH", height, width) + bytes(12)


def webp(chunk, payload):
    return b"RIFF\0\0\0\0WEBP" + chunk + bytes(4) + payload + bytes(8)


def encoded(image):
    return b64encode(image).decode()


@pytest.mark.parametrize(
    "image",
    [
        png(280, 57),
        jpeg(280, 57),
        jpeg(280, 57, metadata=60_000),
        b"GIF89a" + struct.pack("<HH", 280, 57) + bytes(8),
        webp(b"VP8 ", b"\0\0\0\x9d\x01\x2a" + struct.pack("<HH", 280, 57)),
        webp(b"VP8L", b"\x2f" + struct.pack("<I", 279 | 56 << 14)),
        webp(b"VP8X", bytes(4) + (279).to_bytes(3, "little") + (56).to_bytes(3, "little")),
    ],
    ids=["png", "jpeg", "jpeg-exif", "gif", "webp", "webp-lossless", "webp-extended"],
)
def test_dimensions_are_read_from_each_format_and_spelling(image):
    for source in (encoded(image), "data:image/x;base64," + encoded(image), encodebytes(image).decode()):
        assert anthropic_image_tokens(source) == 10 * 3


@pytest.mark.parametrize(
    ("size", "detail", "tokens"),
    [
        ((1024, 1024), "high", 765),
        ((2048, 4096), "auto", 1105),
        ((100, 100), "auto", 255),
        ((4096, 8192), "low", 85),
        ((640, 320), "original", 200),
    ],
)
def test_openai_tiles(size, detail, tokens):
    assert openai_image_tokens(encoded(png(*size)), detail) == tokens


def test_a_huge_image_is_capped():
    assert anthropic_image_tokens(encoded(png(8000, 8000))) == 4784


@pytest.mark.parametrize(
    "source",
    ["", "https://example.org/cat.png", "data:", "\ud835", encoded(png(0, 0)), encoded(b"\xff\xd8\xff")],
)
def test_an_unreadable_image_costs_a_typical_amount(source):
    assert (anthropic_image_tokens(source), openai_image_tokens(source)) == (1369, 765)
