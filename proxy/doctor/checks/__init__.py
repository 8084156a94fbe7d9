"""The checks. Those of a model take a `Prober`, and yield findings."""
