"""Carrying out a compaction: while the request waits, or in the background before it comes."""
