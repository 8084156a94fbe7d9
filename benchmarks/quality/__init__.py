"""Whether a real model answers as well from prefixd's prompts as from the client's own."""
