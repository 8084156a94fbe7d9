"""Recorded traffic, run offline through the real planners and a model of the provider's cache."""
