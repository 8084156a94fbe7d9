"""What each reset reason, remedy and edit means, in words for the person who runs the client."""

from typing import NamedTuple


class Cause(NamedTuple):
    title: str
    advice: str


UNPRICED = (
    "No price is known for this model, so it is left out of costs and savings. Set `rates` in `profiles`."
)
CAUSES = {
    "cache_disabled": Cause(
        "Caching was switched off",
        "Stop sending `x-prefixd-cache: off` on requests that should be cached.",
    ),
    "cold_start": Cause(
        "First request of a conversation",
        "It can read only the opening that other conversations have sent too. Keep the tools and "
        "instructions the same for all, and put what varies last.",
    ),
    "provider_changed": Cause(
        "The request went to another upstream",
        "Caches are not shared between upstreams. Keep a conversation on one; if this was a failover, check "
        "the health of the first.",
    ),
    "model_changed": Cause(
        "The model changed",
        "Each model has its own cache, and reads the whole history anew. Switch models between "
        "conversations, or give the other model a short conversation of its own.",
    ),
    "projection_changed": Cause(
        "The client switched to another API",
        "Chat Completions, Responses and Messages lay out a prompt differently. Keep a conversation on one.",
    ),
    "cache_enabled": Cause(
        "Caching was switched back on",
        "The request before had `x-prefixd-cache: off`, so it left nothing to read. Leave that header out.",
    ),
    "stable_changed": Cause(
        "The system prompt changed",
        "Keep the system prompt the same for a whole conversation. Put what varies, such as notes or "
        "passages, in the newest message only, or send it in `prefixd.records` with `x-prefixd-session`.",
    ),
    "tools_changed": Cause(
        "The tool definitions changed",
        "Send the same tools, with the same descriptions, on every turn. On OpenAI's models, hold one back "
        "with `allowed_tools` in `tool_choice`.",
    ),
    "compaction": Cause(
        "The history was compacted",
        "Nothing: the shorter prompt is cached once, and later turns repay that.",
    ),
    "message_prefix_changed": Cause(
        "An earlier message changed",
        "All that follows the changed message is paid for again. Keep text that comes and goes in the newest "
        "message, and drop old messages many at a time, as `--hold-window` does for a sliding window.",
    ),
    "cache_key_changed": Cause(
        "The cache key changed",
        "Keep `prompt_cache_key` and `x-prefixd-epoch` the same for a whole conversation, or leave them out.",
    ),
    "settings_changed": Cause(
        "A setting that is part of the prompt changed",
        "Keep the reasoning effort and the output format the same for a whole conversation, and on Claude "
        "the tool choice too.",
    ),
    "ttl_expired": Cause(
        "The cache expired during a pause",
        "The prompt was fine. Where such pauses are common, ask for the provider's longer cache lifetime, or "
        "let prefixd bridge them with `--keep-warm-calls`.",
    ),
    "provider_miss": Cause(
        "The provider missed an unchanged prefix",
        "Nothing in the prompt is at fault: the provider evicted the entry or chose another machine. If it "
        "recurs behind a load balancer of your own, have that keep a conversation on one server.",
    ),
}

# Any other opportunity is named after the reset that it would avoid.
REMEDIES = {
    "plan": Cause("Planning is off", "Serve with `--mode plan`."),
    "rearrange": Cause(
        "Shared text follows text that varies",
        "Serve with `--rearrange`, or send `x-prefixd-rearrange: on`.",
    ),
    "move_line": Cause(
        "Shared text follows a line that prefixd may not move",
        "In the client, move that line and any others that vary to the end of their text.",
    ),
    "hold_window": Cause("A sliding window moves the whole history", "Serve with `--hold-window`."),
    "hold_window_session": Cause(
        "A sliding window moves the history of a conversation that has no id",
        "Send `x-prefixd-session` with an id for each conversation, and serve with `--hold-window`.",
    ),
    "session": Cause(
        "A change could be appended, if the conversation had an id",
        "Send `x-prefixd-session` with an id for each conversation.",
    ),
    "under_minimum": Cause(
        "What repeats is shorter than the model's minimum for caching",
        "No setting can cache it. If the constant opening is at least half the minimum, lengthening it to "
        "that, as with worked examples, costs less on frequent calls.",
    ),
    "unknown_upstream": Cause(
        "The kind of upstream is unknown",
        "Name it with `--upstream-kind`, or `kind` in `upstreams`. Until then prefixd knows no price, and "
        "leaves out the keys and breakpoints that the server might refuse.",
    ),
    "unknown_model": Cause(
        "The model's name does not tell which model it is",
        'Add a `[[profiles]]` table for this name with `like = "MODEL"`. Until then prefixd knows neither '
        "its price nor how it caches.",
    ),
}
NO_REMEDY = "No change to the client or to prefixd's settings is known that would have saved much here."

EDITS = {
    "cache_key": "added a cache key",
    "breakpoints": "placed cache breakpoints",
    "explicit_cache": "asked for caching at its breakpoints only",
    "long_ttl": "chose the longer cache lifetime",
    "stream_usage": "asked the stream for its usage",
    "tools_order": "sent the tools as they were first sent",
    "tools_restricted": "kept the tool list whole and narrowed the allowed tools",
    "tools_appended": "added new tools after the cached prefix",
    "instructions_moved": "moved the instructions to where they are cached",
    "placeholders": "moved values that vary from the system prompt to the end",
    "system_pinned": "kept the earlier system prompt and appended what was added",
    "split": "split a text where other requests stop sharing it",
    "rearranged": "moved the paragraphs that vary after those that do not",
    "window_held": "sent again the messages that the client's window had dropped",
    "records": "appended changed state as records",
    "compaction": "compacted the history",
    "reasoning_stripped": "removed reasoning that was bound to the old prefix",
    "drop_block": "let the provider drop thinking that is bound to the old prefix",
    "edits_withdrawn": "sent the client's own request again, after a refusal",
    "reasoning_recovered": "retried without reasoning that the provider refused",
    "foreign_reasoning_removed": "removed another upstream's encrypted reasoning",
    "native_compaction_suppressed": "kept the provider's own compaction off",
}

TRIPS = {
    "bytes": "the byte guard tripped",
    "percent": "the percent guard tripped",
    "tokens": "the token guard tripped",
    "overflow": "the provider refused the prompt's size",
    "economy": "a shorter prompt was cheaper",
    "resume": "the cache was cold anyway",
    "manual": "an operator asked for it",
}

LANES = {
    "stable": "the system prompt",
    "tools": "the tool definitions",
    "messages": "the history",
    "records": "the records",
}


def cause(reason: str) -> Cause:
    return CAUSES.get(reason, Cause(reason, ""))


def remedy(kind: str) -> Cause:
    return REMEDIES.get(kind) or cause(kind)


def dollars(amount: float) -> str:
    size = abs(amount)
    return f"{'-' if amount < 0 else ''}${size:,.{4 if 0 < size < 1 else 2}f}"
