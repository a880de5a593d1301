"""The private attributes of PennyLane."""

from qiskit_magic_bounds.dependencies.private import PrivateAttribute

#: ``TorchLayer``: the method that runs its QNode on a row or a table of rows.
evaluate_qnode = PrivateAttribute("pennylane", "_evaluate_qnode")
