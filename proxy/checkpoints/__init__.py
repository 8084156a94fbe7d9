"""Checkpoints: history is saved before it leaves a prompt."""

from proxy.checkpoints.archive import Archive
from proxy.checkpoints.checkpoint import Checkpoint, CheckpointInfo, NotSaved, blocked_message
from proxy.checkpoints.service import Checkpointer

__all__ = ["Archive", "Checkpoint", "CheckpointInfo", "Checkpointer", "NotSaved", "blocked_message"]
