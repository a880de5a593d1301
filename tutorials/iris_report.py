"""Print the report for the Iris classifier of Qiskit's machine-learning tutorials.

The data are R. A. Fisher's, as shipped with scikit-learn. A scaler that was fitted on them would
void the bound on the gap, so the lengths are only turned from centimetres into decimetres.
"""

import numpy as np
from qiskit.circuit.library import real_amplitudes, zz_feature_map
from sklearn.datasets import load_iris

from qiskit_magic_bounds import analyze

training = np.random.default_rng(0).permutation(load_iris().data / 10)[:120]
circuit = zz_feature_map(4, reps=1).compose(real_amplitudes(4, reps=3))
circuit.name = "Iris classifier"
print(analyze(circuit, observable="ZZZZ", data=training))
