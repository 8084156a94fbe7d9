"""What a message says, in no dialect's words."""

from typing import Literal

from msgspec import Struct

Role = Literal["system", "user", "assistant", "tool"]
PartKind = Literal["text", "call", "result", "image", "reasoning", "other"]


class Part(Struct, frozen=True, gc=False):
    """One piece of a message. Any text may hold lone surrogates: encode it with `surrogatepass`.

    A call's text is its arguments. A tool result is one `result` part for each of its texts, and
    an `image` part for each of its images, all with the call's id as `ref`.
    """

    kind: PartKind
    text: str = ""
    ref: str = ""  # a call's id, or what identifies reasoning: its signature or id
    name: str = ""  # the tool that a call names
    tokens: int = 0  # set for images and files, whose cost is not that of their text
    size: int = 0  # bytes on the wire, set with `tokens`


class Message(Struct, frozen=True, gc=False):
    """One element of a request's history. A message that holds any tool result has the role `tool`."""

    role: Role
    parts: tuple[Part, ...]
    tokens: int = 0
    size: int = 0
