"""Bounds from the frequencies of a model, in its inputs and in its weights."""
