"""Whether an error says that the prompt is larger than the model's window, and by which figures.

Every server words this its own way, so it is known by what it says: that the input, in tokens, is too much.
"""

from typing import NamedTuple

from providers.replies.wording import any_of, find_number

_CODE = any_of(
    r"context_?(?:window|length|size|limit)?_?(?:exceeded|overflow)|exceed_context",
    r"(?:prompt|input)_(?:tokens_exceeded|too_long)",
)
_TOO_LONG = any_of(
    r"\b(?:prompt|input|context|conversation|history|messages)(?: length)? (?:is |are )?too (?:long|large)",
    r"\b(?:prompt|input)(?: length)? exceeds (?:the )?max(?:imum)? (?:allowed )?(?:input |prompt )?length",
    r"reduce the length of the (?:messages|prompt|input)|range of input length",
    r"too many tokens|tokens? limit (?:exceeded|reached)|maximum (?:context|prompt) length is",
    r"(?:上下文|输入|prompt ?).{0,12}(?:超过|超出|超长|过长)|(?:超过|超出).{0,12}(?:上下文|最大长度)",
)
_EXCESS = any_of(
    r"exceed|too (?:long|large|big|many)|overflow|surpass|\b(?:limit|limited|maximum|reduce|shorten)\b",
    r"(?:longer|greater|larger|bigger|more|less|fewer) (?:\w+ ){0,2}than",
    r"\b(?:over|beyond|above) (?:the|this|its|model|max)|\bup to\b|at most|must be <|\d (?:tokens )?> \d",
    r"(?:not|n't|unable to) fit|\b(?:but|while|however)\b.{0,60}(?:max|context|only)|is full",
)
_SHORTFALL = any_of(r"\bminimum\b|too (?:short|few)|\bempty\b")
_WINDOW = any_of(
    r"context[ _-]?(?:length|window|size|limit)|\bn_ctx|max_(?:model|seq\w*|input\w*|context)_len",
    r"(?:model|sequence|input|prompt) length|model(?:'s)? (?:max\w* )?(?:context|token limit)",
)
_TOKENS = any_of(r"(?:\b|_)tokens?\b")
_INPUT = any_of(r"\b(?:prompts?|inputs?|messages?|conversation|history)(?:\b|_tokens)")
_REQUEST = any_of(r"\brequest\b|\bcontext\b|\btotal\b|token count|number of tokens")
_OUTPUT = any_of(
    r"max_?(?:completion_|output_?|new_)?tokens?\b|budget_tokens|n_predict",
    r"(?:completion|output) (?:tokens?|length|limit)|max(?:imum)? tokens (?:you|must|should)",
)
# Validators call any value "input".
_VALIDATOR_WORDS = any_of(r"input validation error|input should be|invalid (?:input|request)|malformed input")

_NO_EXCESS_FOLLOWS = r"(?! ?(?:tokens)?\)? ?(?:exceed|is (?:longer|greater|larger|more)|[+>]))"
# Each in order of preference.
_LIMIT = (
    any_of(r"n_ctx\)?[:=] ?N", r"N maximum", r" > N", r"length should be \[\d, N"),
    any_of(
        r"(?:context|model|max\w*[ _](?:allowed )?(?:seq\w*|prompt|input|model)|max\w*(?: allowed)?)"
        rf"[ _](?:length|len|size|window|limit)(?: is| of)?(?: only)?[ :=(]+N{_NO_EXCESS_FOLLOWS}",
        r"(?:limit(?: of| is|:)?|up to|at most|must be <=?|(?:less|fewer) than|(?:not|n't) exceed) N",
        r"(?:max(?:imum)?(?: of| is|:)?|allowed(?: is|:)?) N",
        r"(?:tokens allowed|token limit) \(N",
        r"N[ -]tokens? (?:limit|context|max)",
    ),
)
# Some errors give the prompt's own size after a total that includes output.
_COUNTED = (
    any_of(
        r"N (?:tokens )?(?:in (?:the|your) (?:messages|prompt)|of text input|from the input messages)",
        r"n_prompt_tokens: N|given: N",
    ),
    any_of(
        r"(?:resulted in|too long:|context limit:|current length is) N",
        r"(?:prompt|request|input) (?:contains|has|is)(?: at least)? N (?:input )?tokens",
        r"(?:token count|(?<!allowed )(?<!maximum )(?:input|prompt) (?:length|tokens))(?: is| of)? \(?N",
        r"(?:input|request|prompt) \((?:length )?N",
    ),
)
_STATED_OUTPUT = any_of(
    r"N (?:tokens )?(?:in|for) the (?:completion|output)|N output tokens|N `?max_new_tokens",
    r"\d \+ N >|\(N > \d+ - \d",
)
_LEAST_WINDOW = 256  # a smaller figure is a code or a status
_MOST_OUTPUT_SHARE = 7 / 8


class Overflow(NamedTuple):
    limit: int | None
    counted: int | None


def find_overflow(labels: str, message: str) -> Overflow | None:
    """Both are in lower case. The caller has ruled out a rate limit."""
    words = _VALIDATOR_WORDS.sub("", message)
    if _OUTPUT.search(words) and not _INPUT.search(words):
        return None
    if not (_CODE.search(f"{labels} {words}") or _TOO_LONG.search(words) or _describes_overflow(words)):
        return None
    limit, counted = find_number(words, *_LIMIT), find_number(words, *_COUNTED)
    if limit is None or limit < _LEAST_WINDOW:
        return Overflow(None, counted)
    # The prompt fits, but the output that was asked for leaves it no room. A cut would only destroy it.
    if (counted or 0) <= limit and (find_number(words, _STATED_OUTPUT) or 0) > limit * _MOST_OUTPUT_SHARE:
        return None
    return Overflow(limit, counted)


def _describes_overflow(words: str) -> bool:
    counts_input = _TOKENS.search(words) and (_INPUT.search(words) or _REQUEST.search(words))
    return bool(
        (counts_input or _WINDOW.search(words)) and _EXCESS.search(words) and not _SHORTFALL.search(words)
    )
