"""What a message says, in no dialect's words."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import attrgetter
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

Role = Literal["system", "user", "assistant", "tool"]
PartKind = Literal[
    "text",  # what the message's own role says
    "call",  # its text is the arguments
    "result",  # a tool's output
    "document",  # text that is nobody's words: a text file, a search result, another agent's message
    "image",
    "file",
    "audio",
    "video",
    "reasoning",
    "summary",  # the provider's own compaction. It reads nothing that precedes the newest one
    "tools",  # it loads tool definitions for the rest of the conversation
    "setting",  # an option or a notice for the provider
    "other",  # of a type that prefixd does not know
]

MEDIA: frozenset[PartKind] = frozenset({"image", "file", "audio", "video"})


class Image(Struct, frozen=True, gc=False):
    """What a provider's formula needs of a picture, or of the pages of a file."""

    width: int
    height: int
    detail: str = ""
    count: int = 1
    measured: bool = True  # otherwise the dimensions are only typical


class Part(Struct, frozen=True, gc=False):
    """One piece of a message. Any text may hold lone surrogates: encode it with `surrogatepass`.

    A call or a result that holds several texts or attachments is several parts, all with the same `ref`.
    """

    kind: PartKind
    text: str = ""
    ref: str = ""  # the id of the call that it is or answers; of reasoning, its signature or id
    name: str = ""  # of the tool that it calls, or of the attachment

    # For media and encrypted content, whose cost is not that of a text.
    tokens: int = 0
    size: int = 0  # bytes on the wire
    image: Image | None = None
    guessed: bool = False  # the provider's count of it may be far from ours

    fixed: bool = False  # no stub can take its place
    hosted: bool = False  # a call or result of a tool that the provider runs
    failed: bool = False  # a result that reports an error
    from_user: bool = False  # a result that the wire format marks as a person's decision

    # References, beside that of a result to its call.
    needs: tuple[str, ...] = ()  # ids of earlier parts
    provides: tuple[str, ...] = ()  # ids by which later parts may point at it; for `tools`, their names
    background: bool = False  # the conversation may go on for long before its call ends


class Message(Struct, frozen=True, gc=False):
    """One element of a request's history. With the result of a client's tool, its role is `tool`."""

    role: Role
    parts: tuple[Part, ...]
    tokens: int = 0
    size: int = 0


def pair_in_order(messages: Iterable[Message]) -> Iterator[Message]:
    """Where a `ref` is only a function's name: a reply's second call of it gets the second result."""
    for _, run in groupby(messages, attrgetter("role")):
        seen: Counter[str] = Counter()
        for message in run:
            parts = []
            for part in message.parts:
                seen[part.ref] += part.kind in ("call", "result") and not part.hosted
                parts.append(
                    replace(part, ref=f"{part.ref}#{seen[part.ref]}") if seen[part.ref] > 1 else part
                )
            yield replace(message, parts=tuple(parts))
