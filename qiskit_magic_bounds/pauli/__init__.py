"""Pauli strings and sums of any width, packed into integers, and their linear algebra.

Every module is an entry point:

- ``strings``: ``PauliString`` and ``PauliSum``, their products and their rotations.
- ``arrays``: products and commutators of many strings at once, and ``close_strings``.
- ``string_table``: ``StringTable``, which numbers the strings that an operator spreads over.
- ``from_qiskit``: ``read_operator``, for a user's observable or generator.
- ``from_pennylane``: ``is_pennylane_operator`` and ``wire_count``, for PennyLane's operators.
- ``gf2``: ``Echelon``, Gaussian elimination over F₂.
- ``span``: ``Span``, the group that some strings generate, up to phases.
- ``effective_qubits``: ``EffectiveQubits``, the fewest qubits that represent such a group.
- ``matrices``: ``spectrum_range``, ``BlockMatrices`` and the action of strings on vectors.
- ``components``: ``components`` and ``DisjointSets``, for connected components.
- ``rounding``: ``net`` and ``Multiples``, which see through rounding in coefficients.
"""
