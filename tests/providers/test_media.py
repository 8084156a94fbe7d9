"""Media is counted as providers count it, and never by its base64."""

import struct
from base64 import encodebytes

import pytest

from providers.content import Image
from providers.parsing import media
from providers.parsing.images import image_tokens, measure_image
from providers.parsing.inline import Inline
from providers.parsing.pdfs import measure_pdf
from providers.parsing.recordings import measure_seconds
from tests.planners.contexts import CATALOG
from tests.support.media import data_url, encoded, mp4, pdf, png, wav


def jpeg(width, height, metadata=0):
    exif = b"\xff\xe1" + struct.pack(">H", metadata + 2) + b"\xff" * metadata
    return b"\xff\xd8" + exif + b"\xff\xff\xc2\0\x11\x08" + struct.pack(">HH", height, width) + bytes(12)


def webp(chunk, payload):
    return b"RIFF\0\0\0\0WEBP" + chunk + bytes(4) + payload + bytes(8)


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
        assert measure_image(source) == Image(280, 57)


@pytest.mark.parametrize(
    ("model", "size", "detail", "tokens"),
    [
        ("gpt-4o", (1024, 1024), "high", 765),
        ("gpt-4o", (2048, 4096), "auto", 1105),
        ("gpt-4o", (100, 100), "", 255),
        ("gpt-5.1", (4096, 8192), "low", 85),
        ("gpt-5.1", (1920, 1080), "", 1105),
        ("gpt-5.4", (1920, 1080), "", 2448),
        ("gpt-5.4", (3840, 2160), "auto", 3000),
        ("gpt-5.4", (3840, 2160), "original", 9792),
        ("gpt-5.5", (3840, 2160), "auto", 9792),
        ("gpt-5.5", (4032, 3024), "", 12_000),
        ("gpt-5.6-sol", (4032, 3024), "", 14_364),
        ("gpt-6.2-sol", (4032, 3024), "high", 3000),
        ("claude-haiku-4-5", (280, 57), "", 30),
        ("claude-haiku-4-5", (8000, 8000), "", 1568),
        ("claude-opus-4-7", (8000, 8000), "", 4784),
        ("anthropic/claude-sonnet-5.5", (1920, 1080), "low", 2691),
    ],
)
def test_each_model_counts_an_image_by_its_own_rule(model, size, detail, tokens):
    rule = CATALOG.profile("generic", model, "chat").images
    assert image_tokens(measure_image(encoded(png(*size)), detail), rule) == tokens


@pytest.mark.parametrize(
    "source",
    ["", "https://example.org/cat.png", "data:", "\ud835", encoded(png(0, 0)), encoded(b"\xff\xd8\xff")],
)
def test_an_unreadable_image_has_a_typical_size(source):
    assert measure_image(source) == Image(1024, 1024, measured=False)


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("text", [False, True])
def test_a_pdf_is_measured_in_pages(text, packed):
    file = pdf(12, text=text, packed=packed, padding=2_000_000)
    for source in (encoded(file), data_url("application/pdf", file), encodebytes(file).decode()):
        assert measure_pdf(Inline(source)) == (12, text)


def test_a_pdf_costs_its_pages_and_their_text_whatever_its_bytes():
    scan, heavy, typed = (
        media.file(encoded(f)) for f in (pdf(1, text=False), pdf(1, text=False, padding=10**6), pdf(10))
    )
    assert 1000 < scan.tokens == heavy.tokens < 2000 and 15_000 < typed.tokens < 30_000
    assert scan.guessed and typed.guessed


@pytest.mark.parametrize(
    "source", ["file-abc123", "https://example.org/a.pdf", encoded(bytes(10**6)), "\ud835"], ids=range(4)
)
def test_a_file_that_cannot_be_looked_into_is_guessed_at_a_page(source):
    assert media.file(source).tokens == media.file(encoded(pdf(1))).tokens


@pytest.mark.parametrize(
    "file",
    [
        wav(20),
        wav(20, rate=44_100),
        b"\xff\xfb\x90\x00" + bytes(20 * 16_000),
        b"ID3\4\0\0\0\0\1\0" + bytes(128) + b"\xff\xf3\x40\x00" + bytes(20 * 4000),
        mp4(20, padding=1_000_000),
        b"OggS"
        + bytes(24)
        + b"OpusHead"
        + bytes(999)
        + b"OggS\0\4"
        + struct.pack("<q", 20 * 48_000)
        + bytes(20),
        b"fLaC" + bytes(14) + struct.pack(">Q", 44_100 << 44 | 20 * 44_100),
    ],
    ids=["wav", "wav-cd", "mp3", "mp3-tagged", "mp4", "ogg", "flac"],
)
def test_a_recording_is_measured_in_seconds(file):
    assert measure_seconds(Inline(encoded(file))) == pytest.approx(20, rel=0.01)


@pytest.mark.parametrize(
    "file", [b"", b"RIFF....WAVE", b"....ftyp", b"OggS", b"fLaC", b"ID3", b"\xff\xfb\xf0"]
)
def test_a_damaged_recording_is_still_counted(file):
    assert media.recording("audio", encoded(file)).tokens == 10


def test_media_that_is_sent_as_a_file_is_counted_as_what_it_is():
    files = {"image/png": png(64, 64), "audio/wav": wav(3), "video/mp4": mp4(2)}
    parts = [media.file(data_url(*file), name="x") for file in files.items()]
    assert [(part.kind, part.tokens) for part in parts] == [("image", 4), ("audio", 31), ("video", 600)]
