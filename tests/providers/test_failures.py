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
    "vertex": "Unable to submit request because the input token count is 9000 but model only "
    "supports up to 8192.",
    "openrouter-backend": "Input length 9000 exceeds the maximum allowed input length of 8192 tokens.",
    "copilot": "prompt token count of 9000 exceeds the limit of 8192",
    "together": "The input (9000 tokens) is longer than the model's context length (8192 tokens).",
    "cerebras": "Please reduce the length of the messages or completion. Current length is 9000 "
    "while limit is 8192",
    "tgi": "Input validation error: `inputs` tokens + `max_new_tokens` must be <= 8192. Given: 9000 `inputs` "
    "tokens and 500 `max_new_tokens`",
    "tgi-input": "Input validation error: `inputs` must have less than 8192 tokens. Given: 9000",
    "ds4": "Prompt has 9,000 tokens, but the configured context size is 8,192 tokens",
    "atlas": "Prompt too long: 9000 tokens exceeds max_seq_len 8192 (leave room for output tokens)",
    "beside-a-huge-output": WINDOW
    + "you requested 41000 tokens (9000 in the messages, 32000 in the completion).",
    # These are made up, for servers that nobody has listed.
    "new-1": "Your prompt is 9000 tokens, which does not fit the 8192-token context of this deployment",
    "new-2": "Input tokens (9000) are over the maximum of 8192 for this model.",
    "new-3": "This model takes at most 8192 tokens, and your request has 9000 tokens",
}


@pytest.mark.parametrize("message", OVERFLOWS.values(), ids=OVERFLOWS)
def test_an_overflow_gives_its_numbers_in_any_envelope(message):
    for wrapped in (
        body(message),
        b"[%s]" % body(message),
        json.dumps({"object": "error", "message": message}).encode(),
        json.dumps({"error": message}).encode(),
        body("Provider returned error", metadata={"raw": body(message).decode()}),
        json.dumps({"detail": [{"loc": ["body"], "msg": message}]}).encode(),
        json.dumps({"errors": [{"code": 5021, "message": message}], "success": False}).encode(),
        json.dumps({"object": "error", "message": {"detail": message}}).encode(),
        body("Upstream error", body=body(message).decode()),
        body(f"Invalid 'input': {message}"),
        json.dumps({"Message": message}).encode(),
        body(f"litellm.BadRequestError: {body(message).decode()}. Received Model Group=m"),
        body("Traceback\n" * 20_000 + message),
        b"data: %s\n\n" % body(message),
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
        (body("litellm.ContextWindowExceededError: Context Window exceeded for given call."), None, None),
        (body("tokens to keep from the initial prompt is greater than the context length"), None, None),
        (
            body("When context overflows: the model is loaded with context length of only 4096 tokens"),
            4096,
            None,
        ),
        (body("Context size has been exceeded."), None, None),
        (body("Too many input tokens. Max input tokens: 8192"), None, None),
        (body("Input is too long for requested model."), None, None),
        (body("Your request exceeded model token limit: 8192 (requested: 9500)"), 8192, None),
        (body("Prompt too long", code="1261"), None, None),
        (body("Prompt exceeds max length", code="1261"), None, None),
        (body("tokens in request more than max tokens allowed"), None, None),
        (body("InternalError.Algo.InvalidParameter: Range of input length should be [1, 8192]"), 8192, None),
        (body("Error code: 400 - invalid params, context window exceeds limit (2013)"), None, None),
        (body("too many tokens: total number of tokens in the prompt cannot exceed 8192"), 8192, None),
        (body("Request body too large for gpt-4o model. Max size: 8000 tokens."), 8000, None),
        (body("输入内容超过模型最大长度"), None, None),
        (body("The conversation has grown beyond the model's context."), None, None),
        (
            body(
                f"'max_tokens' is too large: 500. {WINDOW}your request has 8000 input tokens (500 > "
                "8192 - 8000)"
            ),
            8192,
            8000,
        ),
    ],
)
def test_an_overflow_gives_only_the_numbers_it_states(answer, limit, counted):
    failure = classify(400, answer)
    assert (failure.kind, failure.limit, failure.counted) == ("overflow", limit, counted)


@pytest.mark.parametrize(
    "message",
    [
        "max_tokens: 250000 > 128000, which is the maximum allowed number of output tokens for this model",
        "max_tokens is too large: 99000. This model supports at most 16384 completion tokens",
        "`max_tokens` must be less than or equal to `8192`, which is less than the `context_window`",
        "max_tokens=99000 cannot be greater than max_model_len=8192. Please request fewer output tokens.",
        "The parameter `max_tokens` specified in the request are not valid: integer above maximum value",
        "The maximum tokens you requested exceeds the model limit of 8192",
        "too many tokens: max tokens must be less than or equal to 4096, the maximum output length",
        "Range of max_tokens should be [1, 65536]",
        "Input validation error: `max_new_tokens` must be <= 1024. Given: 4096",
        "max_tokens: Input should be less than or equal to 8192",
        "Unable to submit request because it has a maxOutputTokens value of 99000 but the range is "
        "up to 8193",
        "`max_tokens` must be greater than `thinking.budget_tokens`",
        WINDOW + "you requested 32020 tokens (20 in the messages, 32000 in the completion).",
        f"'max_tokens' is too large: 8000. {WINDOW}your request has 900 input tokens (8000 > 8192 - 900).",
        "Invalid 'messages[0].content': string too long. Expected a string with maximum length 1048576",
        "messages.0.content.1.image.source.base64: image exceeds 5 MB maximum: 6000000 bytes > 5242880 bytes",
        "The number of images in the request exceeds the limit of 10",
        "Invalid 'tools': array too long. Expected an array with maximum length 128",
        "A maximum of 4 blocks with cache_control may be provided. Found 5.",
        "The input has fewer tokens than the minimum of 1024",
        "The prompt holds a special token that is not allowed",
    ],
)
def test_another_limit_is_no_overflow(message):
    assert classify(400, body(message, type="invalid_request_error")).kind == "invalid"


@pytest.mark.parametrize("status", [400, 413, 429, 500])
@pytest.mark.parametrize(
    "message",
    [
        "ThrottlingException: Too many tokens, please wait before trying again.",
        "Request too large for the model on tokens per min (TPM): Limit 6000, Requested 9000. "
        "Reduce the input tokens",
        "This request would exceed the rate limit of 40,000 input tokens per minute. Reduce the "
        "prompt length",
        "Daily token limit exceeded",
    ],
)
def test_a_rate_limit_on_tokens_is_no_overflow(status, message):
    assert classify(status, body(message)).kind == "rate_limit"


ECHO = {"messages": [{"content": OVERFLOWS["anthropic"]}], "stream_options": {}}
COMPLAINTS = [
    {"type": "missing", "loc": ["body", "model"], "msg": "Field required", "input": ECHO},
    {"type": "extra_forbidden", "loc": ["body", "prompt_cache_key"], "msg": "Not permitted", "input": "k"},
]


@pytest.mark.parametrize(
    "error",
    [
        {"detail": COMPLAINTS},
        {"detail": COMPLAINTS, "body": ECHO | {"model": "m"}},
        {"object": "error", "message": {"detail": COMPLAINTS}},
        {"message": str(COMPLAINTS)},
        {"error": {"message": json.dumps({"detail": COMPLAINTS})}},
        {"detail": [COMPLAINTS[0] | {"input": "word " * 100_000}, COMPLAINTS[1]]},
        {"message": f"model [type=missing, input_value={ECHO}, input_type=dict]\nprompt_cache_key"},
        {"prompt_cache_key": ["Unknown field."]},
        {"error": {"message": "Unsupported", "param": "prompt_cache_key"}},
    ],
    ids=lambda error: str(error)[:30],
)
def test_a_refused_field_is_named_and_the_echoed_request_is_not_read(error):
    failure = classify(422, json.dumps(error).encode())
    assert failure.kind == "invalid"
    assert "prompt_cache_key" in failure.message and "stream_options" not in failure.message


@pytest.mark.parametrize(
    ("status", "answer", "kind"),
    [
        (413, b"<html><h1>413 Request Entity Too Large</h1></html>", "too_large"),
        (413, body("Request exceeds the maximum size", type="request_too_large"), "too_large"),
        (400, body("Request payload size exceeds the limit: 20971520 bytes."), "too_large"),
        (400, body("total message size 10176584 exceeds limit 2097152"), "too_large"),
        (502, body(OVERFLOWS["openai"]), "overflow"),
        (500, body("CUDA out of memory"), "server"),
        (413, body("Request too large on tokens per minute", code="rate_limit_exceeded"), "rate_limit"),
        (400, body("messages.1.content.0: Invalid `signature` in `thinking` block."), "stale_reasoning"),
        (400, body("could not be verified", code="invalid_encrypted_content"), "stale_reasoning"),
        (500, body("Jinja Exception: System message must be at the beginning."), "late_system"),
        (
            400,
            body(
                "Provider returned error",
                metadata={"raw": body("Invalid `signature` in `thinking` block").decode()},
            ),
            "stale_reasoning",
        ),
        (400, body("Invalid thought signature."), "stale_reasoning"),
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


def test_a_huge_body_leaves_a_bounded_message():
    failure = classify(400, body(OVERFLOWS["anthropic"] + " 1" * 1_000_000))
    assert (failure.kind, failure.limit, len(failure.message)) == ("overflow", 8192, 16_000)
