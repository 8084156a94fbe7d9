"""Work beside a request: keeping a cache warm, waiting for a shared prefix, asking for a window."""
