"""The passes of one Messages call: turns of a server tool, advice, fallbacks and compactions."""

from collections.abc import Sequence

from msgspec.structs import replace

from providers.replies.usage import Pass, Usage
from providers.replies.usage_fields import read_usage
from providers.util.loose_json import Object, as_objects, as_text

_BILLED_REFUSALS = ("bio", "frontier_llm", "reasoning_extraction")  # any other is free before any output


def read_passes(counts: Object, declined: Sequence[object], silent_refusal: Object | None) -> list[Pass]:
    """`declined` has the category for each model that gave way to a fallback.

    `silent_refusal` is the details of a refusal that ended the call before any output.
    """
    entries = as_objects(counts.get("iterations")) or [counts]
    fell_back = any(entry.get("type") == "fallback_message" for entry in entries)
    passes = [_read_pass(entry, counts, fell_back) for entry in entries]
    sampled = [at for at, each in enumerate(passes) if each.kind == "reply"]
    models = list(dict.fromkeys(passes[at].model for at in sampled))
    for model, category in zip(models[:-1], declined, strict=False):
        own = [at for at in sampled if passes[at].model == model]
        if category not in _BILLED_REFUSALS and not any(passes[at].usage.output for at in own):
            passes[own[-1]] = replace(passes[own[-1]], free=True)
    if sampled and silent_refusal is not None and silent_refusal.get("category") not in _BILLED_REFUSALS:
        passes[sampled[-1]] = replace(passes[sampled[-1]], free=True)
    return passes


def _read_pass(entry: Object, counts: Object, fell_back: bool) -> Pass:
    usage, model = read_usage(entry, cache_apart=True) or Usage(), as_text(entry.get("model"))
    tiers = tuple(filter(None, (as_text(counts.get(key)) for key in ("service_tier", "inference_geo"))))
    if entry.get("type") == "advisor_message":
        return Pass(usage, model, tiers, "advice")
    tiers += ("fast",) * (counts.get("speed") == "fast")
    return Pass(
        usage,
        model if fell_back else "",
        tiers,
        "compaction" if entry.get("type") == "compaction" else "reply",
    )
