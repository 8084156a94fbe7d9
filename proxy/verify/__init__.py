"""`prefixd verify`: whether a model takes the same next action from an edited prompt as from the original."""
