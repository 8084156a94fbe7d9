"""What each reset reason and each edit means, in words for the person who runs the client."""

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
        "Nothing, if the conversation is new. Keep the instructions and tools the same across "
        "conversations, so that they share that part of the cache.",
    ),
    "provider_changed": Cause(
        "The request went to another upstream",
        "Caches are not shared between upstreams. Keep a conversation on one; if this was a failover, check "
        "the health of the first.",
    ),
    "model_changed": Cause(
        "The model changed",
        "Each model has its own cache. Switch models between conversations, or give the other model a short "
        "conversation of its own.",
    ),
    "projection_changed": Cause(
        "The client switched to another API",
        "Chat Completions, Responses and Messages lay out a prompt differently. Keep a conversation on one.",
    ),
    "cache_enabled": Cause(
        "Caching was switched back on",
        "Send `x-prefixd-cache: off` on all of a conversation's requests, or on none.",
    ),
    "stable_changed": Cause(
        "The system prompt changed",
        "Keep the system prompt the same for a whole conversation. Put what varies (the time, ids, memories, "
        "retrieved text) in the newest message, or send it in `prefixd.records`.",
    ),
    "tools_changed": Cause(
        "The tool definitions changed",
        "Send the same tools, with the same descriptions, on every turn. To hold one back, narrow "
        "`tool_choice` instead of editing the list.",
    ),
    "compaction": Cause(
        "The history was compacted",
        "Nothing: the shorter prompt is cached once and then reused. If it happens every few turns, raise "
        "the guard or make tool results smaller.",
    ),
    "message_prefix_changed": Cause(
        "An earlier message changed",
        "Only append to the history. Do not trim, reorder or rewrite messages that were already sent; send "
        "them all and let a guard compact them.",
    ),
    "cache_key_changed": Cause(
        "The cache key changed",
        "Keep `prompt_cache_key` and the `x-prefixd-session`, `-epoch` and `-purpose` headers the same for a "
        "whole conversation, or leave them out.",
    ),
    "settings_changed": Cause(
        "A setting that is part of the prompt changed",
        "Keep the reasoning effort, the output format and the tool choice the same for a whole conversation.",
    ),
    "ttl_expired": Cause(
        "The cache expired during a pause",
        "The prompt was fine. Ask for the provider's longer cache lifetime, or let prefixd bridge pauses "
        "with `--keep-warm-calls`.",
    ),
    "provider_miss": Cause(
        "The provider missed an unchanged prefix",
        "Nothing in the prompt is at fault: the provider evicted the entry or chose another machine. If it "
        "recurs, check that a load balancer keeps a conversation on one server, and that the client does not "
        "send one cache key for many busy conversations.",
    ),
}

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


def dollars(amount: float) -> str:
    size = abs(amount)
    return f"{'-' if amount < 0 else ''}${size:,.{4 if 0 < size < 1 else 2}f}"
