"""Durable memories, their recall into prompts, and the gardener that keeps them tidy."""
