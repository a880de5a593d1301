"""The bounds of Bu et al., against the table in docs/reference/magic.md."""

from functools import reduce
from itertools import product
from math import inf, prod, sqrt

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.quantum_info import Kraus, Pauli, random_quantum_channel, random_unitary
from scipy.stats import pmean

from qiskit_magic_bounds import analyze, magic_bound
from tests.bounds.formulas import feature_map, pauli_sum, pauli_table, rotations
from tests.bounds.suprema import encoded, uniform

MEASURES = ["channel", "product", "mean", "path"]
ORDERS = [(1, inf), (1, 2), (1.05, inf), (1.5, 2), (2, inf), (3, 1), (3, 4)]
TERMS = {"ZX": 1.5, "YZ": -0.4}


def labels(n):
    return ["".join(letters) for letters in product("IXYZ", repeat=n)]


def dual(p):
    return inf if p == 1 else p / (p - 1)


def transfer_matrix(channel):
    """Give ``Tr[P_z·Φ(P_x)]/2^n_out``, with a row for each output string."""
    n_in, n_out = (size.bit_length() - 1 for size in channel.dim)
    paulis = [Pauli(label).to_matrix() for label in labels(n_in)]
    images = [sum(k @ pauli @ k.conj().T for k in channel.data) for pauli in paulis]
    return pauli_table(images, labels(n_out)).T / 2**n_out


def group_norm(matrix, p, q):
    rows = np.linalg.norm(matrix, p, axis=1)
    return rows.max() if q == inf else pmean(rows, q)


def magic_factor(measure, matrices, p, q):
    """Give the measure, times the powers of the numbers of rows that its theorem has."""
    s = max(1 / dual(p), 1 / q)
    rows = [len(matrix) for matrix in matrices]
    norms = [group_norm(matrix, p, q) for matrix in matrices]
    if measure == "channel":
        return group_norm(reduce(np.matmul, matrices[::-1]), p, q) * rows[-1] ** s
    if measure == "product":
        return prod(norms) * prod(rows) ** s
    if measure == "mean":
        return pmean(norms, 2) ** len(norms) * prod(rows) ** s
    paths = reduce(np.matmul, [np.abs(matrix) ** p for matrix in matrices[::-1]]) ** (1 / p)
    return group_norm(paths, p, q) * rows[-1] ** s * prod(rows[:-1]) ** (1 / dual(p))


def rate(p, n, m):
    return sqrt(min(dual(p), 8 * n) / m) if p <= 2 else sqrt(dual(p)) / m ** (1 / p)


def largest_state_norm(p, n, unital):
    """Bound ``‖f_I‖_p*`` by Hölder's inequality, from the sum of its squares and its length."""
    squares, length = 2**n - unital, 4**n - unital
    if p <= 2:
        return squares ** (1 / dual(p))
    return sqrt(squares) * length ** (1 / dual(p) - 1 / 2)


def alpha(p):
    return np.linalg.norm(list(TERMS.values()), p)


@pytest.mark.parametrize("unital", [False, True])
@pytest.mark.parametrize("measure", MEASURES)
def test_each_theorem_for_given_layers(measure, unital):
    layers = [Kraus(random_unitary(4, seed=seed)) for seed in range(3)]
    matrices = [transfer_matrix(layer)[int(unital) :, int(unital) :] for layer in layers]
    options = {"observable": pauli_sum(TERMS | {"II": -0.3}), "measure": measure, "order": 2}
    for p, q in ORDERS:
        expected = magic_factor(measure, matrices, p, q) * rate(p, 2, 500)
        expected *= largest_state_norm(p, 2, unital)
        apart = expected * alpha(p) + 0.3 / sqrt(500)
        together = inf if unital else expected * np.linalg.norm([alpha(p), 0.3], p)
        found = magic_bound(layers, 500, p=p, q=q, unital=unital, **options)
        assert found.value == pytest.approx(min(apart, together), rel=1e-8), (p, q)


@pytest.mark.parametrize("widths", [(1, 1, 2), (3, 1, 2)])
@pytest.mark.parametrize("measure", MEASURES)
def test_layers_that_change_the_width(measure, widths):
    layers = [
        Kraus(random_quantum_channel(2 ** widths[j], 2 ** widths[j + 1], rank=4, seed=j))
        for j in range(2)
    ]
    matrices = list(map(transfer_matrix, layers))
    options = {"observable": pauli_sum(TERMS), "measure": measure, "order": 2}
    for p, q in ORDERS:
        expected = magic_factor(measure, matrices, p, q) * rate(p, widths[0], 500) * alpha(p)
        expected *= largest_state_norm(p, widths[0], False) * 2.0 ** (widths[-1] - widths[0])
        found = magic_bound(layers, 500, p=p, q=q, **options)
        assert found.value == pytest.approx(expected, rel=1e-8), (p, q)


def report_on_two_layers(**options):
    ansatz, w = QuantumCircuit(2), ParameterVector("w", 3)
    ansatz.ry(w[0], 0)
    ansatz.ry(w[1], 1)
    ansatz.barrier()
    ansatz.rz(w[2], 0)
    circuit = feature_map(2).compose(ansatz)
    return analyze(circuit, observable=pauli_sum(TERMS), layers="barriers", **options)


def test_a_report_takes_each_measure_at_its_worst_weights():
    # A rotation spreads a row over two strings, for √2. Two of them on one qubit reach √3.
    measures = {
        "channel": sqrt(3) * sqrt(2),
        "path": sqrt(3) * sqrt(2),
        "product": 2 * sqrt(2),
        "mean": pmean([2, sqrt(2)], 3) ** 2,
    }
    report = report_on_two_layers(num_samples=500, mean_order=3, weights=[0, 0, 0])
    for measure, size in measures.items():
        expected = size * alpha(1) * rate(1, 2, 500)
        assert report.bounds[f"magic_{measure}"].value == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize("unital", [False, True])
def test_data_replace_the_worst_state_by_the_worst_sample(unital):
    data = uniform(5, 4)
    table = pauli_table(encoded(feature_map(2), data), labels(2)[int(unital) :])
    rest = alpha(3) * np.linalg.norm(table, dual(3), axis=1).max() * rate(3, 2, 5)
    report = report_on_two_layers(data=data, p=3, unital=unital)
    # From p = 2 on no row is longer than 1, and the identity matrix at zero weights reaches that.
    for measure in MEASURES:
        expected = magic_factor(measure, [np.eye(16 - unital)] * 2, 3, inf) * rest
        assert report.bounds[f"magic_{measure}"].value == pytest.approx(expected, rel=1e-8)


def test_the_search_gives_the_least_of_the_theorems():
    # The rows of a rotation are longest at an eighth of a turn for p ≤ 2, and at 0 beyond.
    turned = transfer_matrix(Kraus(rotations(["Y"]).assign_parameters([np.pi / 4]).decompose()))
    expected = min(
        magic_factor("channel", [(turned if p <= 2 else np.eye(4))[unital:, unital:]], p, q)
        * largest_state_norm(p, 1, unital)
        * rate(p, 1, 500)
        for p in (1, 1.05, 1.125, 1.25, 4 / 3, 1.5, 1.75, 2, 3, 4)
        for q in (dual(p), inf)
        for unital in (0, 1)
    )
    report = analyze(rotations(["Y"]), num_samples=500, search=True)
    assert report.bounds["magic_search"].value == pytest.approx(expected, rel=1e-8)
