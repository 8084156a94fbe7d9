"""What requests share across conversations and inside strings: the index, and what it shows."""
