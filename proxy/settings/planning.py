"""Settings of cache planning, guards and compaction."""

from typing import Literal

from pydantic import BaseModel, Field

Mode = Literal["observe", "plan", "economy"]


class PlanningSettings(BaseModel):
    """The mode, the guards, and the optional ways of using the cache."""

    mode: Mode = Field(
        "plan",
        description="`observe` changes no byte; `plan` edits prompts for the cache, and compacts when a "
        "guard trips; `economy` also compacts whenever that is cheaper.",
    )
    wording: int = Field(
        2,
        ge=1,
        le=2,
        description="How new conversations get moved text and records: 2 as plain lines, 1 in tags.",
    )
    rearrange: bool | None = Field(
        None,
        description="Move the varying paragraphs of a prompt after the constant ones, or beside the "
        "newest turn. Unset, it is on in `economy` mode.",
    )
    hold_window: bool = Field(
        False,
        description="Keep sending the messages that a client's sliding window dropped, for a few turns, "
        "so that the window moves in steps. It stores those messages for a day.",
    )
    handover: bool = Field(
        True,
        description="Let a conversation keep its edits when its caller's token is renewed, if its history "
        "proves that it is the same. Named tenants need none.",
    )
    max_bytes: int = Field(16 << 20, gt=0, description="Byte guard: the largest body to send uncompacted.")
    max_percent: float | None = Field(
        None,
        gt=0,
        le=100,
        description="Percent guard: the share of the input window at which to compact. Unset, it is 85, "
        "and is off for clients that compact by themselves.",
    )
    max_tokens: int | None = Field(None, gt=0, description="Token guard: a budget for one prompt.")
    window: int | None = Field(None, gt=0, description="The input window of every model, in tokens.")
    resume_tokens: int = Field(
        30_000, gt=0, description="In `economy` mode, compact a cold conversation above this size on arrival."
    )
    summariser: Literal["none", "own", "background", "native"] = Field(
        "none",
        description="Who adds a summary to the digest: the conversation's `own` model, the `background` "
        "model, or the provider's `native` compaction.",
    )
    summary_chars: int = Field(3000, gt=0, description="The length of a model's summary.")
    summary_timeout: float = Field(60, gt=0, description="Seconds that a summary may take.")
    group_wait: float = Field(
        5, ge=0, description="Seconds that a request may wait for another to write their shared prefix."
    )
    group_min_tokens: int = Field(4096, gt=0, description="The smallest shared prefix worth waiting for.")
    long_ttl: bool = Field(
        True, description="Choose the longer cache lifetime where traffic's pauses make it cheaper in total."
    )
    keep_warm_calls: int = Field(0, ge=0, description="The most keep-warm calls in one pause; 0 makes none.")
    keep_warm_dollars: float = Field(0.25, gt=0, description="The most to spend on keep-warm in one pause.")
    capture_prompts: bool = Field(
        False, description="Store prompt text, so that `explain` can show what changed."
    )
    ledger_days: float = Field(7, gt=0, description="Days that an idle conversation's edits are kept.")
    memory_cache_bytes: int = Field(
        96 << 20,
        gt=0,
        description="The bound on each worker's caches of parsed histories and edits. The indexes of "
        "compacted history may take a third as much again.",
    )
    max_messages: int = Field(100_000, gt=0, description="Requests with more messages are refused.")
    max_nesting: int = Field(200, gt=0, le=500, description="Requests with deeper JSON are refused.")
