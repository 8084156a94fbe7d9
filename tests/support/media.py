"""The smallest files that have the headers by which media is measured."""

import io
import struct
import wave
import zlib
from base64 import b64encode


def encoded(data):
    return b64encode(data).decode()


def data_url(media_type, data):
    return f"data:{media_type};base64,{encoded(data)}"


def png(width, height, padding=0):
    return b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", width, height) + bytes(9 + padding)


def pdf(pages, *, text=True, packed=False, padding=0):
    """With `packed`, the pages are described in a compressed object stream."""
    resources = b"/Font<</F1 9 0 R>>" if text else b"/XObject<</Scan 9 0 R>>"
    objects = (
        b"<</Type /Pages/Count %d>>\n" % pages + b"<</Type /Page/Resources<<%b>>>>\n" % resources * pages
    )
    if packed:
        objects = b"1 0 obj\n<</Type/ObjStm/N 9/Filter/FlateDecode>>\nstream\n%b\nendstream" % zlib.compress(
            objects
        )
    return b"%PDF-1.7\n" + bytes(padding) + objects + b"\n%%EOF\n"


def wav(seconds, rate=16_000):
    with io.BytesIO() as file:
        with wave.open(file, "wb") as sound:
            sound.setparams((1, 2, rate, 0, "NONE", ""))
            sound.writeframes(bytes(2 * rate * seconds))
        return file.getvalue()


def attachment(dialect, name, *, data=None, tokens=None):
    """A PDF, or the id of a file in which the fake provider finds that many tokens."""
    if dialect == "messages":
        inline = data and {"type": "base64", "media_type": "application/pdf", "data": encoded(data)}
        return {
            "type": "document",
            "title": name,
            "source": inline or {"type": "file", "file_id": f"file-of-{tokens}"},
        }
    file = {"file_data": data_url("application/pdf", data)} if data else {"file_id": f"file-of-{tokens}"}
    file["filename"] = name
    return {"type": "file", "file": file} if dialect == "chat" else {"type": "input_file", **file}


def mp4(seconds, padding=0):
    return b"\0\0\0\x18ftypisom" + bytes(padding) + b"mvhd" + struct.pack(">12xII", 600, 600 * seconds)
