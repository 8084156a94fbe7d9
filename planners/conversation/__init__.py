"""Which conversation a request belongs to, and which earlier edits it may repeat."""
