"""The context epoch: it changes exactly when a prompt stops being a continuation of the one before."""

from planners.edits import Edits
from planners.situation import Situation
from providers.hashing import digest
from providers.prompt import Prompt


def epoch(situation: Situation, sent: Prompt, edits: Edits) -> bytes:
    fields: dict[str, str | bytes] = {
        "provider": situation.upstream,
        "model": situation.model,
        "dialect": sent.dialect.name,
        "system": sent.system.trace,
        "tools": sent.prefix_tools.trace,
        "caller": situation.hints.epoch,
        "client_compaction": situation.lineage.generation,
        "compaction": edits.compaction.id if edits.compaction else "",
    }
    return digest(*(piece for field in fields.items() for piece in field))
