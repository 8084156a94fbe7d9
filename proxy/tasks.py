"""Background tasks that their owner can share, wait for and cancel."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from typing import Any, TypeVar

T = TypeVar("T")
Name = TypeVar("Name", bound=Hashable)


class Tasks(dict[Name, asyncio.Future[Any]]):
    """The tasks that are running, by name."""

    def start(self, name: Name, work: Callable[[], Awaitable[T]]) -> asyncio.Future[T]:
        """The task of this name, which is started unless it is already running."""
        if name not in self:
            self[name] = asyncio.ensure_future(work())
            self[name].add_done_callback(lambda _: self.pop(name))
        return self[name]

    async def cancel(self, chosen: Callable[[Name], bool] = lambda name: True) -> None:
        tasks = [task for name, task in self.items() if chosen(name)]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
