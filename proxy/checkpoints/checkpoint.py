"""What is saved before history leaves a prompt, and what comes of saving it."""

from collections.abc import Sequence

from msgspec import Struct

from providers.content import Message


class CheckpointInfo(Struct):
    """Whose a checkpoint is and why it was taken. Plug-ins and the webhook receive these fields."""

    id: str  # 24 hex digits, determined by the history
    tenant: str
    conversation: str
    project: str
    dialect: str
    model: str
    reason: str
    time: float
    previous: str  # the conversation's checkpoint before, or ""
    start: int  # the messages before this one are already in `previous` and its ancestors


class Checkpoint(CheckpointInfo):
    """A history that is about to be saved."""

    head: bytes  # a JSON object of the request's other fields, such as system and tools
    raw: Sequence[bytes]  # the whole history, each message exactly as the client sent it
    messages: Sequence[Message]  # the same, perhaps parsed on demand

    def info(self) -> CheckpointInfo:
        return CheckpointInfo(*(getattr(self, name) for name in CheckpointInfo.__struct_fields__))


class NotSaved(Exception):
    """Nothing may be dropped. The reason holds no secret and no user's text."""


def blocked_message(reason: object) -> str:
    return (
        "BLOCKED_MISSING_PREREQUISITE: this request fits only if history is dropped, and "
        f"`checkpoint_required` forbids that without a checkpoint: {reason}. Provide a working version 2 "
        "checkpoint provider (a durable store, a webhook or a plug-in), or turn `checkpoint_required` off."
    )
