"""The question that a request puts to memory, and how the answer joins its edits."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from planners.compaction.cut import Cut
from planners.context import PlanContext
from planners.editors.records import add_records
from planners.edits.model import Edits, Record
from planners.edits.records import is_read, is_recalled, live
from planners.memory.records import RecordUpdate
from providers.content import Message
from providers.prompt import History, Segments


@dataclass(frozen=True)
class Question:
    """All that memory is told of a request."""

    tenant: str
    project: str
    conversation: str
    turn: Sequence[Message]  # the newest exchange, with which `history` ends
    from_user: bool
    history: Sequence[Message]  # as the client sent it
    cut: Cut | None
    live: Mapping[str, str]  # the retrieved records that are in the prompt
    by_words: bool = True  # whether the cut may be searched for a person's words


Recall = Callable[[Question], Awaitable[Sequence[RecordUpdate]]]


def make_question(context: PlanContext, edits: Edits) -> Question | None:
    prompt, point = context.prompt, context.insertion_point
    if not point or context.hints.purpose != "general":  # it would distract a classifier or a summary
        return None
    history, records = History(prompt.dialect, prompt.messages), _without_this_turn(context, edits).records
    readable = (record for record in records if is_read(record, prompt.messages.superseded))
    return Question(
        context.tenant,
        context.hints.project,
        context.conversation,
        History(prompt.dialect, Segments(prompt.messages[prompt.messages.newest_exchange :])),
        prompt.messages[point - 1].role == "user",
        history,
        edits.compaction.cut if edits.compaction else None,
        {key: record.body for key, record in live(readable).items() if record.authority == "retrieved"},
        bool(edits.compaction and edits.compaction.recalls_by_words),
    )


def with_recalled(context: PlanContext, edits: Edits, found: Sequence[RecordUpdate]) -> Edits:
    records = [
        Record(key, "tombstone" if text is None else "text", text or "", "retrieved") for key, text in found
    ]
    return add_records(context, _without_this_turn(context, edits), records)


def _without_this_turn(context: PlanContext, edits: Edits) -> Edits:
    """For a repeated request, drop what was recalled the first time: a memory may have changed."""
    if not context.match.repeat:
        return edits
    point = context.insertion_point
    return replace(edits, records=tuple(r for r in edits.records if not (r.at == point and is_recalled(r))))
