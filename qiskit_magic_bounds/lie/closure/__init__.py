"""Close Pauli sums under commutators, to find the dimension of the space that they span.

The arithmetic is modulo a prime, so no tolerance decides whether an element is new.

Entry points for the rest of ``lie``:

- ``prime_field``: ``Residues``, which turns coefficients and angles into residues.
- ``commutator_table``: ``CommutatorTable``, the generators' action on Pauli strings, and
  ``QubitSymmetry``, which shrinks that table.
- ``exact``: ``ExactClosure``. The inner loop of its dense method is in ``dense_loop`` and ``jit``.
- ``despite_rounding``: ``sure_dimension``, a lower bound for rounded coefficients, and
  ``UnitaryBlocks``, a quick one for large algebras on few qubits.

``float_basis``, with ``Subspace`` and ``OrthonormalCoordinates``, is also used outside ``lie``.
"""
