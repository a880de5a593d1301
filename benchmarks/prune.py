"""How much `prune` removes, beside the usual method, and what that costs in error and time.

    python benchmarks/prune.py [tuned] [others] [device] [wide]

The search was tuned on the six `tuned` problems alone. Rows are principal components in [0, π/2].
Two thirds of them, and at most 300, train and prune; the rest give the fresh error.
"""

import numpy as np
from qiskit.circuit.library import efficient_su2, real_amplitudes, z_feature_map
from qiskit_machine_learning.algorithms import VQC, NeuralNetworkClassifier
from qiskit_machine_learning.neural_networks import EstimatorQNN
from qiskit_machine_learning.optimizers import L_BFGS_B
from qiskit_machine_learning.utils.loss_functions import Loss
from scipy.special import expit
from sklearn import datasets
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

from qiskit_magic_bounds import ml

SHOTS, WIDTH = 256, 1 / 8


def labelled(name, positive, among=None):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    if name != "digits":
        X = X / X.std(axis=0)
    kept = np.isin(y, among or y)
    return X[kept], np.where(np.isin(y[kept], positive), 1, -1)


def su2(qubits, reps, entanglement="reverse_linear"):
    return efficient_su2(qubits, reps=reps, entanglement=entanglement)


def real(qubits, reps, entanglement="reverse_linear"):
    return real_amplitudes(qubits, reps=reps, entanglement=entanglement)


CANCER, EVEN = labelled("breast_cancer", [1]), labelled("digits", [0, 2, 4, 6, 8])
TUNED = {
    "breast cancer, 4": (CANCER, su2(4, 3)),
    "wine 1, 4": (labelled("wine", [1]), real(4, 4, "circular")),
    "digits 3/8, 6": (labelled("digits", [3], [3, 8]), su2(6, 3, "circular")),
    "digits even, 6": (EVEN, su2(6, 4, "linear")),
    "breast cancer, 8": (CANCER, su2(8, 3)),
    "digits < 5, 8": (labelled("digits", [0, 1, 2, 3, 4]), su2(8, 3, "circular")),
}
OTHERS = {
    "iris 2, 4": (labelled("iris", [2]), su2(4, 3, "full")),
    "wine 0, 5": (labelled("wine", [0]), su2(5, 3, "circular")),
    "digits 4/9, 6": (labelled("digits", [4], [4, 9]), real(6, 5, "circular")),
    "digits 1/7, 6": (labelled("digits", [1], [1, 7]), su2(6, 4, "pairwise")),
    "digits 2, 3/5, 6, 7": (labelled("digits", [2, 3], [2, 3, 5, 6]), su2(7, 3, "linear")),
    "digits 0, 6, 8, 9, 8": (labelled("digits", [0, 6, 8, 9]), su2(8, 3, "sca")),
}


class Logistic(Loss):
    """A loss that trains for the error rate, and so leaves pruning less to gain by refitting."""

    def evaluate(self, predict, target):
        return np.logaddexp(0, -predict * target / WIDTH).ravel()

    def gradient(self, predict, target):
        return -expit(-predict * target / WIDTH) * target / WIDTH


def trained(data, ansatz, *, loss=None, encoding=None, top=np.pi / 2, seed=0):
    """Give a classifier that L-BFGS has trained, its rows, and fresh rows. No loss means a VQC."""
    (X, y), rng = data, np.random.default_rng(seed)
    order = rng.permutation(len(X))
    train, fresh = np.split(order, [min(300, 2 * len(X) // 3)])
    steps = make_pipeline(PCA(ansatz.num_qubits, random_state=0), MinMaxScaler((0, top)))
    X = steps.fit(X[train]).transform(X)
    encoding = encoding or z_feature_map(ansatz.num_qubits, reps=1)
    start = rng.uniform(-1, 1, ansatz.num_parameters)
    settings = {"optimizer": L_BFGS_B(maxiter=200), "initial_point": start}
    if loss is None:
        model = VQC(feature_map=encoding, ansatz=ansatz, **settings)
    else:
        qnn = EstimatorQNN(
            circuit=encoding.compose(ansatz),
            input_params=encoding.parameters,
            weight_params=ansatz.parameters,
        )
        model = NeuralNetworkClassifier(qnn, loss=loss, **settings)
    model = ml.accelerate(model).fit(X[train], y[train])
    return model, (X[train], y[train]), (X[fresh], y[fresh])
