"""Checkpoint providers: finding them, what each version is shown of a history, and calling them."""

import asyncio
import inspect
import json
import logging
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from functools import partial
from importlib.metadata import entry_points
from typing import Any, Protocol

from planners.compaction.answers import find_answers
from planners.compaction.tool_output import is_spoken, tool_outputs
from providers.content import Message
from proxy.checkpoints.checkpoint import Checkpoint
from proxy.settings.checkpoints import PLUGIN_GROUP

log = logging.getLogger(__name__)

_MAX_THREADS = 64  # for each provider; a call that hangs keeps its thread
_OUR_TEXT = "[prefixd"  # how every digest and stub begins


class CheckpointProvider(Protocol):
    """`save(messages)`, sync or async, may return text for the digest.

    It is also given `checkpoint` and, at version 2, `require_checkpoint`, if its signature takes them.
    The attribute `checkpoint_version` is 1 unless it is set.
    """

    @property
    def save(self) -> Callable[..., Any]: ...


class ProviderFailed(Exception):
    """A failure whose message is safe to show to a client."""


class Plugin:
    """Calls a checkpoint provider with the arguments that its version and signature take."""

    def __init__(self, name: str, provider: CheckpointProvider) -> None:
        self.name, self._save = name, provider.save
        self.version = getattr(provider, "checkpoint_version", 1)
        if self.version not in (1, 2):
            raise ProviderFailed(f"its checkpoint_version is {self.version!r}, and only 1 and 2 exist")
        offered = ("checkpoint", "require_checkpoint") if self.version == 2 else ("checkpoint",)
        self._keywords = [name for name in offered if _accepts(self._save, name)]
        self._threads = threading.Semaphore(_MAX_THREADS)

    async def save(self, checkpoint: Checkpoint, required: bool) -> str:
        view = (
            partial(evidence, checkpoint.messages)
            if self.version == 2
            else partial(originals, checkpoint.raw)
        )
        offered = {"checkpoint": checkpoint.info(), "require_checkpoint": required}
        keywords = {name: offered[name] for name in self._keywords}
        # An async `save` only makes its coroutine in the thread, and runs on the loop.
        result = await self._in_thread(lambda: self._save(view(), **keywords))
        if inspect.isawaitable(result):
            result = await result
        if result is False:
            raise ProviderFailed("it returned False")
        return result if isinstance(result, str) else ""

    async def _in_thread(self, work: Callable[[], Any]) -> Any:
        """A daemon thread, because a pool would let a hung provider hold up others, and shutdown."""
        if not self._threads.acquire(blocking=False):
            raise ProviderFailed(f"{_MAX_THREADS} earlier calls have not returned")
        future: Future[Any] = Future()
        future.set_running_or_notify_cancel()

        def run() -> None:
            try:
                future.set_result(work())
            except Exception as error:
                future.set_exception(error)
            finally:
                self._threads.release()

        threading.Thread(target=run, name=f"checkpoint-{self.name}", daemon=True).start()
        return await asyncio.wrap_future(future)


def load_plugins(names: list[str]) -> tuple[list[Plugin], list[str]]:
    """The plug-ins that load, and what is wrong with each of the others."""
    plugins, problems = [], []
    for name in dict.fromkeys(names):
        try:
            plugins.append(Plugin(name, entry_points(group=PLUGIN_GROUP)[name].load()()))
        except Exception as error:
            log.exception("checkpoint provider %s did not load", name)
            problems.append(f"checkpoint provider `{name}` did not load ({describe(error)})")
    return plugins, problems


def describe(error: Exception) -> str:
    """A plug-in's own message may hold its credentials or users' text, so only its type is told."""
    return str(error) if isinstance(error, ProviderFailed) else type(error).__name__


def _accepts(function: Callable[..., Any], keyword: str) -> bool:
    """Asked of the signature: calling and catching TypeError would hide bugs and save twice."""
    try:
        inspect.signature(function).bind_partial([], **{keyword: None})
    except TypeError:
        return False
    return True


def evidence(messages: Sequence[Message]) -> list[dict[str, Any]]:
    """For version 2: what the user and the assistant said, with each message's place in the history."""
    found, outputs = [], tool_outputs(messages)
    answers = defaultdict(list)
    for answer in find_answers(messages, outputs):
        answers[answer.index].append(answer.words)
    for index, message in enumerate(messages):
        parts = () if message.role == "system" or index in outputs else message.parts
        prose = [part.text for part in parts if is_spoken(part) and _is_prose(part.text)]
        if prose := prose if message.role == "assistant" else answers.get(index, []) + prose:
            # Text that shares a message with tool results was typed by the user.
            role = "assistant" if message.role == "assistant" else "user"
            found.append({"index": index, "role": role, "content": "\n\n".join(prose)})
    return found


def originals(raw: Iterable[bytes]) -> list[dict[str, Any]]:
    """For version 1: every message, in the client's dialect."""
    return [json.loads(bytes(message)) for message in raw]


def _is_prose(text: str) -> bool:
    text = text.lstrip()
    return bool(text) and not text.startswith(_OUR_TEXT)
