"""`prefixd doctor`: real calls that compare each upstream and model with its profile."""
