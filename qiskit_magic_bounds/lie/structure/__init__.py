"""The structure of a Lie algebra beyond its dimension: bases, ideals and invariant subspaces.

Entry points:

- ``ideals``: ``ideals`` and ``Ideal``, the centre and the simple ideals.
- ``invariant_subspace``: ``invariant_subspace``, the space in which an observable evolves.

``queries``, which answers the methods of ``LieAlgebra``, is internal to ``lie``.
"""
