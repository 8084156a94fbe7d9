import json

import pytest

from providers.replies.failures import classify


def body(message, **fields):
    return json.dumps({"error": {"message": message, **fields}}).encode()


WINDOW = "This model's maximum context length is 8192 tokens. However, "
OVERFLOWS = {
    "openai": "Input tokens exceed the configured limit of 8192 tokens. "
    "Your messages resulted in 9000 tokens.",
    "openai-older": WINDOW + "your messages resulted in 9000 tokens",
    "deepseek": WINDOW + "you requested 9500 tokens (9000 in the messages, 500 in the completion).",
    "anthropic": "prompt is too long: 9000 tokens > 8192 maximum",
    "anthropic-older": "input length and `max_tokens` exceed context limit: 9000 + 500 > 8192, decrease",
    "openrouter": "This endpoint's maximum context length is 8,192 tokens. However, you requested about "
    "9500 tokens (9,000 of text input, 500 in the output).",
    "gemini": "The input token count (9000) exceeds the maximum number of tokens allowed (8192).",
    "xai": "This model's maximum prompt length is 8192 but the request contains 9000 tokens.",
    "mistral": "Prompt contains 9000 tokens and 0 draft tokens, too large for model with 8192 maximum "
    "context length",
    "vllm": WINDOW + "your prompt contains at least 9000 input tokens",
    "vllm-engine": "The decoder prompt (length 9000) is longer than the maximum model length of 8192.",
    "sglang": "Input length (9000 tokens) exceeds the maximum allowed length (8192 tokens).",
    "sglang-total": "Requested token count exceeds the model's maximum context length of 8192 tokens. You "
    "requested a total of 9500 tokens: 9000 tokens from the input messages and 500 for the completion.",
    "llama.cpp": "request (9000 tokens) exceeds the available context size (8192 tokens), try increasing it",
}


@pytest.mark.parametrize("message", OVERFLOWS.values(), ids=OVERFLOWS)
def test_an_overflow_gives_its_numbers_in_any_envelope(message):
    for wrapped in (
        body(message),
        b"[%s]" % body(message),
        json.dumps({"object": "error", "message": message}).encode(),
        json.dumps({"error": message}).encode(),
        body("Provider returned error", metadata={"raw": body(message).decode()}),
        message.encode(),
    ):
        failure = classify(400, wrapped)
        assert (failure.kind, failure.limit, failure.counted) == ("overflow", 8192, 9000)


@pytest.mark.parametrize(
    ("answer", "limit", "counted"),
    [
        (body("no", type="exceed_context_size_error", n_ctx=512, n_prompt_tokens=600), 512, 600),
        (body("no", code="context_length_exceeded"), None, None),
        (body("Your input exceeds the context window of this model."), None, None),
        (body("Please reduce the length of the messages or completion."), None, None),
        (body("prompt too long; exceeded max context length by 30 tokens"), None, None),
        (body(WINDOW + "your prompt contains 90000 characters"), 8192, None),
    ],
)
def test_an_overflow_gives_only_the_numbers_it_states(answer, limit, counted):
    failure = classify(400, answer)
    assert (failure.kind, failure.limit, failure.counted) == ("overflow", limit, counted)


@pytest.mark.parametrize(
    ("status", "answer", "kind"),
    [
        (413, b"<html><h1>413 Request Entity Too Large</h1></html>", "too_large"),
        (413, body("Request exceeds the maximum size", type="request_too_large"), "too_large"),
        (413, body("Request too large on tokens per minute", code="rate_limit_exceeded"), "rate_limit"),
        (400, body("messages.1.content.0: Invalid `signature` in `thinking` block."), "stale_reasoning"),
        (400, body("could not be verified", code="invalid_encrypted_content"), "stale_reasoning"),
        (500, body("Jinja Exception: System message must be at the beginning."), "late_system"),
        (400, body("Unexpected role 'system' after role 'tool'"), "late_system"),
        (400, body("Unexpected role 'user' after role 'tool'"), "role_order"),
        (500, body("Conversation roles must alternate user/assistant/user/assistant/..."), "role_order"),
        (429, body("Too fast; reduce the length of the messages", code="slow_down"), "rate_limit"),
        (429, b"[%s]" % body("You exceeded your current quota", status="RESOURCE_EXHAUSTED"), "rate_limit"),
        (429, body("You exceeded your current quota", code="insufficient_quota"), "quota"),
        (429, body("", code="project_spend_limit_exceeded"), "quota"),
        (429, body("", code="organization_usage_limit_exceeded"), "quota"),
        (429, body("You have reached your spend cap", type="rate_limit_error"), "quota"),
        (400, body("Your credit balance is too low to access the API"), "quota"),
        (402, b"", "quota"),
        (401, body("no"), "auth"),
        (400, body("API key not valid. Please pass a valid API key."), "auth"),
        (529, body("Overloaded", type="overloaded_error"), "overloaded"),
        (503, body("", code="server_is_overloaded"), "overloaded"),
        (502, b"\xff\xfe<html>", "server"),
        (400, body("Invalid 'prompt_cache_key': string too long"), "invalid"),
        (400, b'{"error":{"message":["\\ud835"],"code":{}}}', "invalid"),
        pytest.param(400, b"[" * 1_000_000, "invalid", id="deep"),
    ],
)
def test_kinds(status, answer, kind):
    failure = classify(status, answer)
    assert (failure.kind, failure.status) == (kind, status)


def test_a_huge_body_is_judged_by_its_head():
    failure = classify(400, body(OVERFLOWS["anthropic"] + " 1" * 1_000_000))
    assert (failure.kind, failure.limit, len(failure.message)) == ("overflow", 8192, 2000)
