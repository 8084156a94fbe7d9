"""JSON, hashing and a bounded cache."""
