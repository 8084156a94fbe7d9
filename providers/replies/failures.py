"""What a provider's error means. Few have a code for it, so this mostly goes by their words."""

import re

from providers.replies.error_text import read_error
from providers.replies.overflow import find_overflow
from providers.replies.reply import Failure, FailureKind
from providers.replies.wording import any_of
from providers.util.loose_json import load

_REFUSALS: tuple[tuple[FailureKind, re.Pattern[str]], ...] = (
    ("stale_reasoning", any_of(r"invalid `?signature`? in `?thinking|bound to a different conversation")),
    ("stale_reasoning", any_of(r"invalid_encrypted_content")),
    ("stale_reasoning", any_of(r"(?:missing a|corrupted|invalid) `?thought.signature")),  # Gemini
    ("stale_reasoning", any_of(r"thought signature is not valid")),
    (
        "late_system",
        any_of(r"system message must be at the beginning", r"unexpected role .?system.? after role"),
    ),
    ("role_order", any_of(r"(?:roles|conversation) must alternate", r"unexpected role .?user.? after role")),
)
_TOO_LARGE = any_of(
    r"request_too_large|request exceeds the maximum size|max bytes to request body",
    r"(?:entity|payload|request body) (?:is )?too large",
    r"(?:payload|request body|total message) size (?:\d+ )?exceed",
)
_QUOTA = any_of(
    r"insufficient_quota|insufficient (?:balance|credits)|credit_balance_exhausted|credit balance is too low",
    r"spend(?:ing)?[ _](?:limit|cap)|usage_limit_(?:exceeded|reached)|api usage limits|billing_error",
)
_RATE_LIMIT = any_of(
    r"rate.?limit(?:ed| exceeded| reached|error)|too many requests|throttl|please wait|try again in \d",
    r"(?:tokens?|requests?)(?: per |_per_|/)(?:sec|min|hour|day|month)|\btp[md]\b|(?:daily|weekly|monthly) ",
    r"(?:exceeded|hit|reached) .{0,30}(?:rate.?limit|quota)|quota (?:exceeded|exhausted)",
)
_NO_CACHING = "did not allow prompt caching"  # Bedrock says so with a 403
_ERROR_STATUS = re.compile(r"[45]\d\d")
# The status that an error inside a 200 stands for.
_IMPLIED_STATUS = (
    (429, any_of(r"rate.?limit|slow_down|resource_exhausted|too_many_requests|insufficient_quota")),
    (529, any_of(r"overloaded_error")),
    (503, any_of(r"overloaded|unavailable")),
    (504, any_of(r"timeout")),
    (401, any_of(r"authentication|unauthori[sz]ed|api.(?:secret.)?key")),
    (403, any_of(r"permission_error")),
    (413, any_of(r"request_too_large")),
    (400, any_of(r"invalid|bad_?request|policy|content_filter|not_found|validation")),
    (500, any_of(r"server_?error|api_error|internal")),
)
_STATUS_OF_KIND = {"server": 500, "quota": 429, "rate_limit": 429}
_KIND_OF_STATUS: dict[int, FailureKind] = {
    401: "auth",
    402: "quota",
    403: "auth",
    408: "server",
    413: "too_large",
    429: "rate_limit",
    503: "overloaded",
    529: "overloaded",
}
# llama.cpp answers a template's refusal with 500, and Ollama an overflow. TGI and gateways use 424 and 502.
_ABOUT_THE_PROMPT = (400, 413, 422, 424, 500, 502)


def classify(status: int, body: bytes) -> Failure:
    return failure_of(load(body) or body.decode("utf-8", "replace"), status)


def failure_of(error: object, status: int | None = None) -> Failure:
    """Without a status, the error came inside a 200 and its own words imply one."""
    codes, message = read_error(error)
    labels, text = " ".join(codes), message.lower()
    words = f"{labels} {text}"
    known = status or _implied_status(codes, labels, text)
    about_the_prompt = (known or 500) in _ABOUT_THE_PROMPT
    if _NO_CACHING in text:
        return Failure("invalid", 400, message)
    kind: FailureKind
    if _QUOTA.search(words):
        kind = "quota"
    elif "rate_limit" in labels or (about_the_prompt and _RATE_LIMIT.search(words)):
        kind = "rate_limit"  # Groq answers 413 to a prompt above the tokens-per-minute limit
    elif about_the_prompt and (named := [name for name, pattern in _REFUSALS if pattern.search(words)]):
        kind = named[0]
    elif about_the_prompt and (overflow := find_overflow(labels, text)):
        return Failure("overflow", status or 400, message, *overflow)
    else:
        kind = _other_kind(known or 500, words)
    return Failure(kind, known or _STATUS_OF_KIND.get(kind, 400), message)


def _implied_status(codes: list[str], labels: str, text: str) -> int | None:
    """Its message decides only if it has no label that we know, not even one of the server's own fault."""
    if stated := next(filter(_ERROR_STATUS.fullmatch, codes), None):
        return int(stated)
    implied = (
        status for words in (labels, text) for status, pattern in _IMPLIED_STATUS if pattern.search(words)
    )
    return next(implied, None)


def _other_kind(status: int, words: str) -> FailureKind:
    if status in _ABOUT_THE_PROMPT and _TOO_LARGE.search(words):
        return "too_large"
    if "api key not valid" in words or "incorrect api key" in words:  # a 400 from Gemini and xAI
        return "auth"
    return _KIND_OF_STATUS.get(status, "server" if status >= 500 else "invalid")
