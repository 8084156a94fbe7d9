"""How long a sound or a video lasts. Providers charge by the second."""

import struct

from providers.parsing.inline import Inline

_HEAD = 256 * 1024  # base64 characters; room for a tag with a small cover picture
_MP3_KBITS = {
    True: (32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320),  # MPEG-1
    False: (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160),
}
_OPUS_RATE = 48_000


def measure_seconds(inline: Inline) -> float | None:
    """None where the container does not say."""
    head = inline.head(_HEAD)
    try:
        if head[8:12] == b"WAVE":
            (bytes_a_second,) = struct.unpack_from("<I", head, head.index(b"fmt ") + 16)
            return float(inline.size / bytes_a_second)
        if head[4:8] == b"ftyp":
            return _mp4_seconds(inline)
        if head.startswith(b"OggS"):
            return _ogg_seconds(inline, head)
        if head.startswith(b"fLaC"):
            (bits,) = struct.unpack_from(">Q", head, 18)
            return float((bits & (1 << 36) - 1) / (bits >> 44))
        return _mp3_seconds(inline, head)
    except (struct.error, ValueError, IndexError, ZeroDivisionError):
        return None


def _mp4_seconds(inline: Inline) -> float | None:
    """The header of the movie may stand at either end of the file."""
    for piece in inline.slices():
        if (at := piece.find(b"mvhd")) >= 0:
            layout = ">20xIQ" if piece[at + 4] else ">12xII"
            ticks_a_second, ticks = struct.unpack_from(layout, piece, at + 4)
            return float(ticks / ticks_a_second) or None
    return None


def _ogg_seconds(inline: Inline, head: bytes) -> float:
    """Each page states how many samples have gone before its end."""
    vorbis = head.find(b"\x01vorbis", 0, 200)
    (rate,) = struct.unpack_from("<I", head, vorbis + 12) if vorbis >= 0 else (_OPUS_RATE,)
    samples = 0
    for piece in inline.slices():
        if (at := piece.rfind(b"OggS", 0, -10)) >= 0:
            samples = max(samples, *struct.unpack_from("<q", piece, at + 6))
    return float(samples / rate)


def _mp3_seconds(inline: Inline, head: bytes) -> float | None:
    """By the first frame's bit rate."""
    at = 10 + sum(byte << 7 * place for place, byte in enumerate(head[9:5:-1])) if head[:3] == b"ID3" else 0
    sync, version, rate = head[at : at + 3]
    if sync != 0xFF or version & 0xE6 != 0xE2 or not rate >> 4:
        return None
    return (inline.size - at) / (125 * _MP3_KBITS[version & 0x18 == 0x18][(rate >> 4) - 1])
