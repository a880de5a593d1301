"""Measure magic (non-stabiliserness) by norms of Pauli transfer matrices, after Bu et al.

A Clifford gate's matrix is a signed permutation, and has norm 1. Other gates spread a Pauli string
over several, which the (p, q) norm measures (arXiv:2101.06154).

Entry points:

- ``measures``: ``magic_norm``, ``product_norm``, ``mean_norm`` and ``path_norm``, for users.
- ``per_layer``: ``layer_norms`` and ``CircuitLayers``, for a circuit that has been read.
- ``path_norm``: ``layered_path_norm`` and ``channel_norm``, with ``circuits.norm_cache``.
- ``read_input``: ``read_layers`` and ``as_circuit``.
- ``group_norm``: ``Orders``, ``Norm`` and the arithmetic of norms.
- ``minimise``: ``least_magic`` and ``merge_rotations``.

``channels`` and the rest of ``circuits`` are internal. ``jit`` has the compiled loops.
"""
