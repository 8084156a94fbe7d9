"""Memories as retrieved records: what to add to a prompt, restate or withdraw, within its budgets."""

import math
from collections.abc import Iterable, Mapping, Sequence

from planners.memory.model import MemoryEntry
from providers.parsing.tokens import BYTES_PER_TOKEN

MEMORY = "memory:"
FRAME_TOKENS = 30  # what quoting a record adds to it
GAP = "\n[…]\n"

RecordUpdate = tuple[str, str | None]  # no text makes it a tombstone


def cost(text: str) -> int:
    return FRAME_TOKENS + math.ceil(len(text.encode(errors="surrogatepass")) / BYTES_PER_TOKEN)


def allowance(live: Mapping[str, str], prefix: str, turn_tokens: int, prompt_tokens: int) -> int:
    spent = sum(cost(body) for key, body in live.items() if key.startswith(prefix))
    return min(turn_tokens, prompt_tokens - spent)


def live_ids(live: Mapping[str, str]) -> list[str]:
    return [key.removeprefix(MEMORY) for key in live if key.startswith(MEMORY)]


def render(entry: MemoryEntry, tokens: int) -> str:
    """A memory too long for a turn keeps its opening and its newest sections."""
    text = f"{entry.title} ({entry.type} memory)\n{entry.text}"
    if cost(text) <= tokens:
        return text
    half = max(1, int((tokens - cost(GAP)) * BYTES_PER_TOKEN / 2))
    raw = text.encode(errors="replace")
    return raw[:half].decode(errors="ignore") + GAP + raw[-half:].decode(errors="ignore")


def memory_records(
    live: Mapping[str, str],
    standing: Sequence[MemoryEntry],
    wanted: Iterable[MemoryEntry],
    turn_tokens: int,
    prompt_tokens: int,
) -> list[RecordUpdate]:
    """`standing` are the live memories that are still active. The other live ones are withdrawn."""
    kept = {MEMORY + entry.id for entry in standing}
    records: dict[str, str | None] = {key: None for key in live if key.startswith(MEMORY) and key not in kept}
    now_live = {key: body for key, body in live.items() if key in kept}
    turn_left = turn_tokens
    for entry in (*standing, *wanted):
        key, text = MEMORY + entry.id, render(entry, min(turn_tokens, prompt_tokens))
        if key in records or now_live.get(key) == text:
            continue
        outdated = now_live.pop(key, None)
        if cost(text) <= allowance(now_live, MEMORY, turn_left, prompt_tokens):
            records[key] = now_live[key] = text
            turn_left -= cost(text)
        elif outdated is not None:
            records[key] = None  # better absent than wrong
    return list(records.items())
