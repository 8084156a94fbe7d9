"""Settings of the journal, which `explain` and the dashboard read."""

from pydantic import BaseModel, Field


class JournalSettings(BaseModel):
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
