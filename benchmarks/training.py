"""What the checks cost, beside Qiskit Machine Learning's own work on the same model."""

import time

import numpy as np
from qiskit.circuit.library import efficient_su2, real_amplitudes, z_feature_map, zz_feature_map
from qiskit_machine_learning.algorithms import VQC
from qiskit_machine_learning.neural_networks import EstimatorQNN, SamplerQNN
from qiskit_machine_learning.optimizers import ADAM, COBYLA, SPSA
from qiskit_machine_learning.utils import algorithm_globals
from sklearn.datasets import load_iris
from sklearn.preprocessing import minmax_scale
from timing import best_time, print_table

from qiskit_magic_bounds.ml import TrainingMonitor, certify, check_qnn

IRIS, SPECIES = load_iris(return_X_y=True)
X, Y = (np.delete(part, np.s_[::5], axis=0) for part in (minmax_scale(IRIS), SPECIES))


def network(kind, feature_map, ansatz):
    circuit = feature_map.compose(ansatz)
    return kind(
        circuit=circuit, input_params=feature_map.parameters, weight_params=ansatz.parameters
    )


def iris_vqc(optimizer, output_shape=3):
    circuits = zz_feature_map(4, reps=1), real_amplitudes(4, reps=3)
    return VQC(None, *circuits, optimizer=optimizer, output_shape=output_shape)


def small_vqc(optimizer):
    return VQC(None, zz_feature_map(2), real_amplitudes(2), optimizer=optimizer)


def check_rows():
    qnn = network(EstimatorQNN, zz_feature_map(4, reps=1), real_amplitudes(4, reps=3))
    weights, signs = np.linspace(0, 1, 16), np.where(Y == 1, 1, -1)
    backward = best_time(lambda: qnn.backward(X, weights), repeats=1)
    rows = np.random.default_rng(0).uniform(0, 1, (120, 100))
    many = network(SamplerQNN, z_feature_map(8), real_amplitudes(8))
    wide = network(EstimatorQNN, z_feature_map(100, reps=1), efficient_su2(100, reps=3))
    calls = {
        "check_qnn, Iris EstimatorQNN": lambda: check_qnn(qnn, X, signs),
        "check_qnn, Iris VQC with 2 outputs": lambda: check_qnn(iris_vqc(None, None), X, Y),
        "check_qnn, Iris VQC with 3 outputs": lambda: check_qnn(iris_vqc(None), X, Y),
        "check_qnn, 8 qubits and 256 outputs": lambda: check_qnn(many, rows[:, :8]),
        "check_qnn, 100 qubits and 800 weights": lambda: check_qnn(wide, rows),
        "certify, Iris EstimatorQNN": lambda: certify(qnn, X, signs, weights=weights),
    }
    for name, call in calls.items():
        first, later = best_time(call, repeats=1), best_time(call, repeats=1)
        yield [name, *(f"{t:.2f} s" for t in (first, later, backward)), f"{backward / first:.1f}"]


def monitor_row(name, build, rows, labels, **options):
    """Time the network's own calls inside one fit, so that the rest can be compared exactly.

    Two fits differ by more than the monitor's cost from noise alone.
    """

    def outside_network(watched):
        algorithm_globals.random_seed = 0
        model, inside = build(), [0.0]
        primitive = type(model.neural_network)

        def timed(method):
            def call(*arguments):
                begin = time.process_time()
                result = method(*arguments)
                inside[0] += time.process_time() - begin
                return result

            return call

        methods = {name: getattr(primitive, name) for name in ("_forward", "_backward")}
        for key, method in methods.items():
            setattr(primitive, key, timed(method))
        start = time.process_time()
        monitor = TrainingMonitor(model, rows, labels, **options) if watched else None
        model.fit(rows, labels)
        total = time.process_time() - start
        for key, method in methods.items():
            setattr(primitive, key, method)
        return total - inside[0], total, monitor

    bare, total, _ = outside_network(False)
    rest, _, monitor = outside_network(True)
    start = time.process_time()
    steps = len(monitor.history)
    reading = time.process_time() - start
    shares = (f"{100 * t / total:.1f}%" for t in (rest - bare, rest - bare + reading))
    return [name, steps, f"{total:.1f} s", *shares]


def monitor_rows():
    small = X[::6, :2], Y[::6] % 2
    yield monitor_row("Iris, COBYLA", lambda: iris_vqc(COBYLA(maxiter=20)), X, Y)
    yield monitor_row(
        "Iris, COBYLA, patience", lambda: iris_vqc(COBYLA(maxiter=20)), X, Y, patience=99
    )
    steps = {"maxiter": 8, "learning_rate": 0.1, "perturbation": 0.1}
    yield monitor_row("Iris, SPSA", lambda: iris_vqc(SPSA(**steps)), X, Y)
    yield monitor_row("2 qubits, 20 rows, ADAM", lambda: small_vqc(ADAM(maxiter=4)), *small)
    for label, options in (("", {}), (", patience", {"patience": 999})):
        name = f"2 qubits, 20 rows, COBYLA{label}"
        yield monitor_row(name, lambda: small_vqc(COBYLA(maxiter=100)), *small, **options)


if __name__ == "__main__":
    print("Target: check_qnn on Iris takes less time than one EstimatorQNN.backward.\n")
    print_table(["Call", "First", "Later", "Iris backward", "Backward / first"], check_rows())
    print("Target: the monitor adds at most 5% to fit.\n")
    header = ["Training", "Steps", "fit alone", "Added to fit", "With history read"]
    print_table(header, monitor_rows())
