"""Settings of durable memory, recall and the gardener."""

from pydantic import BaseModel, Field


class MemorySettings(BaseModel):
    """Extraction, recall and the gardener."""

    memory_extract: bool = Field(
        False,
        description="At each checkpoint, have the background model extract durable facts into the "
        "request's project.",
    )
    memory_recall: bool = Field(False, description="Append relevant memories to each new user turn.")
    memory_recall_tokens: int = Field(600, gt=0, description="The most that memories add to one turn.")
    memory_prompt_tokens: int = Field(
        3000, gt=0, description="The most that memories take up in one prompt, over all its turns."
    )
    archive_recall: bool | None = Field(
        None,
        description="Bring back compacted passages. By default, those that a person's new message asks "
        "about. If true, also those whose path, symbol or id a tool call or result names. If false, none.",
    )
    archive_recall_tokens: int = Field(500, gt=0, description="The most that passages add to one turn.")
    archive_prompt_tokens: int | None = Field(
        None,
        gt=0,
        description="The most that passages take up in one prompt, until the next compaction. By default a "
        "person's questions have no such limit, and other turns get none past 4,000.",
    )
    garden_blobs: bool = Field(False, description="Have the gardener split memories with many sections.")
    garden_dedup: bool = Field(False, description="Have the gardener consolidate near-duplicate memories.")
    garden_hours: float = Field(24, gt=0, description="Hours between the gardener's runs.")
    garden_cap: int = Field(8, gt=0, description="The most model calls that each pass makes in one run.")
    garden_sections: int = Field(4, gt=0, description="Appended sections at which a memory is a blob.")
    garden_similarity: float = Field(
        0.5, gt=0, le=1, description="The share of words in common at which memories are near-duplicates."
    )
