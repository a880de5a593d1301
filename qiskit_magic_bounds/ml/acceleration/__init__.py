"""Copies of a user's models that compute on our simulator, and the way back.

Entry points: ``accelerate.accelerate`` and ``accelerate.restore``. They change the class of each
network, kernel and torch layer in a copy of the model: ``subclass`` makes those classes from the
methods in the three modules below. ``estimator`` makes a classifier fit into scikit-learn, and
``shots`` draws from the exact results.
"""

# Importing a set of methods registers it.
from qiskit_magic_bounds.ml.acceleration import kernel, network, torch_layer  # noqa: F401
