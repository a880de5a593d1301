"""Identify the Lie algebra of a set of Pauli strings without listing its elements.

The entry points are in ``components``: ``classify``, ``StringAlgebra`` for strings that arrive
layer by layer, and ``root_graph``, which finds the Majorana modes of free-fermion strings.
``quadratic_form`` identifies the components that are not free fermions.
"""
