"""A provider's answer: its usage, its errors, and reading it as it streams."""
