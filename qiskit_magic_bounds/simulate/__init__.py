"""Batched states, values and gradients."""
