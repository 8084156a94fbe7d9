"""Correct our token counts by what the provider reported for the same conversation.

Some of our counts are only guesses: those of files, of encrypted content and of unknown blocks. Until the
provider has counted them, they are no reason to cut anything.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from planners.context import PlanContext, Scales
from planners.conversation.turn import fixed_digests
from planners.draft import Draft
from providers.parsing.tokens import BYTES_PER_TOKEN
from providers.profiles.profile import Profile
from providers.prompt import Prompt, Segment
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
    counted = counted_messages(context, sent)
    scale = _scale_of_new(context, sent, counted)
    if not (previous and counted):
        return scale
    return (
        previous.tokens + sum(segment.tokens for segment in sent.messages[counted:]) * scale
    ) / sent.tokens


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
    if context.retry.scales or not draft.prompt.messages.guessed:
        return draft.tokens
    counted = counted_messages(context, draft.prompt)
    unconfirmed = sum(segment.guessed for segment in draft.prompt.messages[counted:])
    return draft.tokens - round(unconfirmed * _scale_of_new(context, draft.prompt, counted))


def certain_scales(context: PlanContext, draft: Draft) -> Scales:
    """What spreads `certain_tokens` over the parts of a prompt."""
    tokens, sent = certain_tokens(context, draft), draft.prompt
    if context.retry.scales or any(
        segment.guessed for segment in sent.messages[: counted_messages(context, sent)]
    ):
        return explain_count(tokens, sent)
    return Scales(tokens / (sent.tokens - sent.messages.guessed), 0)


def explain_count(reported: int, sent: Prompt) -> Scales:
    """The scales at which the prompt has this size."""
    guessed = sent.messages.guessed
    if not guessed:
        return Scales(reported / sent.tokens, 1)
    scale = learn_scale(reported, sent)
    return Scales(scale, max(reported - (sent.tokens - guessed) * scale, 0) / guessed)


def learn_scale(reported: int, sent: Prompt, new: Sequence[Segment] = (), known: float = 1) -> float:
    """The provider's tokens for each of ours in text, from its count of a prompt without its `new` messages.

    A difference is put down to our guesses first, beyond the scale that is `known` from earlier prompts.
    """
    tokens = sent.tokens - sum(segment.tokens for segment in new)
    if reported > tokens and not _may_be_far_larger(sent):
        return (reported + _PRIOR_TOKENS) / (tokens + _PRIOR_TOKENS)
    guessed = sent.messages.guessed - sum(segment.guessed for segment in new)
    return min((reported + _PRIOR_TOKENS) / (tokens - guessed + _PRIOR_TOKENS), max(known, 1))


def is_prompt_size(reported: int, sent: Prompt, profile: Profile) -> bool:
    """Whether a figure can be the size of this one prompt, whole."""
    least = (sent.tokens - sent.messages.guessed) * (_LEAST_UNTRUNCATED if profile.truncates else _LEAST)
    return least < reported and (
        reported <= _MOST * (sent.tokens + _PRIOR_TOKENS) or _may_be_far_larger(sent)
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


def _may_be_far_larger(sent: Prompt) -> bool:
    """A file can be of any size, and a provider may still read the user's messages before its summary."""
    return bool(sent.messages.unmeasured or sent.messages.superseded)


def _scale_of_new(context: PlanContext, sent: Prompt, counted: int) -> float:
    """The stored scale is only a fallback: it may be from before the vocabulary was loaded."""
    previous = context.match.previous
    if previous is None or previous.model != context.model:
        return 1.0
    return learn_scale(previous.tokens, sent, sent.messages[counted:]) if counted else previous.scale
