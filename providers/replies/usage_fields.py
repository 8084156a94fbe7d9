"""Token counts and costs, in every spelling that a server is known to use in any dialect."""

from collections.abc import Iterable

from providers.replies.usage import Usage
from providers.util.loose_json import Object, as_count, as_object

COST_HEADER = "x-litellm-response-cost"

_INPUT = ("prompt_tokens", "input_tokens")
_OUTPUT = ("completion_tokens", "output_tokens")
_INPUT_DETAILS = ("prompt_tokens_details", "input_tokens_details", "prompt_token_details")
_OUTPUT_DETAILS = ("completion_tokens_details", "output_tokens_details")
# Each of these may stand in the usage itself or in its details.
_CLAUDE_READ, _CLAUDE_WRITE = "cache_read_input_tokens", "cache_creation_input_tokens"
_READ = (
    _CLAUDE_READ,
    "cached_tokens",
    "num_cached_tokens",  # Mistral
    "prompt_cache_hit_tokens",  # DeepSeek
    "cached_prompt_tokens",
    "cached_input_tokens",
    "cache_read_tokens",
)
_WRITE = (
    _CLAUDE_WRITE,
    "cache_write_tokens",
    "created_cache_tokens",  # vLLM
    "cache_creation_tokens",  # LiteLLM
    "cache_write_input_tokens",
)
_WRITES_BY_LIFETIME = ("cache_creation", "cache_write_tokens_details", "cache_creation_token_details")
_LONG_WRITE = ("ephemeral_1h_input_tokens", "ttl_12h_tokens")
_REASONING = ("reasoning_tokens", "thinking_tokens")
_TICKS_A_DOLLAR = 1e10
_MOST_DOLLARS = 1e6


def read_usage(fields: Object, *, cache_apart: bool = False) -> Usage | None:
    """With `cache_apart`, `input_tokens` leaves out the cache, as Anthropic's does.

    No prompt has no tokens, so a server that reports zero has not counted.
    """
    details = _merged(fields, _INPUT_DETAILS)
    reads, writes = _first(_READ, fields, details), _first(_WRITE, fields, details)
    inputs, outputs, total = _first(_INPUT, fields), _first(_OUTPUT, fields), _first(["total_tokens"], fields)
    if fields.get(_CLAUDE_READ) or fields.get(_CLAUDE_WRITE):
        # Gateways to Claude differ in whether they add the cache in.
        if "input_tokens" in fields and (cache_apart or not (details or fields.get("prompt_tokens"))):
            inputs = _first(["input_tokens"], fields) + reads + writes
        elif reads + writes > inputs or total == inputs + outputs + reads + writes:
            inputs += reads + writes
    if not (inputs or outputs):
        return None
    has_output = any(as_count(fields.get(key)) is not None for key in _OUTPUT)
    if inputs:
        outputs = max(outputs, total - inputs)  # xAI and Gemini count reasoning in the total only
        reads = min(reads, inputs)
        writes = min(writes, inputs - reads)
    return Usage(
        plain=max(inputs - reads - writes, 0),
        cache_read=reads,
        cache_write=writes,
        cache_write_long=min(_first(_LONG_WRITE, _merged(details | fields, _WRITES_BY_LIFETIME)), writes),
        output=outputs,
        reasoning=min(_first(_REASONING, _merged(fields, _OUTPUT_DETAILS), fields), outputs),
        source="provider" if inputs and (has_output or outputs) else "mixed",
    )


def merge_counts(earlier: Object, later: Object) -> Object:
    """A stream's counts are cumulative. Zeros replace nothing where they only fill an event's fields."""
    counts_input = _first((*_INPUT, _CLAUDE_READ, _CLAUDE_WRITE), later)
    return earlier | {
        key: value
        for key, value in later.items()
        if value is not None and (value or counts_input or key not in earlier)
    }


def read_cost(fields: Object) -> float | None:
    """The dollars that the provider says it charged."""
    if (ticks := as_dollars(fields.get("cost_in_usd_ticks"), _TICKS_A_DOLLAR)) is not None:  # xAI
        return ticks
    cost = fields.get("cost", fields.get("estimated_cost"))  # OpenRouter; DeepInfra
    dollars = as_dollars(cost.get("total_cost") if isinstance(cost, dict) else cost)  # Perplexity
    if dollars is None or not fields.get("is_byok"):
        return dollars
    # With the caller's own provider key, OpenRouter's cost is only its fee.
    inference = as_dollars(as_object(fields.get("cost_details")).get("upstream_inference_cost"))
    return None if inference is None else dollars + inference


def as_dollars(value: object, units_a_dollar: float = 1) -> float | None:
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        return None
    try:
        dollars = float(value) / units_a_dollar
    except (ValueError, OverflowError):
        return None
    return dollars if 0 <= dollars <= _MOST_DOLLARS else None


def _first(keys: Iterable[str], *places: Object) -> int:
    """The first count above zero."""
    for key in keys:
        for place in places:
            if key in place and (count := as_count(place[key])):
                return count
    return 0


def _merged(fields: Object, keys: Iterable[str]) -> Object:
    return {name: value for key in keys for name, value in as_object(fields.get(key)).items() if value}
