"""Edits: all that a sent prompt differs by, how they are stored, and how they are applied."""
