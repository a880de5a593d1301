"""Exact simulation, for many samples and many weight vectors at once.

Entry points: ``simulator.Simulator`` gives a model's outputs and their gradients. ``expectations``
and ``encoded_states`` describe the states that the encoding prepares, ``binding`` evaluates angles,
and ``trotter`` handles evolution gates, which can run exactly or as a product formula.
``observable_magic`` and ``effective_observable`` carry the observable back through the ansatz.
``cost`` bounds the work of one output without simulating.
"""
