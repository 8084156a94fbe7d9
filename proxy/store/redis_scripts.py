"""The Lua that makes a read or a write one command, and the arguments that it takes.

A map is a hash and a log is a list. A hash written with `keep` lists those fields, oldest first,
in one more field whose name is no UTF-8, and so cannot be a caller's.
"""

from hashlib import sha1

from proxy.store.base import Add, Append, Change, Claim, Delete, Expect, Put
from proxy.store.encoding import encode

ORDER_FIELD = b"\xff"


class Script:
    def __init__(self, source: str) -> None:
        self.source = source
        self.sha = sha1(source.encode(), usedforsecurity=False).hexdigest()


READ = Script("""
local maps = {}
for i, key in ipairs(KEYS) do
  local map = redis.pcall('HGETALL', key)
  if map.err and not string.find(map.err, 'WRONGTYPE') then return map end
  maps[i] = map.err and {} or map
end
return maps
""")

# Five arguments for each key: kind, field, value, milliseconds to live and keep.
WRITE = Script(r"""
local ORDER = '\255'

local function order_without(key, field)
  local packed, order = redis.call('HGET', key, ORDER), {}
  for _, name in ipairs(packed and cmsgpack.unpack(packed) or {}) do
    if name ~= field then order[#order + 1] = name end
  end
  return order
end

local function save_order(key, order)
  if #order > 0 then redis.call('HSET', key, ORDER, cmsgpack.pack(order))
  else redis.call('HDEL', key, ORDER) end
end

for i, key in ipairs(KEYS) do
  local kind, field, value = unpack(ARGV, i * 5 - 4, i * 5 - 2)
  if kind == 'expect' and redis.call('HGET', key, field) ~= value
    or kind == 'unset' and redis.call('HEXISTS', key, field) == 1 then return 0 end
end

local results = {}
for i, key in ipairs(KEYS) do
  local kind, field, value, ttl, keep = unpack(ARGV, i * 5 - 4, i * 5)
  if kind == 'put' then
    redis.call('HSET', key, field, value)
    if keep ~= '0' then
      local order = order_without(key, field)
      order[#order + 1] = field
      while #order > tonumber(keep) do redis.call('HDEL', key, table.remove(order, 1)) end
      save_order(key, order)
    end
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
    if redis.call('HDEL', key, field) == 1 then save_order(key, order_without(key, field)) end
  elseif kind == 'delete' then
    redis.call('UNLINK', key)
  end
  if ttl == 'never' then redis.call('PERSIST', key)
  elseif ttl ~= '' then redis.call('PEXPIRE', key, ttl) end
end
return results
""")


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
