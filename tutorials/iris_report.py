"""Print the report for the Iris classifier of Qiskit's machine-learning tutorials.

The data are R. A. Fisher's, as shipped with scikit-learn. They are scaled by their own limits
and taken by position, so the complexity is that of these 120 rows, but the bound on the gap is no
guarantee for new flowers. 4_iris.ipynb prepares them for one.
"""

import numpy as np
from qiskit.circuit.library import real_amplitudes, zz_feature_map
from sklearn.datasets import load_iris
from sklearn.preprocessing import minmax_scale

from qiskit_magic_bounds import analyze

features = minmax_scale(load_iris().data)
training = np.delete(features, np.s_[::5], axis=0)
circuit = zz_feature_map(4, reps=1).compose(real_amplitudes(4, reps=3))
circuit.name = "Iris classifier"
print(analyze(circuit, observable="ZZZZ", data=training))
