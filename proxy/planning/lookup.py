"""All that is known of a request's conversation, fetched in one round trip."""

import secrets
from dataclasses import dataclass

from msgspec.structs import replace

from planners.entries import Head
from planners.habits import Habit
from planners.recognition import Asker, Lineage, recognise
from providers.hashing import digest
from proxy.planning import keys
from proxy.planning.learning import REPEATS_IDS, unpack_habit
from proxy.planning.ledger import Ledger
from proxy.planning.mirror import Fields, Mirror
from proxy.planning.request import Readable, Received
from proxy.planning.tenant_state import Secret, Secrets, manual_field
from proxy.planning.turns import Turns, last_of_session, session_key, siblings


@dataclass(slots=True)
class Known:
    lineage: Lineage
    conversation: str
    head: Head
    habit: Habit | None
    model: Fields  # what has been learnt about the model that the client named
    secret: Secret
    manual: bool  # an operator has asked for a compaction


class Lookup:
    def __init__(self, mirror: Mirror, turns: Turns, ledger: Ledger, secrets: Secrets) -> None:
        self._mirror, self._turns, self._ledger, self._secrets = mirror, turns, ledger, secrets

    async def known(self, received: Received, readable: Readable) -> Known:
        tenant, hints, template = received.tenant, received.hints, readable.system.template
        places = self._turns.places(tenant, readable.prompt.messages, hints.identity)
        wanted = [keys.tenant_state(tenant), keys.model(tenant, received.model), keys.habit(tenant, template)]
        wanted += places.values()
        if hints.named:
            wanted.append(session_key(tenant, hints.identity, template, readable.toolset))
        state, model, habit, *maps = await self._mirror.read(wanted)
        session = last_of_session(maps.pop()) if hints.named else None
        found = [(length, siblings(fields)) for length, fields in zip(places, maps, strict=True) if fields]

        secret = self._secrets.read(tenant, state)
        asker = Asker(readable.prompt, hints, readable.variant, template, REPEATS_IDS not in model)
        lineage = await received.compute(recognise, asker, found, session)
        seen = (turn for _, turns in found for turn in turns.values())
        era = secret.value if secret.stored else ""
        head = await self._ledger.head(tenant, lineage.parent.head if lineage.parent else "", era, seen)
        conversation = _conversation(tenant, readable, lineage)
        if lineage.previous and lineage.reach < lineage.previous.received.count:
            lineage = replace(lineage, latest=self._turns.latest(tenant, conversation))
        manual = manual_field(conversation) in state
        return Known(lineage, conversation, head, unpack_habit(habit.get("habit")), model, secret, manual)


def _conversation(tenant: str, readable: Readable, lineage: Lineage) -> str:
    """A new one is named by its first request, so that retries and replicas agree."""
    if lineage.branched:
        return secrets.token_hex(10)
    if lineage.previous:
        return lineage.previous.conversation
    return digest(tenant, readable.variant, readable.prompt.messages.digest()).hex()[:20]
