"""The text that stands for the middle of a history, section by section."""
