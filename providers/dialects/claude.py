"""Claude's `thinking` option, which Messages and Converse both carry."""

from providers.util.loose_json import Object, as_count, as_object

BINDING_BETA = "thinking-binding-controls-2026-08-01"


def thinking_budget(thinking: object) -> int:
    """It counts against the output limit."""
    return as_count(as_object(thinking).get("budget_tokens")) or 0


def dropping_stale_blocks(thinking: object) -> Object | None:
    """The option, with leave to drop blocks that no longer fit their prefix. None while thinking is off."""
    if not isinstance(thinking, dict) or thinking.get("type") not in ("adaptive", "enabled"):
        return None
    binding = as_object(thinking.get("block_binding")) | {"prefix_mismatch_behavior": "drop_block"}
    return thinking | {"block_binding": binding}
