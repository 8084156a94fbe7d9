"""Correct our token counts by what the provider reported for the same conversation.

Some of our counts are only guesses: those of files, of encrypted content and of unknown blocks. Until the
provider has counted them, they are no reason to cut anything.
"""

from msgspec.structs import replace

from planners.context import PlanContext, Scales
from planners.conversation.turn import fixed_digests
from planners.draft import Draft
from providers.parsing.tokens import BYTES_PER_TOKEN
from providers.profiles.profile import Profile
from providers.prompt import Prompt
from providers.replies.reply import Reply
from providers.replies.usage import Usage

# Shares of our own count.
_LEAST = 0.02  # a smaller figure is a placeholder
_LEAST_UNTRUNCATED = 0.4  # from a server that drops messages, a smaller one is what it kept
_MOST = 4.0  # a larger one is a sum of several calls
_PRIOR_TOKENS = 500  # a short prompt's count is mostly the provider's own framing, which does not grow


def find_scale(context: PlanContext, sent: Prompt) -> float:
    """The provider's tokens for each of ours. What it has already counted is taken at its word."""
    previous, scales = context.match.previous, context.retry.scales
    if scales and sent.tokens:
        return scales.counted + (scales.guessed - scales.counted) * sent.messages.guessed / sent.tokens
    if previous is None or not (counted := counted_messages(context, sent)):
        return _usual_scale(context)
    new = sum(segment.tokens for segment in sent.messages[counted:])
    return (previous.tokens + new * previous.scale) / (sent.tokens or 1)


def counted_messages(context: PlanContext, sent: Prompt) -> int:
    """How many messages of this prompt the provider has counted, with its tools and instructions."""
    previous = context.match.previous
    if previous is None or not previous.counted or previous.model != context.model:
        return 0
    shared = previous.sent.shared_messages(sent.messages)
    extends = shared >= (previous.provisional or previous.sent.count) and shared > sent.messages.superseded
    return shared if extends and (previous.sent.tools, previous.sent.system) == fixed_digests(sent) else 0


def certain_tokens(context: PlanContext, draft: Draft) -> int:
    """The size of a draft without the guesses that the provider has not confirmed."""
    return max(draft.tokens - round(_unconfirmed(context, draft.prompt) * _usual_scale(context)), 0)


def certain_scales(context: PlanContext, draft: Draft) -> Scales:
    """What spreads `certain_tokens` over the parts of a prompt."""
    tokens, sent = certain_tokens(context, draft), draft.prompt
    if _unconfirmed(context, sent) == sent.messages.guessed:
        return Scales(tokens / (sent.tokens - sent.messages.guessed), 0)
    return explain_count(tokens, sent)


def explain_count(reported: int, sent: Prompt) -> Scales:
    """The scales at which the prompt has this size."""
    guessed = sent.messages.guessed
    if not guessed:
        return Scales(reported / sent.tokens, 1)
    scale = learn_scale(reported, sent)
    return Scales(scale, max(reported - (sent.tokens - guessed) * scale, 0) / guessed)


def learn_scale(reported: int, sent: Prompt) -> float:
    """The provider's tokens for each of ours in text. A difference is put down to our guesses first."""
    if reported > sent.tokens and not sent.messages.unmeasured:
        return (reported + _PRIOR_TOKENS) / (sent.tokens + _PRIOR_TOKENS)
    return min((reported + _PRIOR_TOKENS) / (sent.tokens - sent.messages.guessed + _PRIOR_TOKENS), 1)


def is_prompt_size(reported: int, sent: Prompt, profile: Profile) -> bool:
    """Whether a figure can be the size of this one prompt, whole."""
    least = (sent.tokens - sent.messages.guessed) * (_LEAST_UNTRUNCATED if profile.truncates else _LEAST)
    return least < reported and (
        reported <= _MOST * (sent.tokens + _PRIOR_TOKENS) or sent.messages.unmeasured > 0
    )


def answered_size(reply: Reply, draft: Draft, profile: Profile) -> int | None:
    """The provider's count of the prompt that it answered, if its reply tells."""
    reported = reply.context_tokens or (reply.usage.input if reply.usage else 0)
    is_sum = reply.ran_tools and not reply.context_tokens and reported > draft.tokens
    return reported if not is_sum and is_prompt_size(reported, draft.prompt, profile) else None


def reconcile_usage(reply: Reply, estimated_input: int) -> Usage:
    """Estimates fill only what the provider left out. A reported cache read is never topped up."""
    output = round(reply.output_bytes / BYTES_PER_TOKEN)
    usage = reply.usage
    if usage is None:
        return Usage(plain=estimated_input, output=output, source="estimated")
    if usage.source == "provider":
        return usage
    return replace(
        usage, plain=usage.plain if usage.input else estimated_input, output=usage.output or output
    )


def _usual_scale(context: PlanContext) -> float:
    previous = context.match.previous
    return previous.scale if previous and previous.model == context.model else 1.0


def _unconfirmed(context: PlanContext, sent: Prompt) -> int:
    if context.retry.scales or not sent.messages.guessed:
        return 0
    return sum(segment.guessed for segment in sent.messages[counted_messages(context, sent) :])
