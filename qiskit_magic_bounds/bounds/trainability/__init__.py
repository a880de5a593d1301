"""Diagnostics of how well a circuit can be trained. None of them is a guarantee."""
