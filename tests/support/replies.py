"""What the fake provider can be told to answer."""

import secrets
import threading
from collections.abc import Iterable
from dataclasses import dataclass, field

PATIENCE = 60  # seconds after which a test counts as stuck


def new_id(prefix):
    return f"{prefix}_{secrets.token_hex(12)}"


class Gate:
    """Holds a reply back, headers included, until the test opens it."""

    def __init__(self):
        self._reached, self._opened = threading.Event(), threading.Event()

    def wait_until_reached(self):
        assert self._reached.wait(PATIENCE), "No request reached the gate"

    def open(self):
        self._opened.set()

    def hold(self):
        self._reached.set()
        self._opened.wait(PATIENCE)


@dataclass
class Reply:
    """A model's turn, spelled in whichever dialect asks for it."""

    text: str = ""
    calls: list = field(default_factory=list)  # (tool name, arguments)
    thinking: str | None = None
    headers: dict = field(default_factory=dict)
    gate: Gate | None = None


@dataclass
class Raw:
    """An exact HTTP response. A dict goes as JSON; an iterable of bytes as an event stream, which is
    cut off if the iterable raises ConnectionError."""

    status: int
    body: dict | list | bytes | Iterable[bytes] = b""
    headers: dict = field(default_factory=dict)
    gate: Gate | None = None
