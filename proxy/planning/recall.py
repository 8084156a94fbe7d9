"""The seam between planning and memory."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from planners.compaction.cut import Cut
from planners.edits import Edits, Record
from planners.memory.passages import PASSAGE
from planners.memory.records import MEMORY
from planners.records import live
from planners.situation import Situation
from providers.content import Message
from providers.prompt import History

TIMEOUT = 2.0


@dataclass(frozen=True)
class Question:
    tenant: str
    project: str
    conversation: str
    turn: Sequence[Message]  # the newest exchange, with which `history` ends
    from_user: bool
    history: Sequence[Message]  # as the client sent it
    cut: Cut | None
    live: Mapping[str, str]  # the retrieved records that are in the prompt


# Keys, each with its text, or with None to withdraw it.
Recall = Callable[[Question], Awaitable[Sequence[tuple[str, str | None]]]]


def before_recall(situation: Situation, edits: Edits) -> Edits:
    """The same request may come again after a memory has changed, so its turn is recalled for afresh."""
    if not situation.lineage.repeat:
        return edits
    point, ours = situation.insertion_point, (MEMORY, PASSAGE)
    kept = (record for record in edits.records if not (record.at == point and record.key.startswith(ours)))
    return replace(edits, records=tuple(kept))


async def recalled(recall: Recall, situation: Situation, edits: Edits) -> list[Record]:
    prompt, point = situation.prompt, situation.insertion_point
    if not point or situation.hints.purpose != "general":  # a side call would only be distracted
        return []
    history = History(prompt.dialect, prompt.messages)
    question = Question(
        situation.tenant,
        situation.hints.project,
        situation.conversation,
        history[prompt.messages.newest_exchange :],
        prompt.messages[point - 1].role == "user",
        history,
        edits.compaction.cut if edits.compaction else None,
        {key: record.body for key, record in live(edits.records).items() if record.authority == "retrieved"},
    )
    async with asyncio.timeout(TIMEOUT):
        found = await recall(question)
    return [
        Record(key, "tombstone" if text is None else "text", text or "", "retrieved") for key, text in found
    ]
