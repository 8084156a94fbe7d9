"""The store in Redis or Redis Cluster."""

import asyncio
import re
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Any
from urllib.parse import unquote, urlsplit

from redis.asyncio import BlockingConnectionPool, Redis, RedisCluster
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.crc import key_slot
from redis.exceptions import (
    ClusterError,
    NoScriptError,
    ReadOnlyError,
    RedisClusterException,
    RedisError,
    ResponseError,
)

from proxy.store.base import Add, Change, Claim, Conflict, Expect, StoreError
from proxy.store.encoding import FIELD_BYTES, decode, encode
from proxy.store.errors import Refused
from proxy.store.redis_scripts import READ, SIZES, WRITE, Script, order_key, write_arguments
from proxy.store.redis_wire import MAX_CONNECTIONS, Wire

PREFIX = b"prefixd:1:"

Call = tuple[Sequence[bytes], Sequence[bytes]]  # a script's keys and arguments


class RedisStore:
    """Connects on first use. Calls have no time limit here: `GuardedStore` gives them one."""

    def __init__(self, url: str) -> None:
        scheme, _, rest = url.partition("://")
        self._url = f"{scheme.removesuffix('+cluster')}://{rest}"
        self._password = unquote(urlsplit(url).password or "")
        self._connecting, self._pipelines = asyncio.Lock(), asyncio.Semaphore(MAX_CONNECTIONS)
        self._detected = self._clustered = scheme.endswith("+cluster")
        self.client: Redis | RedisCluster = self._cluster() if self._detected else self._single()
        self._wire = Wire(self._url, self._options())

    @staticmethod
    def key(key: str) -> bytes:
        """A key's name in Redis."""
        return PREFIX + encode(key)

    async def connect(self) -> Redis | RedisCluster:
        """The client, once it is known whether the server is part of a cluster."""
        if not self._detected:
            async with self._connecting:
                with self.errors():
                    await self._detect()
        return self.client

    async def read(self, keys: Sequence[str]) -> list[dict[str, bytes]]:
        await self.connect()
        names = [self.key(key) for key in keys]
        groups = self._groups(names)
        replies = await self._evaluate(READ, [([names[i] for i in group], ()) for group in groups])
        maps: list[dict[str, bytes]] = [{} for _ in keys]
        for group, reply in zip(groups, replies, strict=True):
            for position, flat in reply:
                maps[group[position]] = dict(zip(map(decode, flat[::2]), flat[1::2], strict=True))
        return maps

    async def write(self, changes: Sequence[Change]) -> list[bytes | None]:
        await self.connect()
        names = [self.key(change.key) for change in changes]
        conditional: list[list[int]] = []
        plain: list[list[int]] = []
        for group in self._groups(names):
            (conditional if any(isinstance(changes[i], Expect) for i in group) else plain).append(group)
        results: list[bytes | None] = [None] * len(changes)
        for groups in (conditional, plain):  # so that a conflict stops the other slots' changes too
            calls = [_write_call([(names[i], changes[i]) for i in group]) for group in groups]
            for group, reply in zip(groups, await self._evaluate(WRITE, calls), strict=True):
                if reply == 0:
                    raise Conflict(changes[group[0]].key)
                yielding = (i for i in group if isinstance(changes[i], (Claim, Add)))
                for index, value in zip(yielding, reply, strict=True):
                    results[index] = value
        return results

    async def tail(self, key: str, count: int) -> list[bytes]:
        client: Any = await self.connect()
        with self.errors():
            return list(await client.lrange(self.key(key), 0, count - 1)) if count > 0 else []

    async def scan(self, prefix: str) -> AsyncIterator[str]:
        async for page in self.scan_pages(prefix):
            for key in page:
                yield key

    async def scan_pages(self, prefix: str) -> AsyncIterator[list[str]]:
        seen: set[bytes] = set()  # SCAN may give a key twice
        async for names in self._scan(prefix):
            yield [decode(name[len(PREFIX) :]) for name in set(names) - seen]
            seen.update(names)

    async def size_pages(self, prefix: str) -> AsyncIterator[list[tuple[str, int]]]:
        async for names in self._scan(prefix):
            groups = [[names[i] for i in group] for group in self._groups(names)]
            replies = await self._evaluate(SIZES, [(group, [b"%d" % FIELD_BYTES]) for group in groups])
            sizes = zip(chain.from_iterable(groups), chain.from_iterable(replies), strict=True)
            yield [(decode(name[len(PREFIX) :]), size) for name, size in sizes]

    async def capacity(self) -> int:
        with self.errors():
            infos = [await node.execute_command("INFO", "memory") for node in await self._nodes()]
        return sum(info.get("maxmemory") or info.get("total_system_memory", 0) for info in infos)

    async def purge(self) -> None:
        """Left to the operator, because rewriting Redis's files forks the server."""

    async def durable(self) -> bool:
        """Snapshots lose the latest writes, and any eviction policy may take an archive, which expires."""
        with self.errors():
            infos = [await node.execute_command("INFO") for node in await self._nodes()]
        return all(
            info.get("aof_enabled") == 1
            and info.get("aof_last_write_status") == "ok"
            and (not info.get("maxmemory") or info.get("maxmemory_policy") == "noeviction")
            for info in infos
        )

    async def close(self) -> None:
        with self.errors():
            await self._wire.close()
            await self.client.aclose()

    @contextmanager
    def errors(self) -> Iterator[None]:
        """Turns the client's errors into `StoreError`, without the password."""
        try:
            yield
        except (RedisError, RedisClusterException, OSError) as error:
            # A failed pipeline quotes its command, which holds users' text, before the cause.
            cause = str(error).rpartition("caused error: ")[2] or type(error).__name__
            message = cause.replace(self._password, "***") if self._password else cause
            refused = isinstance(error, ResponseError) and not isinstance(
                error, (ClusterError, ReadOnlyError)
            )
            raise (Refused if refused else StoreError)(f"Redis: {message}") from None

    def _options(self) -> dict[str, Any]:
        # No retries: a write whose reply was lost may have been applied.
        return {"retry": Retry(NoBackoff(), 0), "socket_timeout": None, "protocol": 2}

    def _single(self) -> Redis:
        pool = BlockingConnectionPool.from_url(
            self._url, max_connections=MAX_CONNECTIONS, timeout=None, **self._options()
        )
        return Redis.from_pool(pool)

    def _cluster(self) -> RedisCluster:
        return RedisCluster.from_url(self._url, max_connections=4096, **self._options())

    async def _detect(self) -> None:
        if self._detected:
            return
        single: Any = self.client
        if (await single.info("cluster")).get("cluster_enabled"):
            self.client, self._clustered = self._cluster(), True
            await single.aclose()
        self._detected = True

    async def _scan(self, prefix: str) -> AsyncIterator[list[bytes]]:
        pattern = re.sub(rb"[\\*?\[\]]", rb"\\\g<0>", self.key(prefix)) + b"*"
        with self.errors():
            for node in await self._nodes():
                cursor = None
                while cursor != 0:
                    cursor, names = await node.execute_command(
                        "SCAN", cursor or 0, "MATCH", pattern, "COUNT", 2000
                    )
                    yield names

    async def _nodes(self) -> list[Any]:
        client = await self.connect()
        if isinstance(client, Redis):
            return [client]
        await client.initialize()
        return list(client.get_primaries())

    def _groups(self, names: Sequence[bytes]) -> list[list[int]]:
        """The positions of the keys that one script may touch together."""
        if not self._clustered:
            return [list(range(len(names)))] if names else []
        slots: dict[int, list[int]] = {}
        for index, name in enumerate(names):
            slots.setdefault(key_slot(name), []).append(index)
        return list(slots.values())

    async def _evaluate(self, script: Script, calls: Sequence[Call]) -> list[Any]:
        if not calls:
            return []
        with self.errors():
            replies = await self._send("EVALSHA", script.sha, calls)
            if unknown := [i for i, reply in enumerate(replies) if isinstance(reply, NoScriptError)]:
                again = await self._send("EVAL", script.source, [calls[i] for i in unknown])
                for index, reply in zip(unknown, again, strict=True):
                    replies[index] = reply
            for reply in replies:
                if isinstance(reply, Exception):
                    raise reply
        return replies

    async def _send(self, verb: str, script: str, calls: Sequence[Call]) -> list[Any]:
        """Each call's reply or error."""
        commands = [(verb, script, len(keys), *keys, *arguments) for keys, arguments in calls]
        if not self._clustered:
            return [await self._wire.ask(command) for command in commands]
        pipeline: Any = self.client.pipeline()
        for command in commands:
            pipeline.execute_command(*command)
        async with self._pipelines:  # each holds a connection to every node that it touches
            return list(await pipeline.execute(raise_on_error=False))


def _write_call(changes: Sequence[tuple[bytes, Change]]) -> Call:
    keys = [key for name, _ in changes for key in (name, order_key(name))]
    return keys, [part for _, change in changes for part in write_arguments(change)]
