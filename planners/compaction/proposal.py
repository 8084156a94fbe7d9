"""Propose a cut of the history, and turn it into edits, now or for a later request."""

from msgspec import Struct
from msgspec.structs import replace

from planners.calibration import certain_scales, counted_messages
from planners.compaction.archive_tools import offered_tools
from planners.compaction.citations import plan_citations
from planners.compaction.cut import Cut, Veto
from planners.compaction.economy import worth_keeping
from planners.compaction.ladder import Goal, plan_cut, with_summary
from planners.compaction.sizes import size_after, text_size
from planners.compaction.triggers import Limits, make_outlook
from planners.context import PlanContext
from planners.conversation.inheritance import may_read_summary
from planners.draft import Change, Draft
from planners.editors import tools
from planners.edits import reasoning
from planners.edits.model import Compaction, Edits
from planners.edits.records import is_passage, restate_after_cut
from planners.edits.render import render
from providers.prompt import History
from providers.util.hashing import digest

_SAMPLED_MESSAGES = 200
_PREPARED_VERSION = 1
_ROUGH_MARGIN = 1.3  # how far an estimate from bytes may be over the real count of prose
_STAND_INS_A_TOKEN, _MOST_STAND_INS = 0.25 / 30, 500  # a quarter of the limit, at 30 tokens each


class PreparedCut(Struct, frozen=True):
    """A compaction that was made in the background, with what it was made from."""

    version: int
    history: bytes  # the digest of the messages
    replaces: str  # the compaction that was in force
    variant: bytes
    compaction: Compaction


def checkpoint_id(context: PlanContext) -> str:
    """The same history gives the same checkpoint, so that saving it twice does no harm."""
    prompt = context.prompt
    names = (context.tenant, context.conversation, prompt.dialect.name)
    return digest(*names, prompt.fixed_digest, prompt.messages.digests).hex()[:24]


def propose(context: PlanContext, draft: Draft, limits: Limits, reason: str) -> Compaction | Veto:
    prompt, edits, scales = context.prompt, draft.edits, certain_scales(context, draft)
    history = History(prompt.dialect, prompt.messages, scales.counted, scales.guessed)
    records = sum(
        len(record.body) for record in restate_after_cut(edits.records, len(history)) if not record.hidden
    )
    per_char = _tokens_per_char(history)
    passages = sorted(filter(is_passage, edits.records), key=lambda record: record.at)
    goal = Goal(
        reason=reason,
        fixed_tokens=round(prompt.fixed_tokens * scales.counted + records * per_char),
        fixed_bytes=prompt.size - prompt.messages.size + records,
        limit_tokens=limits.token_limit,
        limit_bytes=limits.bytes,
        window_tokens=limits.window and round(limits.window * _margin(context, draft, reason)),
        hard_bytes=limits.refused_bytes,
        tokens_per_char=per_char,
        archive_tools=offered_tools(prompt),
        recalled=tuple((record.at, text_size(record.body, per_char)) for record in passages),
    )
    current = edits.compaction.cut if edits.compaction and not edits.compaction.items else None
    cut = plan_cut(history, current, goal, checkpoint_id(context))
    if isinstance(cut, Veto):
        return cut
    if reason == "economy":
        tokens_after = round(goal.fixed_tokens + size_after(history, cut, per_char).tokens)
        if not worth_keeping(make_outlook(context, draft), context.profile, tokens_after):
            return Veto("not_cheaper")
    most = min((limits.token_limit or draft.tokens) * _STAND_INS_A_TOKEN, _MOST_STAND_INS)
    stand_ins, uncited = plan_citations(prompt, cut, int(most))
    lasting = _lasting(context, cut)
    return Compaction(
        _name(cut),
        cut,
        len(history),
        lasting=lasting,
        stand_ins=stand_ins,
        uncited=uncited,
        recalls_by_words=True,
    )


def add_summary(compaction: Compaction, summary: str) -> Compaction:
    if not summary.strip() or not compaction.cut.digest:
        return compaction
    cut = with_summary(compaction.cut, summary)
    return replace(compaction, id=_name(cut), cut=cut, private=True)


def native(context: PlanContext, items: list[bytes]) -> Compaction:
    """The provider's own compaction of the whole history."""
    count = len(context.prompt.messages)
    cut = Cut(0, count, "", (), checkpoint_id(context))
    texts, lasting = tuple(map(bytes.decode, items)), _lasting(context, cut)
    return Compaction(
        digest(*items).hex(), cut, count, items=texts, lasting=lasting, private=True, recalls_by_words=True
    )


def may_compact_natively(context: PlanContext, edits: Edits) -> bool:
    """The provider would fold records into its summary, where no later revision could end them."""
    is_whole = context.profile.native_compaction and context.prompt.dialect.compacts_whole(context.prompt)
    has_state = any(not is_passage(record) for record in edits.records)
    return is_whole and not (has_state or edits.tool_changes)


def apply_compaction(context: PlanContext, draft: Draft, compaction: Compaction) -> Draft:
    before = draft.edits
    cut = render(context, reasoning.after_edit(context, before, _with_compaction(before, compaction)), draft)
    edits = replace(cut.edits, compaction=replace(compaction, tokens_after=cut.tokens))
    changes = [Change("compaction", draft.guard.trip, draft.tokens, cut.tokens, compaction.cut.checkpoint)]
    if edits.stale_before > before.stale_before:
        changes.append(Change("reasoning_stripped", "what preceded it was compacted", cut.tokens, cut.tokens))
    return replace(cut, edits=edits).with_changes(*changes)


def prepare_for_later(context: PlanContext, draft: Draft, compaction: Compaction) -> PreparedCut:
    history = context.prompt.messages.digest()
    return PreparedCut(_PREPARED_VERSION, history, _in_force(draft), context.variant, compaction)


def is_usable(prepared: PreparedCut, context: PlanContext, draft: Draft) -> bool:
    compaction = prepared.compaction
    current = (_PREPARED_VERSION, context.prompt.messages.digest(compaction.archived), _in_force(draft))
    if (prepared.version, prepared.history, prepared.replaces) != current:
        return False
    may_see = not compaction.private or may_read_summary(context, prepared.variant, compaction.archived)
    refused = compaction.items and "stale_reasoning" in context.retry.remedies
    return may_see and not refused and reasoning.is_readable(context, compaction)


def _margin(context: PlanContext, draft: Draft, reason: str) -> float:
    """A prompt that may yet fit is not clipped, where the provider will say if it does not."""
    is_rough = not (context.segmenter.has_vocabulary or counted_messages(context, draft.prompt))
    return _ROUGH_MARGIN if is_rough and reason != "overflow" and not context.profile.truncates else 1


def _lasting(context: PlanContext, cut: Cut) -> tuple[int, ...]:
    """The provider's newest summary is retained in its place, and it replaces the older ones."""
    messages = context.prompt.messages
    return tuple(at for at in range(cut.start, cut.end) if messages[at].lasting and not messages[at].summary)


def _in_force(draft: Draft) -> str:
    return draft.edits.compaction.id if draft.edits.compaction else ""


def _with_compaction(edits: Edits, compaction: Compaction) -> Edits:
    cut = compaction.cut
    if cut.end == cut.start:
        return replace(edits, compaction=compaction)
    # The prefix is written again anyway, so the tools may as well go out as the client has them now.
    edits = tools.withdraw(edits) if edits.tool_changes else edits
    return replace(edits, compaction=compaction, records=restate_after_cut(edits.records, cut.end))


def _name(cut: Cut) -> str:
    stubs = (f"{stub.index}.{stub.part}:{stub.text}" for stub in cut.stubs)
    return digest(str(cut.start), str(cut.end), cut.digest, *stubs).hex()


def _tokens_per_char(history: History) -> float:
    sample = [
        m for m in history[-_SAMPLED_MESSAGES:] if m.tokens and not any(p.size or p.guessed for p in m.parts)
    ]
    chars = sum(len(part.text) for message in sample for part in message.parts)
    return min(2.0, max(0.2, sum(message.tokens for message in sample) / chars)) if chars > 1000 else 0.3
