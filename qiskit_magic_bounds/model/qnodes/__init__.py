"""Convert a PennyLane ``QNode`` into a Qiskit circuit and its observables.

The entry point is ``convert``, with ``from_pennylane``. It finds the input among the ``arguments``,
runs the quantum function on ``symbols``, which its ``states`` may hold too, translates its
``gates`` and ``measurements``, and lets ``verification`` compare the result with the ``QNode`` and
refuse ``outside_tensors``. No module imports PennyLane before it has been handed a ``QNode``.
"""
