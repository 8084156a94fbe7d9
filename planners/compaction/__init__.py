"""When to compact a history, and what to leave of it."""
