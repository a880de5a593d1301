"""Guarantees on the true error of a trained model.

Entry points: ``evidence``, which shares out delta among a model's methods, and ``records`` for the
result. ``qnn`` has the methods for networks, and ``svm_bounds`` those for kernel machines.
"""
