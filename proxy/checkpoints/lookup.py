"""What the admin API and the command share: acting on an id whose tenant may not be known."""

from proxy.checkpoints.archive import Archive
from proxy.checkpoints.record import CheckpointRecord
from proxy.planning.state.tenant import request_compaction
from proxy.store.base import Store


class NotFound(Exception):
    """No checkpoint or conversation has this id."""


class Ambiguous(Exception):
    """Several tenants have a conversation with this id."""


async def find_record(archive: Archive, tenant: str | None, name: str) -> CheckpointRecord:
    """The checkpoint with this id, or the newest of the conversation with this id."""
    record = await archive.get(tenant, name)
    records = [record] if record else await archive.list(tenant, name)
    if not records:
        raise NotFound(f"no checkpoint or archived conversation has the id {name!r}")
    if len({record.tenant for record in records}) > 1:
        raise Ambiguous(f"several tenants have a conversation {name!r}: name the tenant")
    return records[0]


async def find_fuller(archive: Archive, record: CheckpointRecord) -> CheckpointRecord | None:
    """The longest checkpoint that continues this one. One made after a rewind holds another history."""
    heirs = {record.id: record}
    for other in reversed(await archive.list(record.tenant, record.conversation)):
        if other.previous in heirs and other.count > heirs[other.previous].count:
            heirs[other.id] = other
    fullest = max(heirs.values(), key=lambda heir: heir.count)
    return None if fullest is record else fullest


async def delete(archive: Archive, tenant: str | None, name: str, *, later: bool) -> int:
    """Delete one checkpoint, or all of a conversation's. Returns how many went."""
    record = await find_record(archive, tenant, name)
    if record.id == name:
        count = await archive.delete(record, later=later)
    else:
        count = await archive.erase_conversation(record.tenant, name)
    await archive.finish_erasure(record.tenant)
    return count


async def compact(store: Store, tenant: str | None, conversation: str) -> str:
    """Have a conversation compacted on its next request. Returns its tenant."""
    if tenant:
        owners = {tenant}
    else:
        owners = {key.split(":")[1] async for key in store.scan("t:") if conversation in key}
    for owner in sorted(owners):
        if await request_compaction(store, owner, conversation):
            return owner
    raise NotFound(f"no live conversation has the id {conversation!r}")
