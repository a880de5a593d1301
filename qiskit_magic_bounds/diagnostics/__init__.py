"""Measure an ansatz: how far it reaches, how much it entangles, and how well it trains.

Entry points:

- ``random_states``, ``gradients``, ``stabilizer`` and ``spectrum``: the measures.
- ``variances``: ``estimate_variances``, which the two variances and the checks in ``ml`` share.
- ``by_layer``: ``diagnose``, which takes every measure that suits a circuit, layer by layer.
- ``plots``: ``plot_gradient_variance`` and ``plot_spectrum``.

``ensemble`` reads a circuit with its data, and draws its weights and inputs.
"""
