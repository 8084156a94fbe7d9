"""What to send: pure functions of the prompt, stored state, profile, settings and the time."""
