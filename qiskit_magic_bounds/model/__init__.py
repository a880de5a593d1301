"""The one reader of Qiskit circuits, observables and noise."""
