"""Pauli strings and sums, packed into integers."""
