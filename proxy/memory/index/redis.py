"""Memories in plain Redis, with no module: five keys for each tenant, on one node of a cluster.

The index is one sorted set of `token id` members with equal scores. Such a set is ordered as text,
so a token's postings are a range, which Redis finds in logarithmic time.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from redis.exceptions import NoScriptError

from proxy.memory.index.base import Swap, in_time
from proxy.store.base import Delete, Put, tenant_prefix
from proxy.store.redis import RedisStore
from proxy.store.redis_scripts import Script

TENANTS = "memory:tenants:v1"
_KEYS = ("documents", "revisions", "ids", "index", "counts")
_NAMED = f"local {', '.join(_KEYS)} = unpack(KEYS)\n"

# Six arguments for each swap: id, old revision and tokens, new revision, tokens and document.
_SWAP = Script(f"""{_NAMED}
for at = 1, #ARGV, 6 do
  if (redis.call('HGET', revisions, ARGV[at]) or '') ~= ARGV[at + 1] then return 0 end
end
for at = 1, #ARGV, 6 do
  local id, _, old_tokens, revision, tokens, document = unpack(ARGV, at, at + 5)
  -- First, because a full Redis stops a script only at its first write, and only one that adds.
  if revision ~= '' then redis.call('HSET', documents, id, document) end
  for token in string.gmatch(old_tokens, '%x+') do
    redis.call('ZREM', index, token .. ' ' .. id)
    if redis.call('HINCRBY', counts, token, -1) < 1 then redis.call('HDEL', counts, token) end
  end
  for token in string.gmatch(tokens, '%x+') do
    redis.call('ZADD', index, 0, token .. ' ' .. id)
    redis.call('HINCRBY', counts, token, 1)
  end
  if revision == '' then
    redis.call('HDEL', documents, id)
    redis.call('HDEL', revisions, id)
    redis.call('ZREM', ids, id)
  else
    redis.call('HSET', revisions, id, revision)
    redis.call('ZADD', ids, 0, id)
  end
end
return 1
""")
_FETCH = Script(f"""{_NAMED}
local found = {{}}
for _, id in ipairs(ARGV) do found[#found + 1] = redis.call('HGET', documents, id) or nil end
return found
""")
_PAGE = Script(f"""{_NAMED}
local page = redis.call('ZREVRANGEBYLEX', ids, '(' .. ARGV[1], '-', 'LIMIT', 0, ARGV[2])
return #page > 0 and redis.call('HMGET', documents, unpack(page)) or {{}}
""")
_COUNTS = Script(f"""{_NAMED}
local found = {{}}
for token in string.gmatch(ARGV[1], '%x+') do found[#found + 1] = redis.call('HGET', counts, token) or 0 end
return table.concat(found, ' ')
""")
_POSTINGS = Script(f"""{_NAMED}
local lists = {{}}
for at = 1, #ARGV, 2 do
  local token, quota = ARGV[at], ARGV[at + 1]
  local members = redis.call('ZREVRANGEBYLEX', index, '(' .. token .. '!', '[' .. token, 'LIMIT', 0, quota)
  lists[#lists + 1] = table.concat(members, ' ')
end
return lists
""")
_ERASE = Script("return redis.call('UNLINK', unpack(KEYS))")


class RedisIndex:
    """The `MemoryIndex` on Redis."""

    def __init__(self, store: RedisStore) -> None:
        self._store = store

    async def swap(self, tenant: str, swaps: Sequence[Swap]) -> bool:
        arguments: list[object] = []
        for swap in swaps:
            old, new = swap.old, swap.new
            arguments += (swap.id, *((old.revision, " ".join(old.tokens)) if old else ("", "")))
            arguments += (new.revision, " ".join(new.tokens), new.document) if new else ("", "", "")
        await in_time(self._store.write([Put(TENANTS, tenant, b"", None)]))
        return bool(await self._run(_SWAP, tenant, *arguments))

    async def fetch(self, tenant: str, ids: Sequence[str]) -> list[str]:
        return [document.decode() for document in await self._run(_FETCH, tenant, *ids)]

    async def page(self, tenant: str, before: str, count: int) -> list[str]:
        return [document.decode() for document in await self._run(_PAGE, tenant, before, count) if document]

    async def counts(self, tenant: str, tokens: Sequence[str]) -> list[int]:
        return list(map(int, (await self._run(_COUNTS, tenant, " ".join(tokens))).split()))

    async def postings(self, tenant: str, quotas: Mapping[str, int]) -> list[list[str]]:
        lists = await self._run(
            _POSTINGS, tenant, *(argument for pair in quotas.items() for argument in pair)
        )
        return [members.decode().split()[1::2] for members in lists]

    async def tenants(self) -> list[str]:
        [tenants] = await in_time(self._store.read([TENANTS]))
        return list(tenants)

    async def size_outside_keys(self, tenant: str) -> int:
        return 0

    async def erase(self, tenant: str) -> None:
        await self._run(_ERASE, tenant)
        await in_time(self._store.write([Delete(TENANTS, tenant)]))

    async def _run(self, script: Script, tenant: str, *arguments: object) -> Any:
        keys = [self._store.key(f"{tenant_prefix(tenant)}{{memory:{tenant}}}:v1:{name}") for name in _KEYS]
        client: Any = await in_time(self._store.connect())
        with self._store.errors():
            try:
                return await in_time(client.evalsha(script.sha, len(keys), *keys, *arguments))
            except NoScriptError:
                return await in_time(client.eval(script.source, len(keys), *keys, *arguments))
