"""The Lua that makes a read or a write one command, and the arguments that it takes.

A map is a hash and a log is a list. Beside a hash written with `keep`, a sorted set in the same
cluster slot orders those fields.
"""

from functools import lru_cache
from hashlib import sha1
from itertools import count

from redis.crc import key_slot

from proxy.store.base import Add, Append, Change, Claim, Delete, Expect, Put
from proxy.store.encoding import encode


class Script:
    def __init__(self, source: str) -> None:
        self.source = source
        self.sha = sha1(source.encode(), usedforsecurity=False).hexdigest()


# Gives the position and the map of each key that has one.
READ = Script("""
local found = {}
for i, key in ipairs(KEYS) do
  local map = redis.pcall('HGETALL', key)
  if map.err and not string.find(map.err, 'WRONGTYPE') then return map end
  if #map > 0 then found[#found + 1] = {i - 1, map} end
end
return found
""")

# Gives each key's bytes of values, plus ARGV[1] for each of its fields or members.
SIZES = Script("""
local sizes = {}
for i, key in ipairs(KEYS) do
  local kind, size = redis.call('TYPE', key).ok, 0
  if kind == 'hash' then
    for _, field in ipairs(redis.call('HKEYS', key)) do
      size = size + ARGV[1] + redis.call('HSTRLEN', key, field)
    end
  elseif kind == 'list' then
    for _, value in ipairs(redis.call('LRANGE', key, 0, -1)) do size = size + ARGV[1] + #value end
  elseif kind == 'zset' then
    size = ARGV[1] * redis.call('ZCARD', key)
  end
  sizes[i] = size
end
return sizes
""")

# Each change has two keys, its own and its order's, and five arguments. Gives 0 for a conflict.
WRITE = Script("""
for i = 1, #KEYS / 2 do
  local key, kind, field, value = KEYS[i * 2 - 1], unpack(ARGV, i * 5 - 4, i * 5 - 2)
  if kind == 'expect' and redis.call('HGET', key, field) ~= value
    or kind == 'unset' and redis.call('HEXISTS', key, field) == 1 then return 0 end
end

local function cap(key, order, field, keep)
  local newest = redis.call('ZRANGE', order, -1, -1, 'WITHSCORES')[2] or 0
  redis.call('ZADD', order, newest + 1, field)
  for _ = keep + 1, redis.call('ZCARD', order) do
    redis.call('HDEL', key, redis.call('ZPOPMIN', order)[1])
  end
end

local results = {}
for i = 1, #KEYS / 2 do
  local key, order = KEYS[i * 2 - 1], KEYS[i * 2]
  local kind, field, value, ttl, keep = unpack(ARGV, i * 5 - 4, i * 5)
  if kind == 'put' then
    redis.call('HSET', key, field, value)
    if keep ~= '0' then cap(key, order, field, keep) end
  elseif kind == 'claim' then
    if redis.call('HSETNX', key, field, value) == 0 then ttl = '' end
    results[#results + 1] = redis.call('HGET', key, field)
  elseif kind == 'add' then
    redis.call('HINCRBY', key, field, value)
    results[#results + 1] = redis.call('HGET', key, field) -- a Lua number would round the total
  elseif kind == 'append' then
    redis.call('LPUSH', key, value)
    redis.call('LTRIM', key, 0, keep - 1)
  elseif kind == 'remove' then
    redis.call('HDEL', key, field)
    redis.call('ZREM', order, field)
  elseif kind == 'delete' then
    redis.call('UNLINK', key, order)
  end
  for _, name in ipairs({key, order}) do
    if ttl == 'never' then redis.call('PERSIST', name)
    elseif ttl ~= '' then redis.call('PEXPIRE', name, ttl) end
  end
end
return results
""")


def order_key(name: bytes) -> bytes:
    """Outside the prefix that scans look under, and in the slot of `name`."""
    tag, closed, _ = name.partition(b"{")[2].partition(b"}")
    if tag and closed:
        return b"prefixd:order:" + name
    if b"}" not in name:
        return b"prefixd:order:{%b}" % name
    return b"prefixd:order:{%b}%b" % (_tag_of_slot(key_slot(name)), name)


@lru_cache(256)
def _tag_of_slot(slot: int) -> bytes:
    """For a name whose stray brace keeps it from being its own tag."""
    return next(tag for number in count() if key_slot(tag := b"%d" % number) == slot)


def write_arguments(change: Change) -> tuple[bytes, bytes, bytes, bytes, bytes]:
    if isinstance(change, Put):
        return b"put", encode(change.field), change.value, _ttl(change.ttl), b"%d" % change.keep
    if isinstance(change, Append):
        return b"append", b"", change.value, _ttl(change.ttl), b"%d" % max(change.keep, 1)
    if isinstance(change, Add):
        return b"add", encode(change.field), b"%d" % change.amount, _ttl(change.ttl), b""
    if isinstance(change, Claim):
        return b"claim", encode(change.field), change.value, _ttl(change.ttl), b""
    if isinstance(change, Delete):
        return b"delete" if change.field is None else b"remove", encode(change.field or ""), b"", b"", b""
    assert isinstance(change, Expect)
    return (
        b"unset" if change.value is None else b"expect",
        encode(change.field),
        change.value or b"",
        b"",
        b"",
    )


def _ttl(seconds: float | None) -> bytes:
    return b"never" if seconds is None else b"%d" % max(seconds * 1000, 1)
