"""Parts for images, files, sound and video. `source` is base64, a URL of any kind, or a file's id."""

from base64 import b64encode
from math import ceil

from msgspec.structs import replace

from providers.content import Image, Part, PartKind
from providers.parsing.images import ImageRule, image_tokens, measure_image
from providers.parsing.inline import Inline
from providers.parsing.parts import Located, Writer
from providers.parsing.pdfs import Pdf, measure_pdf
from providers.parsing.recordings import measure_seconds
from providers.util.hashing import digest
from providers.util.rawjson import Path, dumps

_PAGE = (1024, 1325)  # a page is read as a picture, and as its text
_PAGE_TEXT_TOKENS = 700
_UNSEEN_FILE = Pdf(pages=1, has_text=True)
_TOKENS_A_SECOND = {"audio": 10, "video": 300}
_TYPICAL_BYTES_A_SECOND = {"audio": 8000, "video": 250_000}
_UNSEEN_SECONDS, _MOST_SECONDS = 10, 86_400
_LONGEST_NAME = 2000
_TEXT_TYPES = ("json", "xml", "yaml", "javascript", "x-sh", "sql", "toml")


def image(source: str, ref: str = "", detail: str = "") -> Part:
    picture = measure_image(source, detail)
    name = "" if picture.measured else address(source)
    return Part("image", "", ref, name, image_tokens(picture, None), len(source), picture, guessed=True)


def image_block(source: str, ref: str, detail: str, path: Path, write: Writer) -> Located:
    """An image that is a block of its own. It is hashed by its source alone."""
    return Located(image(source, ref, detail), path, write, Part("image", "", ref, digest(source).hex()))


def recording(kind: PartKind, source: str, ref: str = "", bytes_a_second: int = 0) -> Part:
    """`bytes_a_second` is for raw samples, which have no header."""
    inline = Inline(source)
    if name := address(source):
        seconds: float = _UNSEEN_SECONDS
    elif bytes_a_second:
        seconds = inline.size / bytes_a_second
    else:
        seconds = measure_seconds(inline) or inline.size / _TYPICAL_BYTES_A_SECOND[kind]
    tokens = ceil(min(max(seconds, 1), _MOST_SECONDS) * _TOKENS_A_SECOND[kind])
    return Part(kind, "", ref, name, tokens, len(source), guessed=True)


def file(source: str, ref: str = "", name: str = "", media_type: str = "") -> Part:
    """Any media may come as a file. One that cannot be looked into counts as a page."""
    inline, name = Inline(source), name[:_LONGEST_NAME] or address(source)
    match (media_type or inline.media_type).partition("/")[0]:
        case "image":
            return replace(image(source, ref), name=name)
        case "audio" | "video" as kind:
            return replace(recording("audio" if kind == "audio" else "video", source, ref), name=name)
    pdf = measure_pdf(inline) or _UNSEEN_FILE
    pages = Image(*_PAGE, count=pdf.pages, measured=False)
    tokens = image_tokens(pages, None) + pdf.has_text * pdf.pages * _PAGE_TEXT_TOKENS
    return Part("file", "", ref, name, tokens, len(source), pages, guessed=True)


def text_file(source: str, ref: str, name: str, path: Path, media_type: str = "") -> Located | None:
    """Base64 that holds text in UTF-8. It is clipped like any other, and encoded again."""
    inline = Inline(source)
    media_type = media_type.partition(";")[0] or inline.media_type
    if not (media_type.startswith("text/") or media_type.endswith(_TEXT_TYPES)):
        return None
    try:
        header, text = inline.header, b"".join(inline.slices()).decode()
    except UnicodeDecodeError:
        return None

    def encoded(stub: str) -> bytes:
        return dumps(header + b64encode(stub.encode(errors="replace")).decode())

    return Located(Part("document", text, ref, name[:_LONGEST_NAME]), path, encoded) if text else None


def address(source: str) -> str:
    """The URL or the id of what the provider fetches; empty for what the request itself holds."""
    is_url = "://" in source[:16]
    is_id = len(source) < 200 and source.startswith("file")
    return source[:_LONGEST_NAME] if is_url or is_id else ""


def recounted(part: Part, rule: ImageRule | None) -> Part:
    """A part as it was read, under the rule of the model that gets it."""
    if not (part.image and rule):
        return part
    tokens = part.tokens + image_tokens(part.image, rule) - image_tokens(part.image, None)
    return replace(part, tokens=tokens, guessed=not part.image.measured)
