"""Convert a PennyLane ``QNode`` into a Qiskit circuit and its observables.

The entry point is ``convert``, with ``from_pennylane``. It runs the quantum function on
``symbols``, translates its ``gates``, and lets ``verification`` compare the result with the
``QNode``. No module imports PennyLane before it has been handed a ``QNode``.
"""
