"""Checks and guarantees for Qiskit Machine Learning models."""
