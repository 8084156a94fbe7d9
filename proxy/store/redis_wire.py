"""Commands sent straight to redis-py's connections. `make bench ARGS=redis_calls` shows the CPU saved."""

import asyncio
from typing import Any

from hiredis import pack_command
from redis.asyncio import ConnectionPool, SSLConnection
from redis.exceptions import ConnectionError as RedisConnectionError
from redis.exceptions import ResponseError

MAX_CONNECTIONS = 32


class Wire:
    def __init__(self, url: str, options: dict[str, Any]) -> None:
        self._factory: Any = ConnectionPool.from_url(url, **options)
        self._turns = asyncio.Semaphore(MAX_CONNECTIONS)
        self._all: list[Any] = []
        self._idle: list[Any] = []

    async def ask(self, command: tuple[Any, ...]) -> Any:
        """The reply, or the error that Redis replied with."""
        async with self._turns:
            connection = self._idle.pop() if self._idle else self._new_connection()
            try:
                if connection.is_connected and await _is_stale(connection):
                    await connection.disconnect(nowait=True)
                await connection.send_packed_command(pack_command(command), check_health=False)
                return await connection.read_response()
            except ResponseError as error:
                return error
            except BaseException:
                await connection.disconnect(nowait=True)  # or the next caller could get this one's reply
                raise
            finally:
                self._idle.append(connection)

    async def close(self) -> None:
        for connection in self._all:
            await connection.disconnect(nowait=True)

    def _new_connection(self) -> Any:
        connection = self._factory.make_connection()
        if self._all and isinstance(connection, SSLConnection):
            connection.ssl_context = self._all[0].ssl_context  # loading the trust store blocks the loop
        self._all.append(connection)
        return connection


async def _is_stale(connection: Any) -> bool:
    """Whether the server hung up while it was idle. After sending, it would be too late to know."""
    try:
        return bool(await connection.can_read())
    except RedisConnectionError:
        return True
