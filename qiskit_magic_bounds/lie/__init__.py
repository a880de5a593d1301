"""Compute dynamical Lie algebras: the span of a circuit's generators and their commutators.

Generators that are single Pauli strings are classified from their anticommutation graph, at any
width (``classify``). Sums of strings are closed under commutators, exactly, modulo a prime
(``closure``). ``structure`` finds bases and ideals.

Entry points:

- ``algebra``: ``lie_algebra`` and ``LieAlgebra``; ``at_output``, for a report.
- ``per_layer``: ``layer_dimensions`` and ``LayerDimension``, for a report.
- ``growth``: ``dla_growth`` and ``Growth``, over a family of widths.
- ``dimension``: ``dimension_range``, on which those three rest.
- ``classify``: ``classify``, and ``root_graph`` for the Majorana modes of free fermions.
- ``conjugate_generators``: ``float_generators`` and ``fixed_start``.

The two folders name their own entry points.
"""
