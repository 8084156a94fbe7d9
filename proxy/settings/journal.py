"""Settings of the journal, which `explain` and the dashboard read, and of recording for `replay`."""

from pydantic import BaseModel, Field


class JournalSettings(BaseModel):
    """How much is kept about past calls."""

    journal_days: int = Field(
        7,
        gt=0,
        le=90,
        description="Days that calls and their totals are kept for `explain` and the dashboard.",
    )
    journal_turns: int = Field(
        500,
        gt=0,
        description="Calls kept a day in each of a tenant's 64 groups of conversations, newest first.",
    )
    journal_conversations: int = Field(
        1000, gt=0, description="Entries in each tenant's list of recent conversations."
    )
    record: str | None = Field(
        None,
        min_length=1,
        description="A file to which each answered request is added, prompt and all, for `prefixd replay`. "
        "Only its owner can read it. A name that ends in `.gz` is compressed.",
    )
    record_max_bytes: int = Field(
        4 << 30, gt=0, description="The size of that file at which recording stops."
    )
