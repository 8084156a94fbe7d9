"""The fault run: many conversations through two replicas, while everything around them fails."""
