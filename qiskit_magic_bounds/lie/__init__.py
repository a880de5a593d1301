"""Dynamical Lie algebras of Pauli strings and sums."""
