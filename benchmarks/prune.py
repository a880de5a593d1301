"""How much `prune` removes, beside the usual method, and what that costs in error and time.

    python benchmarks/prune.py [tuned] [others] [device] [wide]

The search was tuned on the six `tuned` problems alone. Rows are principal components in [0, π/2].
Two thirds of them, and at most 300, train and prune; the rest give the fresh error. Each problem is
trained twice: as a `VQC`, and on the logistic loss, which errs less and is harder to prune.
Times are CPU seconds, after a first call has loaded the compiled loops.
"""

import sys
import time

import numpy as np
from qiskit import transpile
from qiskit.circuit.library import efficient_su2, real_amplitudes, z_feature_map, zz_feature_map
from qiskit.quantum_info import get_clifford_gate_names
from qiskit_aer import AerSimulator
from qiskit_ibm_runtime.fake_provider import FakeSherbrooke
from qiskit_machine_learning.algorithms import VQC, NeuralNetworkClassifier
from qiskit_machine_learning.neural_networks import EstimatorQNN
from qiskit_machine_learning.optimizers import L_BFGS_B
from qiskit_machine_learning.utils.loss_functions import Loss
from scipy.optimize import minimize
from scipy.special import expit
from scipy.stats import binom
from sklearn import datasets
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from timing import print_table

from qiskit_magic_bounds import ml

SHOTS, DEVICE_SHOTS, WIDTH = 256, 8192, 1 / 8
COUNTS = "non_clifford", "two_qubit_gates"
USUAL_REFIT = {"method": "L-BFGS-B", "options": {"maxiter": 20}}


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


def trained(data, ansatz, *, loss=None, encoding=None, top=np.pi / 2, steps=200, seed=0):
    """Give a classifier that L-BFGS has trained, its rows, and fresh rows. No loss means a VQC."""
    (X, y), rng = data, np.random.default_rng(seed)
    order = rng.permutation(len(X))
    train, fresh = np.split(order, [min(300, 2 * len(X) // 3)])
    scaling = make_pipeline(PCA(ansatz.num_qubits, random_state=0), MinMaxScaler((0, top)))
    X = scaling.fit(X[train]).transform(X)
    encoding = encoding or z_feature_map(ansatz.num_qubits, reps=1)
    start = rng.uniform(-1, 1, ansatz.num_parameters)
    settings = {"optimizer": L_BFGS_B(maxiter=steps), "initial_point": start}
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


def score_of(outputs):
    """Give the mean of the measured ±1, from an estimator's output or a VQC's two."""
    return outputs[:, 0] if outputs.shape[1] == 1 else outputs[:, 1] - outputs[:, 0]


def voting_error(margins, shots=SHOTS):
    """Give the expected error of a majority vote, with ties broken by a coin."""
    right = binom(shots, np.clip((1 + margins) / 2, 0, 1))
    return np.mean(right.cdf(shots // 2) - right.pmf(shots // 2) / 2)


def error_at_shots(model, X, y):
    return voting_error(y * score_of(model.neural_network.forward(X, model.weights)))


def usual_method(model, X, y):
    """Set the smallest angle to 0, refit the rest, and repeat. Give each count's training error.

    It refits on the logistic loss, as `prune` does, and takes angles modulo 2π.
    """
    qnn, weights = model.neural_network, model.weights.copy()
    free, errors = list(range(len(weights))), {len(weights): 1 - model.score(X, y)}

    def loss(values):
        weights[free] = values
        margins = y * score_of(qnn.forward(X, weights))
        slopes = score_of(qnn.backward(X, weights)[1])[:, free]
        pulls = -expit(-margins / WIDTH) * y / WIDTH
        return np.logaddexp(0, -margins / WIDTH).mean(), pulls @ slopes / len(X)

    while len(free) > 1:
        smallest = min(free, key=lambda j: abs(np.sin(weights[j] / 2)))
        free.remove(smallest)
        weights[smallest] = 0
        weights[free] = minimize(loss, weights[free], jac=True, **USUAL_REFIT).x
        errors[len(free)] = np.mean(y * score_of(qnn.forward(X, weights)) <= 0)
    return errors


def timed_prune(model, rows, **keywords):
    start = time.process_time()
    small = ml.prune(model, *rows, **keywords)
    seconds, path = time.process_time() - start, small.rows()
    return small, path[0], next(row for row in path if row["chosen"]), seconds


def change(before, after, name=None):
    if name:
        return f"{before[name]} → {after[name]}"
    return f"{before:.3f} → {after:.3f}"


def problem_rows(problems, loss):
    figures = []
    for name, problem in problems.items():
        model, rows, fresh = trained(*problem, loss=loss)
        small, old, new, seconds = timed_prune(model, rows)
        errors = [1 - each.score(*fresh) for each in (model, small.model)]
        at_shots = [error_at_shots(each, *fresh) for each in (model, small.model)]
        # The usual method may err as much as the pruned model or the original, whichever is worse.
        limit = max(old["training_error"], new["training_error"]) + 1e-9
        usual = min(count for count, error in usual_method(model, *rows).items() if error <= limit)
        angles, gates = (new[key] / old[key] for key in COUNTS)
        rises = np.diff(errors)[0], np.diff(at_shots)[0]
        figures.append((angles, gates, *rises, new["non_clifford"] / usual, seconds))
        counts = (change(old, new, key) for key in COUNTS)
        yield name, *counts, change(*errors), change(*at_shots), usual, f"{seconds:.1f}"
    forms = "× {:.2f}", "× {:.2f}", "{:+.3f}", "{:+.3f}", "ours × {:.2f}", "{:.1f}"
    yield "median", *map(str.format, forms, np.median(figures, axis=0))


def compare_on(problems):
    columns = "Angles", "CX", "Fresh error", f"At {SHOTS} shots", "Usual method's angles", "Seconds"
    for kind, loss in (("VQC", None), ("Logistic loss", Logistic())):
        print_table((kind, *columns), problem_rows(problems, loss))


def margins_on(simulator, circuit, X, y):
    """Route a trained circuit as `prune` counts it, and estimate its margins on Aer."""
    routed = transpile(
        circuit.measure_all(inplace=False), simulator, optimization_level=2, seed_transpiler=0
    )
    values = dict(zip(circuit.parameters, X.T, strict=True))
    job = simulator.run(routed, parameter_binds=[values], shots=DEVICE_SHOTS, seed_simulator=0)
    parities = [
        sum(count * (-1) ** bits.count("1") for bits, count in counts.items())
        for counts in job.result().get_counts()
    ]
    return y * parities / DEVICE_SHOTS


def t_count(circuit, row):
    """Count T gates at the default precision of Qiskit's synthesis, for one row of inputs."""
    basis = [*get_clifford_gate_names(), "t", "tdg"]
    counts = transpile(circuit.assign_parameters(row), basis_gates=basis).count_ops()
    return counts.get("t", 0) + counts.get("tdg", 0)


def device_rows():
    backend = FakeSherbrooke()
    simulator = AerSimulator.from_backend(backend, method="density_matrix")
    for name in ("digits 3/8, 6", "digits 4/9, 6", "digits even, 6"):
        data, encoding = (TUNED | OTHERS)[name][0], zz_feature_map(6, reps=1)
        ansatz = su2(6, 3)
        model, rows, fresh = trained(data, ansatz, loss=Logistic(), encoding=encoding, top=1)
        small, old, new, seconds = timed_prune(model, rows, backend=backend)
        circuits = encoding.compose(ansatz.assign_parameters(model.weights)), small.circuit
        fresh = [part[:300] for part in fresh]
        margins = [margins_on(simulator, circuit, *fresh) for circuit in circuits]
        yield (
            name,
            *(change(old, new, key) for key in COUNTS),
            " → ".join(str(t_count(circuit, fresh[0][0])) for circuit in circuits),
            change(*(1 - each.score(*fresh) for each in (model, small.model))),
            *(change(*(voting_error(m, shots) for m in margins)) for shots in (1024, SHOTS)),
            f"{seconds:.1f}",
        )


def on_device():
    columns = "Angles", "ECR as routed", "T gates", "Fresh error"
    noisy = "On the device, 1024 shots", f"{SHOTS} shots"
    print_table(("Full ZZ encoding, fake Sherbrooke", *columns, *noisy, "Seconds"), device_rows())


def wide():
    model, rows, fresh = trained(EVEN, su2(12, 3), loss=Logistic(), steps=40)
    small, old, new, seconds = timed_prune(model, rows)
    errors = change(*(1 - each.score(*fresh) for each in (model, small.model)))
    row = "digits even, 12", *(change(old, new, key) for key in COUNTS), errors, f"{seconds:.1f}"
    print_table(("Logistic loss", "Angles", "CX", "Fresh error", "Seconds"), [row])


PARTS = {
    "tuned": lambda: compare_on(TUNED),
    "others": lambda: compare_on(OTHERS),
    "device": on_device,
    "wide": wide,
}

if __name__ == "__main__":
    timed_prune(*trained(CANCER, su2(4, 1))[:2])
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
