"""From a request's bytes to its segments and their sizes."""
