"""Move an opening message that the client replaces on each turn to just before the newest question.

Some frameworks send retrieved passages so, as user text, to models that they think take no system prompt.
"""

from msgspec.structs import replace

from planners.context import PlanContext
from planners.edits.model import Edits, MovedMessage
from planners.sharing.gains import LEAST_GAIN, is_cacheable
from planners.sharing.text import newest_input


def plan(context: PlanContext, edits: Edits) -> Edits:
    if not (context.may_rearrange and context.may_start_text_edit):
        return withdraw(edits)
    moved = None if edits.moved_opening else find_move(context)
    return replace(edits, moved_opening=moved) if moved else edits


def withdraw(edits: Edits) -> Edits:
    return replace(edits, moved_opening=None) if edits.moved_opening else edits


def find_move(context: PlanContext) -> MovedMessage | None:
    """Only for a client that has changed its history before, and now has changed nothing else."""
    previous, messages, index = context.match.previous, context.prompt.messages, context.match.shared_messages
    if not (previous and previous.rewrites and context.rewrote_history) or context.changed_template:
        return None
    # The conversation must still open with the user when the message has gone.
    if previous.received.count != messages.newest_exchange or any(
        m.role != "user" for m in messages[: index + 2]
    ):
        return None
    message, question = messages[index], newest_input(context.prompt)
    if message.marks or message.lasting or not question:
        return None
    if not previous.received.ends_with(messages[index + 1 : messages.newest_exchange]):
        return None
    # The message may itself open with constant text, which is not cached once it moves.
    others = messages.tokens_before(question.start) - message.tokens
    gains = others - messages.tokens_before(index) >= max(LEAST_GAIN, message.tokens)
    is_worthwhile = gains and is_cacheable(context, context.prompt.fixed_tokens + others)
    return MovedMessage(index, question.start) if is_worthwhile else None
