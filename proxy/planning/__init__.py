"""The shell around the planners: it fetches what they need to know, and carries out what they decide."""
