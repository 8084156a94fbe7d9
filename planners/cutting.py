"""Turn a cut of the history into edits."""

from msgspec.structs import replace

from planners.compaction.cut import Cut, Veto
from planners.compaction.ladder import Goal, plan_cut, with_summary
from planners.editors import tools
from planners.edits import Compaction, Edits
from planners.guards import Limits
from planners.records import restated
from planners.situation import Situation
from providers.hashing import digest
from providers.prompt import History

_SAMPLED_MESSAGES = 200


def checkpoint_id(situation: Situation) -> str:
    """The same history gives the same checkpoint, so that saving it twice does no harm."""
    prompt = situation.prompt
    names = (situation.tenant, situation.conversation, prompt.dialect.name)
    return digest(*names, prompt.fixed_digest, prompt.messages.trace).hex()[:24]


def propose(
    situation: Situation, edits: Edits, limits: Limits, reason: str, scale: float
) -> Compaction | Veto:
    prompt = situation.prompt
    history = History(prompt.dialect, prompt.messages, scale)
    records = sum(len(record.body) for record in restated(edits.records, len(history)) if not record.hidden)
    per_char = _tokens_per_char(history)
    goal = Goal(
        reason=reason,
        fixed_tokens=round(prompt.fixed_tokens * scale + records * per_char),
        fixed_bytes=prompt.size - prompt.messages.size + records,
        limit_tokens=limits.token_limit,
        limit_bytes=limits.bytes,
        window_tokens=limits.window,
        hard_bytes=limits.refused_bytes,
        tokens_per_char=per_char,
    )
    current = edits.compaction.cut if edits.compaction and not edits.compaction.items else None
    cut = plan_cut(history, current, goal, checkpoint_id(situation))
    if isinstance(cut, Veto):
        return cut
    lasting = tuple(index for index in range(cut.start, cut.end) if prompt.messages[index].lasting)
    return Compaction(_name(cut), cut, len(history), lasting=lasting)


def summarised(compaction: Compaction, summary: str) -> Compaction:
    if not summary.strip() or not compaction.cut.digest:
        return compaction
    cut = with_summary(compaction.cut, summary)
    return replace(compaction, id=_name(cut), cut=cut, private=True)


def native(situation: Situation, items: list[bytes]) -> Compaction:
    """The provider's own compaction of the whole history."""
    count = len(situation.prompt.messages)
    cut = Cut(0, count, "", (), checkpoint_id(situation))
    return Compaction(digest(*items).hex(), cut, count, items=tuple(map(bytes.decode, items)), private=True)


def with_compaction(edits: Edits, compaction: Compaction) -> Edits:
    cut = compaction.cut
    if cut.end == cut.start:
        return replace(edits, compaction=compaction)
    # The prefix is written again anyway, so the tools may as well go out as the client has them now.
    edits = tools.withdraw(edits) if edits.tool_changes else edits
    return replace(edits, compaction=compaction, records=restated(edits.records, cut.end))


def _name(cut: Cut) -> str:
    stubs = (f"{stub.index}.{stub.part}:{stub.text}" for stub in cut.stubs)
    return digest(str(cut.start), str(cut.end), cut.digest, *stubs).hex()


def _tokens_per_char(history: History) -> float:
    sample = [m for m in history[-_SAMPLED_MESSAGES:] if not any(part.tokens for part in m.parts)]
    chars = sum(len(part.text) for message in sample for part in message.parts)
    return min(2.0, max(0.2, sum(message.tokens for message in sample) / chars)) if chars > 1000 else 0.3
