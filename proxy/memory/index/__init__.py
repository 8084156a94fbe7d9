"""Where memories and their inverted index are stored."""
