"""Which clients have been asked to compact their own history, because it nears the size limit.

Each is asked once. Its request for a summary is as large as the one that was refused, and must go
through on any replica. That request is known by the client's ids or, as most clients send none, by the
first half of its history. The end of the history is no use, for that is where the client adds its question.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterable
from itertools import accumulate

from providers.prompt import Prompt
from providers.util.hashing import digest
from proxy.planning.parsing import ParsedRequest
from proxy.settings.server import ServerSettings
from proxy.store.base import Put, Store, StoreError, tenant_prefix

NEAR_SHARE = 0.9

_TTL = 86400
_MOST_CLIENTS = 128  # of one tenant
_SESSION_SECONDS = 600  # an id outlives the history that it named, and the next may grow as large
_HEAD_BYTES = 64 << 10


class NearLimit:
    """Decides whether a large request gets an overflow error, so that its client compacts."""

    def __init__(self, settings: ServerSettings, store: Store, clock: Callable[[], float]) -> None:
        self.bytes = settings.max_body_bytes * NEAR_SHARE
        self._store, self._clock = store, clock

    async def should_ask(self, received: ParsedRequest) -> bool:
        """True only once that is stored, or the client's request for a summary would be refused too."""
        prompt, hints, now = received.prompt, received.hints, self._clock()
        if not (prompt and prompt.messages) or hints.mode == "observe" or hints.purpose == "compaction":
            return False
        prefix = f"{tenant_prefix(received.tenant)}asked:v1:"
        histories, session = f"{prefix}histories", prefix + digest(hints.identity, hints.epoch).hex()
        try:
            asked, last = await self._store.read([histories, session])
            if _holds_any(prompt, asked) or now - float(last.get("time", 0)) < _SESSION_SECONDS:
                return False
            changes = [Put(histories, _name(prompt, *_middle(prompt)), b"", _TTL, keep=_MOST_CLIENTS)]
            if hints.named:
                changes.append(Put(session, "time", str(now).encode(), _SESSION_SECONDS))
            await self._store.write(changes)
        except StoreError:
            return False
        return True


def _middle(prompt: Prompt) -> tuple[int, int]:
    """The message that holds the history's middle byte, and how much of its head comes before that."""
    ends = list(accumulate((message.size for message in prompt.messages), initial=0))
    index = bisect_left(ends, ends[-1] // 2, 1) - 1
    return index, min(ends[-1] // 2 - ends[index], _HEAD_BYTES)


def _name(prompt: Prompt, index: int, length: int) -> str:
    head = b"".join(message.raw[:length] for message in prompt.messages[index : index + 1])
    return f"{index}:{length}:{digest(prompt.dialect.name, prompt.messages.digest(index), head).hex()}"


def _holds_any(prompt: Prompt, names: Iterable[str]) -> bool:
    return any(name == _name(prompt, *map(int, name.split(":")[:2])) for name in names)
