"""Finishers add fields and markers, which may differ from one request to the next.

They leave the prompt's text alone, so none of their work goes into the ledger.
"""

from collections.abc import Callable

from blake3 import blake3
from msgspec.structs import replace

from planners.caching.breakpoints import add_breakpoints
from planners.caching.misses import compute_epoch
from planners.caching.write_policy import WritePolicy
from planners.context import PlanContext
from planners.draft import Draft
from providers.util.hashing import digest


def add_cache_key(context: PlanContext, policy: WritePolicy, draft: Draft) -> Draft:
    """A key that sends a prefix's requests to the machine that holds it.

    Where a key partitions the cache instead, none is added, so that conversations go on sharing.
    """
    profile, hints, prompt = context.profile, context.hints, draft.prompt
    if profile.cache_key != "routes" or not hints.caching or prompt.dialect.cache_key(prompt):
        return draft
    rearranged, tenant = draft.edits.rearranged, context.key_tenant or context.tenant
    # Instructions that differ only after a shared part belong on the machine that holds that part.
    if shared_part := rearranged.constant if rearranged else draft.edits.splits[:1]:
        prefix = (context.model, context.toolset, str(shared_part), hints.purpose, hints.epoch)
        source = digest(tenant, *prefix, hints.identity if hints.named else str(draft.edits.shard))
    elif hints.named:
        source = digest(tenant, compute_epoch(context, draft), hints.purpose, hints.identity)
    else:
        shared = (context.model, prompt.fixed_digest, hints.purpose, hints.epoch)
        source = digest(tenant, *shared, str(draft.edits.shard))
    key = f"prefixd-{blake3(source).hexdigest(24)}"
    if profile.cache_key_header:
        return replace(draft.with_prompt(prompt, "cache_key"), headers={profile.cache_key_header: key})
    return draft.with_prompt(prompt.dialect.with_cache_key(prompt, key), "cache_key")


def ask_for_stream_usage(context: PlanContext, policy: WritePolicy, draft: Draft) -> Draft:
    """For a stream whose client did not ask. The relay keeps the extra chunk from the client."""
    asking = context.profile.stream_usage and draft.prompt.dialect.with_stream_usage(draft.prompt)
    return draft.with_prompt(asking, "stream_usage") if asking else draft


# The names are the `stage` label of `prefixd_planner_errors_total`.
FINISHERS: dict[str, Callable[[PlanContext, WritePolicy, Draft], Draft]] = {
    "cache_key": add_cache_key,
    "breakpoints": add_breakpoints,
    "stream_usage": ask_for_stream_usage,
}
