"""What a provider's error means. Few have a code for it, so this mostly goes by their words."""

import re

from providers.replies.reply import Failure, FailureKind
from providers.util.loose_json import as_count, as_object, as_text, load

_LONGEST_BODY = 64 * 1024
_LONGEST_MESSAGE = 2000


def _any_of(*patterns: str) -> re.Pattern[str]:
    """N stands for a number that is kept. The text searched is in lower case."""
    return re.compile("|".join(patterns).replace("N", r"(?<![\d,])(\d[\d,]{0,12})"), re.ASCII)


_OVERFLOW = _any_of(
    r"context_length_exceeded|exceeds? the (?:configured limit of \S+ tokens|context window)",  # OpenAI
    r"prompt is too long|exceed context limit",  # Anthropic
    r"maximum context length",  # older OpenAI, OpenRouter, DeepSeek, Mistral, vLLM, SGLang
    r"exceeds the maximum number of tokens allowed",  # Gemini
    r"maximum prompt length is",  # xAI
    r"reduce the length of the messages",  # Groq
    r"longer than the (?:maximum model|model's context) length",  # vLLM, SGLang
    r"tokens\) exceeds the maximum allowed length",  # SGLang
    r"exceed_context_size_error|exceeds the available context size",  # llama.cpp
    r"exceeded max context length|exceeds the context length",  # Ollama
    r"input is too long for requested model",  # Bedrock, behind a gateway
)
_LIMIT = _any_of(
    r"(?:configured limit of|(?:context|prompt|model) length (?:is|of)|context limit: \d+ \+ \d+ >) N",
    r"(?:tokens allowed|allowed length|context size|context length) \(N",
    r"N maximum",
)
# In order of preference: some errors give the prompt's own size after a total that includes output.
_COUNTED = (
    _any_of(r"N (?:tokens )?(?:in (?:the|your) (?:messages|prompt)|of text input|from the input messages)"),
    _any_of(
        r"(?:resulted in|too long:|context limit:) N",
        r"(?:prompt|request) (?:contains|has)(?: at least)? N (?:input )?tokens",
        r"(?:token count|input length|input|request) \(N",
        r"prompt \(length N",
    ),
)
_REFUSALS: tuple[tuple[FailureKind, re.Pattern[str]], ...] = (
    ("stale_reasoning", _any_of(r"invalid `?signature`? in `?thinking|bound to a different conversation")),
    ("stale_reasoning", _any_of(r"invalid_encrypted_content")),
    ("stale_reasoning", _any_of(r"(?:missing a|corrupted|invalid) thought.signature")),  # Gemini
    (
        "late_system",
        _any_of(r"system message must be at the beginning", r"unexpected role .?system.? after role"),
    ),
    ("role_order", _any_of(r"roles must alternate", r"unexpected role .?user.? after role")),
    ("too_large", _any_of(r"request_too_large", r"request exceeds the maximum size")),
)
_QUOTA = _any_of(
    r"insufficient_quota|insufficient (?:balance|credits)|credit_balance_exhausted|credit balance is too low",
    r"spend(?:ing)?[ _](?:limit|cap)|usage_limit_(?:exceeded|reached)|api usage limits|billing_error",
)
# The status that an error inside a 200 stands for.
_IMPLIED_STATUS = (
    (429, _any_of(r"rate.?limit|slow_down|resource_exhausted|too_many_requests|insufficient_quota")),
    (529, _any_of(r"overloaded_error")),
    (503, _any_of(r"overloaded|unavailable")),
    (504, _any_of(r"timeout")),
    (401, _any_of(r"authentication_error|invalid_api_key")),
    (403, _any_of(r"permission_error")),
    (413, _any_of(r"request_too_large")),
    (400, _any_of(r"invalid|bad_?request|policy|content_filter|not_found")),
)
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
# llama.cpp answers a template's refusal with 500, and Ollama an overflow.
_ABOUT_THE_PROMPT = (400, 413, 422, 500)


def classify(status: int, body: bytes) -> Failure:
    head = body[:_LONGEST_BODY]
    parsed = load(head)
    if isinstance(parsed, list) and parsed:  # Gemini
        parsed = parsed[0]
    if not isinstance(parsed, dict):
        parsed = {"message": head.decode("utf-8", "replace").strip()}
    return failure_of(parsed, status)


def failure_of(envelope: dict[str, object], status: int | None = None) -> Failure:
    """Without a status, the error came inside a 200 and its own words imply one."""
    inner = envelope.get("error")
    error = as_object(inner) or envelope
    message = (as_text(error.get("message")) or as_text(inner) or as_text(error.get("detail")))[
        :_LONGEST_MESSAGE
    ]
    labels = " ".join(as_text(error.get(key))[:100] for key in ("type", "code", "status")).lower()
    relayed = as_text(as_object(error.get("metadata")).get("raw"))[:_LONGEST_MESSAGE]  # OpenRouter
    words = f"{labels} {message} {relayed}".lower()
    known = status or _implied_status(error.get("code"), labels)
    kind = _kind(known or 500, labels, words)
    status = known or (500 if kind == "server" else 429 if kind == "quota" else 400)
    if kind != "overflow":
        return Failure(kind, status, message)
    limit = as_count(error.get("n_ctx")) or _number(words, _LIMIT)
    counted = as_count(error.get("n_prompt_tokens")) or _number(words, *_COUNTED)
    return Failure(kind, status, message, limit, counted)


def _implied_status(code: object, labels: str) -> int | None:
    if isinstance(code, int) and 400 <= code < 600:
        return code
    return next((status for status, pattern in _IMPLIED_STATUS if pattern.search(labels)), None)


def _kind(status: int, labels: str, words: str) -> FailureKind:
    if _QUOTA.search(words):
        return "quota"
    if "rate_limit" in labels:  # Groq answers 413 to a prompt above the tokens-per-minute limit
        return "rate_limit"
    if status in _ABOUT_THE_PROMPT:
        if _OVERFLOW.search(words):
            return "overflow"
        for kind, pattern in _REFUSALS:
            if pattern.search(words):
                return kind
    if "api key not valid" in words or "incorrect api key" in words:  # a 400 from Gemini and xAI
        return "auth"
    return _KIND_OF_STATUS.get(status, "server" if status >= 500 else "invalid")


def _number(words: str, *patterns: re.Pattern[str]) -> int | None:
    for pattern in patterns:
        if found := pattern.search(words):
            return int(found[found.lastindex or 0].replace(",", "")) or None
    return None
