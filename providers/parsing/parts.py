"""What every dialect reads its messages into: parts, each with its place in the JSON.

Two things about them are stored, and so can never change for a message that an earlier release could read:
its digest, and the numbers by which stubs name its parts. Both go by *blocks*. A block's first part is
hashed and numbered in its place. Any further ones are `inner`: they are not hashed, and are numbered last.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from msgspec.structs import replace

from providers.content import Part
from providers.util.hashing import digest
from providers.util.rawjson import Path, dumps

MARKER_KEYS = {"markers": "cache_control", "breakpoints": "prompt_cache_breakpoint"}

Writer = Callable[[str], bytes]

_LONGEST_HASHED_AS_TEXT = 20_000
_ENCRYPTED_BYTES_PER_TOKEN = 6
_CHARS_PER_TOKEN = 4
_BLOB_CHARS, _BLOB_TOKENS = 1000, 1000  # a string that long without a space is taken for an encoded file


class Located(NamedTuple):
    """A part, and how to put a stub in its place."""

    part: Part
    path: Path = ()  # to what a stub replaces
    write: Writer = dumps  # from a stub's text to the JSON that goes there
    identity: Part | None = None  # what is hashed, where that is not the part itself
    inner: bool = False


class Fields(NamedTuple):
    """Where a type of block keeps its content, as dotted paths. `*` is every element of a list."""

    texts: tuple[str, ...] = ()  # strings that may be clipped
    facts: tuple[str, ...] = ()  # values of any type that the model reads, but that must stay as they are
    encrypted: tuple[str, ...] = ()

    def locate(self, block: Any, path: Path, like: Part) -> Iterator[Located]:
        """At least one part. Each is `like`, with its own content."""
        empty = True
        for patterns, read in ((self.facts, _fact), (self.texts, _text), (self.encrypted, sealed)):
            for pattern in patterns:
                for value, place in find(block, pattern, path):
                    empty = False
                    yield Located(read(like, value), place)
        if empty:
            yield Located(replace(like, fixed=True))


def find(value: Any, pattern: str, path: Path = ()) -> Iterator[tuple[Any, Path]]:
    """Every value at a dotted path that is not null or empty. A block of another shape has none."""
    step, _, rest = pattern.partition(".")
    if not step:
        if value not in (None, "", [], {}):
            yield value, path
    elif step == "*" and isinstance(value, list):
        for index, inner in enumerate(value):
            yield from find(inner, rest, (*path, index))
    elif isinstance(value, dict) and step in value:
        yield from find(value[step], rest, (*path, step))


def as_one_block(block: Any, ref: str, located: Iterable[Located]) -> Iterator[Located]:
    """The parts of a block that is hashed whole, whatever they make of it."""
    rest = iter(located)
    first = next(rest, None) or Located(Part("setting", fixed=True))
    text = dumps(unmarked(block), sort_keys=True).decode()
    is_short = len(text) <= _LONGEST_HASHED_AS_TEXT
    identity = Part("other", text, ref) if is_short else Part("other", "", ref, digest(text).hex())
    del text
    yield first._replace(identity=identity)
    for other in rest:
        yield other._replace(inner=True)


def unknown(block: Any, ref: str = "", provides: Any = "", needs: Any = "") -> Located:
    """It is carried as it is. `provides` and `needs` are its ids, where it spells them as known types do."""
    chars = size = 0
    pending = [block]
    while pending:
        value = pending.pop()
        if isinstance(value, dict | list):
            pending += value.values() if isinstance(value, dict) else value
        elif isinstance(value, str):
            is_blob = len(value) > _BLOB_CHARS and " " not in value[:_BLOB_CHARS]
            chars += _BLOB_TOKENS * _CHARS_PER_TOKEN if is_blob else len(value)
            size += len(value)
    part = Part("other", "", ref, "", chars // _CHARS_PER_TOKEN + 1, size, guessed=True, fixed=True)
    return Located(replace(part, provides=ids(provides), needs=ids(needs)))


def sealed(like: Part, value: Any) -> Part:
    """Encrypted content, whose length only hints at its cost."""
    size = len(string(value))
    return replace(like, tokens=size // _ENCRYPTED_BYTES_PER_TOKEN, size=size, guessed=True, fixed=True)


def reasoning(text: str, signature: str) -> Part:
    """Providers read the reasoning of some turns only, and may read more than its visible text."""
    return Part("reasoning", text, signature, guessed=True, fixed=True)


def clipped_object(text: str) -> bytes:
    """A stub for what must be an object, such as a call's arguments."""
    return dumps({"clipped": text})


def ids(*values: Any) -> tuple[str, ...]:
    return tuple(value for value in values if value and isinstance(value, str))


def unmarked(block: Any) -> Any:
    if not isinstance(block, dict):
        return block
    return {
        key: value for key, value in block.items() if value is not None and key not in MARKER_KEYS.values()
    }


def string(value: Any) -> str:
    return value if isinstance(value, str) else "" if value is None else dumps(value).decode()


def _fact(like: Part, value: Any) -> Part:
    return replace(like, text=string(value), fixed=True)


def _text(like: Part, value: Any) -> Part:
    return replace(like, text=value) if isinstance(value, str) else _fact(like, value)
