"""What a conversation keeps when its caller's credential, and with it the tenant, has changed.

The proof is an unguessable id that prefixd relayed. A session id is none here, since any tenant may choose
it. Even with proof, the new tenant gets only what can be made from the request that it sent. So the edits are
built anew from a list of fields, and one that is added to `Edits` stays behind until it is listed here.
"""

from collections.abc import Iterable
from itertools import islice

from msgspec.structs import replace

from planners.context import PlanContext
from planners.conversation.matching import Match, MatchQuery, echoed_ids, is_unique
from planners.conversation.turn import SHORT, Turn
from planners.edits.model import Compaction, Edits
from providers.parsing.segmenter import Segmenter
from providers.prompt import Prompt, Segment, Segments
from providers.util.hashing import digest

_EXCHANGES = 3  # how far back the conversation's last request is looked for


def leave_proofs(messages: Segments, turn: Turn) -> list[bytes]:
    """Names that only a holder of this history, and of an id that it was given, can work out."""
    if not turn.unique_from:
        return [digest(messages.digest(), token) for token in turn.reply_ids]
    # A client may rewrite its newest exchange.
    is_settled = turn.unique_from <= messages.newest_exchange
    return [digest(messages.digest(messages.newest_exchange if is_settled else None))]


def list_proofs(query: MatchQuery) -> tuple[dict[int, bytes], list[bytes]]:
    """This history's digest at each of its latest requests, and the names that those may have left."""
    messages = query.prompt.messages
    lengths = (query.length, *islice(messages.exchanges(), _EXCHANGES))
    histories = {length: messages.digest(length) for length in lengths}
    newest = messages.newest_exchange
    by_id = [digest(histories[newest], token) for token in echoed_ids(query, newest)]
    return histories, [*map(digest, histories.values()), *by_id]


def may_gain(query: MatchQuery, own: Match, edits: Edits) -> bool:
    """Whether another tenant could have seen more of this conversation than the caller's own."""
    messages = query.prompt.messages
    is_current = own.shared_messages >= messages.newest_exchange
    if query.opening or (is_current and (own.proven or (own.previous and own.previous.calls > 1))):
        return False
    if own.proven and edits.records:  # they would be lost
        return False
    return any(message.reasoning or any(map(is_unique, message.calls)) for message in reversed(messages))


def is_better(found: Match, than: Match) -> bool:
    return found.unique_from > 0 and (found.shared_messages, True) > (than.shared_messages, than.proven)


def hand_over(match: Match, tenant: str) -> Match:
    """A match among `tenant`'s requests, without its ways into that tenant's ledger."""

    def detach(turn: Turn | None) -> Turn | None:
        return turn and replace(turn, head="", entry=b"", project="", key_tenant=turn.key_tenant or tenant)

    parent = detach(match.parent)
    previous = parent if match.previous is match.parent else detach(match.previous)
    return replace(match, parent=parent, previous=previous, handed_over=True)


def portable_edits(
    edits: Edits, prompt: Prompt, shared_messages: int, same_template: bool, segmenter: Segmenter
) -> Edits:
    """Never records, their delimiter, pinned lines or withdrawn tools: `prompt` need not hold those."""
    tools = [segmenter.tool(prompt.dialect, tool.encode()) for tool in edits.tools]
    is_own_tools = not edits.tool_changes and _meanings(tools) == _meanings(prompt.tools)
    portable = Edits(
        compaction=edits.compaction if _is_portable(edits.compaction, prompt, shared_messages) else None,
        tools=edits.tools if is_own_tools else (),
        instructions_moved=edits.instructions_moved,
        stale_before=edits.stale_before,
        open_round=edits.open_round,
        shard=edits.shard,
        inputs=edits.inputs,
    )
    return replace(portable, splits=edits.splits, rearranged=edits.rearranged) if same_template else portable


def with_source(context: PlanContext, edits: Edits, summarised: Compaction) -> Compaction:
    """Note what a summary was made from, if the prompt under `edits` held nothing but the client's text."""
    prompt = context.prompt
    portable = portable_edits(edits, prompt, len(prompt.messages), True, context.segmenter)
    return replace(summarised, source=_name_source(prompt)) if portable == edits else summarised


def _is_portable(compaction: Compaction | None, prompt: Prompt, shared_messages: int) -> bool:
    """A digest quotes all that was archived, and a summary may repeat anything that its model read."""
    if compaction is None or compaction.archived > shared_messages:
        return False
    return not compaction.private or compaction.source == _name_source(prompt)


def _name_source(prompt: Prompt) -> bytes:
    return digest(prompt.system.digests, *_meanings(prompt.tools))[: 2 * SHORT]


def _meanings(tools: Iterable[Segment]) -> list[bytes]:
    return sorted(tool.meaning for tool in tools)
