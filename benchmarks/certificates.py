"""How tight certificates are, beside a plain test set, and how often they fail.

python benchmarks/certificates.py [tight] [fresh] [wide] [failures]
"""

import sys
import time
import warnings

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.circuit.library import efficient_su2, real_amplitudes, z_feature_map, zz_feature_map
from qiskit.primitives import StatevectorSampler
from qiskit.quantum_info import SparsePauliOp
from qiskit_machine_learning.algorithms import QSVC, QSVR
from qiskit_machine_learning.kernels import FidelityStatevectorKernel
from qiskit_machine_learning.neural_networks import EstimatorQNN, SamplerQNN
from scipy.optimize import minimize
from scipy.stats import beta, binom
from sklearn.datasets import load_breast_cancer, load_digits, load_iris, load_wine
from timing import print_table
from workloads import qcnn

from qiskit_magic_bounds.ml import accelerate, certify, fit_certified

FRESH, SEEDS = 5000, 15


def network(feature_map, ansatz, kind=EstimatorQNN, **options):
    return kind(
        circuit=feature_map.compose(ansatz),
        input_params=feature_map.parameters,
        weight_params=ansatz.parameters,
        **options,
    )


def train(qnn, rows, labels, rng, starts=3, regression=False):
    """Minimise the squared or the logistic loss of the first output."""

    def objective(weights):
        values = qnn.forward(rows, weights)[:, 0]
        if regression:
            losses, slopes = (values - labels) ** 2, 2 * (values - labels)
        else:
            losses = np.logaddexp(0, -8 * labels * values)
            slopes = 8 * labels * np.expm1(-losses)
        return losses.mean(), slopes @ qnn.backward(rows, weights)[1][:, 0] / len(rows)

    points = rng.uniform(-np.pi, np.pi, (starts, qnn.num_weights))
    options = {"jac": True, "method": "L-BFGS-B", "options": {"maxiter": 60}}
    return min((minimize(objective, w, **options) for w in points), key=lambda run: run.fun).x


def error(qnn, weights, rows, labels):
    return np.mean(qnn.forward(rows, weights)[:, 0] * labels <= 0)


def teacher_data(qnn, count, flips, rng):
    """Label random rows by the same network at random weights, and flip some labels."""
    rows = rng.uniform(0, np.pi, (count + FRESH, qnn.num_inputs))
    values = qnn.forward(rows, rng.uniform(-np.pi, np.pi, qnn.num_weights))[:, 0]
    signs = np.where(rng.random(len(rows)) < flips, -1, 1)
    return rows[:count], (signs * values)[:count], rows[count:], (signs * values)[count:]


def two_classes(load, classes, limits):
    """Take some features between round limits. Both were picked with the data in view."""
    data, target = load(return_X_y=True)
    kept = np.isin(target, classes)
    low, high = np.array(list(limits.values())).T
    rows = (data[kept][:, list(limits)] - low) / (high - low)
    return rows, np.where(target[kept] == classes[0], 1, -1)


def reuploading(width, layers):
    circuit, x = QuantumCircuit(width), ParameterVector("x", width)
    for layer in range(layers):
        for wire in range(width):
            circuit.ry(x[wire], wire)
        circuit.compose(
            real_amplitudes(
                width, reps=1, parameter_prefix=f"w{layer}", skip_final_rotation_layer=True
            ),
            inplace=True,
        )
    return EstimatorQNN(
        circuit=circuit, input_params=x, weight_params=[p for p in circuit.parameters if p not in x]
    )


def problems():
    """Give six problems that the defaults were chosen on, and six that they were not."""
    iris = two_classes(load_iris, (1, 2), {0: (4, 8), 1: (2, 5), 2: (1, 7), 3: (0, 3)})
    wine_limits = {0: (11, 15), 6: (0, 5), 9: (0, 10), 12: (200, 1700)}
    wine = two_classes(load_wine, (0, 1), wine_limits)
    cancer = two_classes(
        load_breast_cancer, (0, 1), {20: (5, 40), 21: (10, 50), 24: (0.05, 0.25), 27: (0, 0.3)}
    )
    for name, data in (("Iris", iris), ("wine", wine), ("breast cancer", cancer)):
        for reps in (1, 3):
            yield name, network(z_feature_map(4, reps=1), real_amplitudes(4, reps=reps)), *data
    other_wine = two_classes(load_wine, (1, 2), {6: (0, 5), 9: (0, 13), 10: (0.4, 1.8)})
    means = two_classes(load_breast_cancer, (0, 1), {0: (5, 30), 1: (10, 40), 7: (0, 0.2)})
    digits = two_classes(load_digits, (3, 8), dict.fromkeys((18, 26, 35, 42, 43), (0, 16)))
    for name, data in (
        ("wine 1, 2*", other_wine),
        ("cancer, means*", means),
        ("digits 3, 8*", digits),
    ):
        width = data[0].shape[1]
        yield name, network(z_feature_map(width, reps=1), efficient_su2(width, reps=1)), *data
        yield f"{name}, re-uploaded", reuploading(width, 3), *data


def plain_split(qnn, rows, labels, fraction, seed):
    """Train on a random part of the rows, and test on the rest."""
    rng = np.random.default_rng(seed)
    order, size = rng.permutation(len(rows)), round(fraction * len(rows))
    weights, held = train(qnn, rows[order[:size]], labels[order[:size]], rng), order[size:]
    errors = round(error(qnn, weights, rows[held], labels[held]) * len(held))
    return beta.ppf(0.95, errors + 1, len(held) - errors)


def tight_rows():
    for name, slow, rows, labels in problems():
        qnn = accelerate(slow)
        as_trained = certify(
            qnn, rows, labels, weights=train(qnn, rows, labels, np.random.default_rng(0))
        )
        begun = time.perf_counter()
        fitted = np.median(
            [fit_certified(qnn, rows, labels, seed=s).error_bound for s in range(SEEDS)]
        )
        seconds = (time.perf_counter() - begun) / SEEDS
        split = min(
            np.median([plain_split(qnn, rows, labels, f, s) for s in range(SEEDS)])
            for f in (0.2, 0.3, 0.5)
        )
        figures = as_trained.training_error, as_trained.error_bound, fitted, split
        yield (
            name,
            len(rows),
            qnn.num_weights,
            *(f"{v:.3f}" for v in figures),
            f"{fitted / split:.2f}",
            f"{seconds:.1f}",
        )


def fresh_rows():
    """Keep a third of the rows away from both ways of training, and test on those."""
    for name, slow, rows, labels in problems():
        qnn, errors = accelerate(slow), []
        for seed in range(9):
            rng = np.random.default_rng([seed, 1])
            fresh, used = np.split(rng.permutation(len(rows)), [len(rows) // 3])
            both = (
                fit_certified(qnn, rows[used], labels[used]).weights,
                train(qnn, rows[used], labels[used], rng),
            )
            errors.append([error(qnn, weights, rows[fresh], labels[fresh]) for weights in both])
        yield name, qnn.num_weights, *(f"{v:.3f}" for v in np.mean(errors, axis=0))


def wide_rows():
    """Tell two noisy patterns apart, which differ in every input."""
    chain = z_feature_map(100, reps=1).compose(
        real_amplitudes(100, reps=2, entanglement="pairwise")
    )
    for name, circuit, wire in (
        ("QCNN, 16 qubits", qcnn(16), 15),
        ("chain, 100 qubits", chain, 50),
    ):
        width, rng = circuit.num_qubits, np.random.default_rng(0)
        inputs = [p for p in circuit.parameters if p.name.startswith("x")]
        qnn = EstimatorQNN(
            circuit=circuit,
            observables=SparsePauliOp.from_sparse_list([("Z", [wire], 1)], width),
            input_params=inputs,
            weight_params=[p for p in circuit.parameters if p not in inputs],
        )
        labels = rng.choice([-1, 1], 1000)
        rows = 0.8 + 0.3 * labels[:, None] + rng.normal(0, 0.25, (1000, width))
        begun = time.perf_counter()
        found = fit_certified(qnn, rows, labels)
        seconds = time.perf_counter() - begun
        as_it_stands = certify(qnn, rows, labels, weights=found.weights).error_bound
        yield (
            name,
            f"{found.training_error:.3f}",
            f"{found.error_bound:.3f}",
            f"{as_it_stands:.3f}",
            f"{seconds:.0f}",
        )


def network_run(rng, count, flips, delta, kind):
    """Yield each guarantee with the risk of its model on fresh rows."""
    circuits = zz_feature_map(2, reps=1), real_amplitudes(2, reps=1)
    qnn = deployed = accelerate(reuploading(2, 2) if kind == "re-uploading" else network(*circuits))
    rows, values, fresh, truth = teacher_data(qnn, count, flips, rng)
    labels = given = values if kind == "regressor" else np.sign(values)
    if kind == "shots":
        readout = {"interpret": lambda outcome: outcome.bit_count() % 2, "output_shape": 2}
        deployed = network(
            *circuits, SamplerQNN, sampler=StatevectorSampler(default_shots=15), **readout
        )
        given = (1 - labels) / 2
    weights = train(qnn, rows, labels, rng, 1, kind == "regressor")
    for found in (
        certify(deployed, rows, given, weights=weights, delta=delta, budget=1e8),
        fit_certified(deployed, rows, given, delta=delta, budget=1e8),
    ):
        outputs = qnn.forward(fresh, found.weights)[:, 0]
        if kind == "shots":
            yield found, binom.cdf(7, 15, np.clip((1 + np.sign(truth) * outputs) / 2, 0, 1)).mean()
        else:
            yield (
                found,
                np.mean((outputs - truth) ** 2 if kind == "regressor" else outputs * truth <= 0),
            )


def kernel_run(rng, count, flips, delta, kind):
    rows = rng.uniform(0, 1.5, (count + 1500, 2))
    truth = np.sin(2 * (rows[:, 0] - rows[:, 1])) * np.where(rng.random(len(rows)) < flips, -1, 1)
    labels, options = (
        (truth, {"label_range": (-1.5, 1.5)}) if kind == "QSVR" else (np.sign(truth), {})
    )
    kernel = accelerate(FidelityStatevectorKernel(feature_map=z_feature_map(2, reps=1)))
    model = (QSVR if kind == "QSVR" else QSVC)(
        quantum_kernel=kernel, C=1 if kind == "QSVR" else 100
    )
    model.fit(rows[:count], labels[:count])
    for call in (certify, fit_certified):
        found = call(model, rows[:count], labels[:count], delta=delta, **options)
        misses = model.predict(rows[count:]) - labels[count:]
        yield found, np.mean(misses**2 if kind == "QSVR" else misses != 0)


def failure_rows(runs=200):
    warnings.simplefilter("ignore")
    for run, kind, count, flips in (
        (network_run, "classifier", 60, 0.05),
        (network_run, "coin flips", 24, 0.5),
        (network_run, "re-uploading", 60, 0.05),
        (network_run, "shots", 16, 0.05),
        (network_run, "regressor", 60, 0.1),
        (kernel_run, "QSVC", 80, 0.01),
        (kernel_run, "QSVR", 40, 0.05),
    ):
        failures, methods = np.zeros(2, int), set()
        for seed in range(runs):
            results = list(run(np.random.default_rng([seed, count]), count, flips, 0.2, kind))
            failures += [found.error_bound < risk for found, risk in results]
            methods.update(name for found, _ in results for name in found.guarantees)
        yield kind, count, runs, *failures, ", ".join(sorted(methods - {"trivial"}))


if __name__ == "__main__":
    parts = sys.argv[1:] or ["tight", "fresh", "wide", "failures"]
    if "tight" in parts:
        header = ["Data", "Rows", "Weights", "Training error", "certify", "fit_certified"]
        print_table([*header, "Best split", "Ratio", "Seconds"], tight_rows())
    if "fresh" in parts:
        print_table(
            ["Data", "Weights", "Fresh error, fit_certified", "Trained on all"], fresh_rows()
        )
    if "wide" in parts:
        print_table(["Model", "Training error", "fit_certified", "certify", "Seconds"], wide_rows())
    if "failures" in parts:
        header = ["Model, at δ = 0.2", "Rows", "Runs", "certify fails", "fit_certified fails"]
        print_table([*header, "Methods"], failure_rows())
