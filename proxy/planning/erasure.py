"""Remove one conversation from the ledger. No index is kept for so rare a task, so this is a scan."""

from proxy.planning import keys
from proxy.planning.turns import siblings
from proxy.store.base import Change, Delete, Store

_PAGE = 200


async def erase_conversation(store: Store, tenant: str, conversation: str) -> None:
    names = [key async for key in store.scan(keys.ledger_prefix(tenant))]
    for start in range(0, len(names), _PAGE):
        page = names[start : start + _PAGE]
        doomed: list[Change] = []
        for key, fields in zip(page, await store.read(page), strict=True):
            if fields.get(keys.OWNER) == conversation.encode():
                doomed.append(Delete(key))
            doomed += [
                Delete(key, name)
                for name, turn in siblings(fields).items()
                if turn.conversation == conversation
            ]
        await store.write(doomed)
