"""Durable memories, their recall into prompts, and the gardener that keeps them tidy."""

from proxy.memory.service import Memory

__all__ = ["Memory"]
