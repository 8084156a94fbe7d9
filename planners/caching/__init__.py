"""Using the provider's cache: markers, keys and lifetimes, and the cause and cost of a miss."""
