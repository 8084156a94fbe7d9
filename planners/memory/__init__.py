"""What to remember and bring back: the memory model, ranking, clustering and passage choice."""
