"""Estimate the Rademacher complexity from below, by training the model to fit random signs.

The estimate shows how tight the upper bounds are. The entry points are in ``rademacher``:
``estimate_rademacher`` for users, and ``lower_estimate`` for a circuit that has been read.
``batched_lbfgs`` is its optimiser.
"""
