"""The I/O around the planners: it loads what they need to know, and carries out what they decide."""
