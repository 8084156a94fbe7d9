"""A key that sends a prefix's requests to the machine that holds it.

Where a key partitions the cache instead, none is added, so that conversations go on sharing.
"""

from dataclasses import replace

from blake3 import blake3

from planners.finishers.bearings import Bearings
from planners.render import Draft
from planners.situation import Situation
from providers.hashing import digest

FIELD = "prompt_cache_key"


def finish(situation: Situation, bearings: Bearings, draft: Draft) -> Draft:
    profile, hints, prompt = situation.profile, situation.hints, draft.prompt
    if profile.cache_key != "routes" or not hints.caching or prompt.fields.get(FIELD, b"null") != b"null":
        return draft
    if hints.named:
        source = digest(situation.tenant, bearings.epoch, hints.purpose, hints.identity)
    else:
        shared = (situation.model, prompt.fixed_digest, hints.purpose, hints.epoch)
        source = digest(situation.tenant, *shared, str(bearings.edits.shard))
    key = f"prefixd-{blake3(source).hexdigest(24)}"
    if profile.cache_key_header:
        return replace(draft.amended(prompt, "cache_key"), headers={profile.cache_key_header: key})
    return draft.amended(prompt.with_field(FIELD, f'"{key}"'.encode()), "cache_key")
