"""Pauli strings and sums of any width, packed into integers, and their linear algebra.

Every module is an entry point:

- ``strings``: ``PauliString`` and ``PauliSum``, their products and their rotations.
- ``arrays``: products and commutators of many strings at once, and ``close_strings``.
- ``string_table``: ``StringTable``, which numbers the strings that an operator spreads over.
- ``operators``: ``read_operator``, for a user's observable or generator.
- ``span``: ``Span``, the group that some strings generate, and ``Echelon``, elimination over F₂.
- ``effective_qubits``: ``EffectiveQubits``, the fewest qubits that represent such a group.
- ``matrices``: ``spectrum_range``, ``BlockMatrices`` and the action of strings on vectors.
- ``components``: ``components`` and ``DisjointSets``, for connected components.
- ``rounding``: ``net`` and ``Multiples``, which see through rounding in coefficients.
"""
