"""Correct our token counts by what the provider reported for the same conversation."""

from msgspec.structs import replace

from planners.conversation.turn import Turn, fixed_digests
from providers.parsing.tokens import BYTES_PER_TOKEN
from providers.prompt import Prompt
from providers.replies.reply import Reply
from providers.replies.usage import Usage

_PLAUSIBLE = (0.4, 4.0)  # beyond these, the provider has truncated the prompt or does not really count
_PRIOR_TOKENS = 500  # a short prompt's count is mostly the provider's own framing, which does not grow


def scale_for(previous: Turn | None, sent: Prompt, model: str) -> float:
    """The provider's tokens for each of ours. The prefix that it has counted keeps that count."""
    if previous is None or previous.model != model:
        return 1.0
    count = previous.sent.count
    if not previous.counted or previous.sent.shared_messages(sent.messages) < count or not sent.tokens:
        return previous.scale
    known = sent.fixed_tokens + sent.messages.tokens_before(count)
    same_fixed = (previous.sent.tools, previous.sent.system) == fixed_digests(sent)
    if not same_fixed or not is_plausible(previous.tokens, known):
        return previous.scale
    return (previous.tokens + (sent.tokens - known) * compute_scale(previous.tokens, known)) / sent.tokens


def is_plausible(reported: int, estimated: int) -> bool:
    return _PLAUSIBLE[0] * estimated <= reported <= _PLAUSIBLE[1] * (estimated + _PRIOR_TOKENS)


def compute_scale(reported: int, estimated: int) -> float:
    return (reported + _PRIOR_TOKENS) / (estimated + _PRIOR_TOKENS)


def reconcile_usage(reply: Reply, estimated_input: int) -> Usage:
    """Estimates fill only what the provider left out. A reported cache read is never topped up."""
    output = round(reply.output_bytes / BYTES_PER_TOKEN)
    usage = reply.usage
    if usage is None:
        return Usage(plain=estimated_input, output=output, source="estimated")
    if usage.source == "provider":
        return usage
    plain = usage.plain if usage.input else estimated_input
    return replace(usage, plain=plain, output=usage.output or output)
