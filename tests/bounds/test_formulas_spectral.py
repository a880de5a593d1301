"""Each method of ``spectral``, against its formula in docs/proofs/spectral.md.

With few samples all signs are listed, so the report is the mean of the least method. Each model is
one for which the method under test is the least, mostly because its formula is the true supremum.
"""

from functools import reduce
from itertools import combinations
from math import sqrt

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter, ParameterVector
from qiskit.circuit.library import PauliEvolutionGate
from qiskit.quantum_info import Pauli, SparsePauliOp, partial_trace
from scipy.linalg import expm

from qiskit_magic_bounds import analyze
from tests.bounds.formulas import (
    bloch_vectors,
    damping,
    feature_map,
    pauli_noise,
    pauli_sum,
    pauli_table,
    reached,
    rotations,
)
from tests.bounds.suprema import all_signs, alternating, angles, encoded, uniform

M = 6
SIGNS = all_signs(M)
UNIVERSAL = ["IX", "XI", "IZ", "ZI", "XX"] * 5


def signed_states(n):
    """Give ``A = Σ εᵢ·ρ(xᵢ)`` for all signs."""
    return np.tensordot(SIGNS, encoded(feature_map(n), uniform(M, 2 * n)), 1)


def mean_supremum(ansatz, terms):
    n = ansatz.num_qubits
    circuit = feature_map(n).compose(ansatz)
    report = analyze(circuit, observable=pauli_sum(terms), data=uniform(M, 2 * n))
    assert report.failure == 0
    return M * report.bounds["spectral"].value


def paired(observable, sums):
    """Give von Neumann's bounds on ``g`` and on ``−g``."""
    own = np.linalg.eigvalsh(observable)
    return np.array([np.linalg.eigvalsh(sums) @ own, np.linalg.eigvalsh(-sums) @ own])


def test_projection():
    lengths = np.linalg.norm(pauli_table(signed_states(1), ["X", "Z"]), axis=1)
    expected = 1.5 * lengths + 0.4 * np.abs(SIGNS.sum(axis=1))
    found = mean_supremum(rotations(["Y"]), {"Z": 1.5, "I": -0.4})
    assert found == pytest.approx(expected.mean())


def test_eigenvalues():
    terms = {"IZ": 1.5, "ZI": 0.9, "ZZ": 0.6, "II": -0.4}
    expected = paired(pauli_sum(terms).to_matrix(), signed_states(2)).max(axis=0)
    assert mean_supremum(rotations(UNIVERSAL), terms) == pytest.approx(expected.mean())


@pytest.mark.parametrize("noisy", [False, True])
def test_eigenvalues_are_paired_within_blocks_unless_noise_mixes_them(noisy):
    # Z on the upper qubit commutes with everything. A bit flip there exchanges its two blocks.
    ansatz = rotations(["IX", "IY", "ZX", "ZY", "IZ", "ZZ"] * 2)
    terms = {"IZ": 1.5, "ZZ": 0.9, "ZI": 0.6}
    observable, sums = pauli_sum(terms).to_matrix(), signed_states(2)
    blocks = [slice(0, 2), slice(2, 4)]
    if noisy:
        ansatz.append(pauli_noise({"I": 0.1, "X": 0.9}), [1])
        inside = np.kron(np.eye(2), np.ones((2, 2)))
        traceless = sums * inside - np.multiply.outer(SIGNS.sum(axis=1), np.eye(4)) / 4
        expected = paired(observable, traceless)
    else:
        expected = sum(paired(observable[b, b], sums[:, b, b]) for b in blocks)
    assert mean_supremum(ansatz, terms) == pytest.approx(expected.max(axis=0).mean())


@pytest.mark.parametrize("ring", [False, True])
def test_fermion_modes(ring):
    n = 4
    modes = [Pauli("I" * (n - 1 - q) + end + "X" * q).to_matrix() for q in range(n) for end in "ZY"]
    # A ring has two copies of so(2n), one for each parity. A chain treats both alike.
    parity = Pauli("X" * n).to_matrix()
    sectors = [np.eye(2**n) + sign * parity for sign in (1, -1)] if ring else [np.eye(2**n)]

    def singular_values(matrices):
        upper = np.zeros((len(matrices), 2 * n, 2 * n))
        for a, b in combinations(range(2 * n), 2):
            upper[:, a, b] = np.einsum("ij,dji->d", 1j * modes[a] @ modes[b], matrices).real
        return np.linalg.svd(upper - upper.swapaxes(1, 2), compute_uv=False)

    terms = {"IIIX": 1.5, "IXII": -0.6}
    own = singular_values([pauli_sum(terms).to_matrix() / 2**n])[0]
    expected = np.mean([singular_values(s @ signed_states(n)) @ own / 2 for s in sectors])
    edges = [(q, (q + 1) % n) for q in range(n - 1 + ring)]
    assert mean_supremum(alternating(n, 8, edges, shared=False), terms) == pytest.approx(expected)


def collective(n):
    """Turn all qubits by one and the same rotation, which can be any."""
    circuit, (a, b, c) = QuantumCircuit(n), ParameterVector("w", 3)
    circuit.rz(a, range(n))
    circuit.ry(b, range(n))
    circuit.rz(c, range(n))
    return circuit


@pytest.mark.parametrize("sign", [1, -1], ids=["within the triplet", "between two sectors"])
def test_a_block_that_turns_as_one_vector(sign):
    sums = signed_states(2)
    vectors = pauli_table(sums, ["IX", "IY", "IZ"]) + sign * pauli_table(sums, ["XI", "YI", "ZI"])
    found = mean_supremum(collective(2), {"IZ": 1.5, "ZI": 1.5 * sign})
    assert found == pytest.approx(1.5 * np.linalg.norm(vectors, axis=1).mean(), rel=1e-4)


def test_sectors_of_a_conserved_quantity():
    # The gates keep the number of ones, and reach any special unitary among states of one number.
    ansatz, weights = QuantumCircuit(3), iter(ParameterVector("w", 60))
    for pair in [(0, 1), (1, 2), (0, 2)] * 4:
        weight = next(weights)
        ansatz.rxx(weight, *pair)
        ansatz.ryy(weight, *pair)
        ansatz.rzz(next(weights), *pair)
        ansatz.rz(next(weights), pair[0])
    terms = {"IIZ": 1.5, "ZZI": 0.6}
    observable, sums = pauli_sum(terms).to_matrix(), signed_states(3)
    sectors = [[state for state in range(8) if state.bit_count() == ones] for ones in range(4)]
    expected = sum(paired(observable[s][:, s], sums[:, s][:, :, s]) for s in sectors)
    assert mean_supremum(ansatz, terms) == pytest.approx(expected.max(axis=0).mean(), rel=1e-4)


def test_a_cut_between_two_spheres():
    # On each pair of qubits, Z becomes any unit vector over five anticommuting strings.
    axes = ["ZI", "YI", "ZZ", "IY"]
    strings = reached("IZ", axes)
    table = pauli_table(signed_states(4), [a + b for a in strings for b in strings])
    expected = 1.5 * np.linalg.norm(table.reshape(-1, 5, 5), 2, axis=(1, 2))
    ansatz = rotations([axis + "II" for axis in axes] + ["II" + axis for axis in axes])
    assert mean_supremum(ansatz, {"IZIZ": 1.5}) == pytest.approx(expected.mean())


def test_the_relaxation_comes_close_to_the_supremum():
    # With one ry on each qubit, g is a trilinear form in three unit vectors of the plane. The
    # quick methods stay 3% above it, and it takes eleven samples for the relaxation to be chosen.
    data, labels = uniform(11, 6), [a + b + c for a in "XZ" for b in "XZ" for c in "XZ"]
    forms = all_signs(11) @ pauli_table(encoded(feature_map(3), data), labels)
    turns = np.linspace(0, np.pi, 100)
    matrices = np.einsum(
        "dabc,at->dtbc", forms.reshape(-1, 2, 2, 2), [np.cos(turns), np.sin(turns)]
    )
    supremum = 1.5 * np.linalg.norm(matrices, 2, axis=(2, 3)).max(axis=1).mean()
    circuit = feature_map(3).compose(rotations(["IIY", "IYI", "YII"]))
    found = analyze(circuit, observable=pauli_sum({"ZZZ": 1.5}), data=data).bounds["spectral"]
    assert supremum <= 11 * found.value < 1.002 * supremum


def test_a_local_sum_of_terms_that_turn_independently():
    n, data, sizes = 9, uniform(M, 9), np.linspace(-1, 2, 9)
    ansatz = QuantumCircuit(n)
    for qubit, weight in enumerate(ParameterVector("w", n)):
        ansatz.ry(weight, qubit)
    terms = [("Z", [qubit], size) for qubit, size in enumerate(sizes)] + [("", [], -1.2)]
    observable = SparsePauliOp.from_sparse_list(terms, n)
    report = analyze(angles(n).compose(ansatz), observable=observable, data=data, budget=1e9)
    lengths = np.linalg.norm(np.tensordot(SIGNS, bloch_vectors(data), 1), axis=2)
    expected = lengths @ np.abs(sizes) + 1.2 * np.abs(SIGNS.sum(axis=1))
    assert report.bounds["spectral"].value == pytest.approx(expected.mean() / M)


def test_an_evolution_in_the_encoding_counts_in_the_worse_of_its_two_meanings():
    circuit, data = QuantumCircuit(1), uniform(M, 1)
    circuit.append(PauliEvolutionGate(pauli_sum({"X": 1, "Y": 0.7}), Parameter("x")), [0])
    x, y = Pauli("X").to_matrix(), 0.7 * Pauli("Y").to_matrix()
    means = []
    for factors in ([x + y], [y, x]):
        kets = [reduce(np.matmul, [expm(-1j * t * h) for h in factors])[:, 0] for (t,) in data]
        table = pauli_table([np.outer(ket, ket.conj()) for ket in kets], "XYZ")
        means.append(np.linalg.norm(SIGNS @ table, axis=1).mean())
    report = analyze(circuit.compose(rotations(["Z", "Y"])), data=data)
    assert report.bounds["spectral"].value == pytest.approx(max(means) / M)


def damped(ansatz):
    """End with damping that is too strong for its twirl to be of any use."""
    ansatz = ansatz.copy()
    ansatz.append(damping(0.9), [0])
    return ansatz.compose(rotations(["I" * (ansatz.num_qubits - 1) + "Y"], "theta"))


def test_damping_leaves_the_trace_norm_of_each_draw():
    norms = np.abs(np.linalg.eigvalsh(signed_states(2))).sum(axis=1)
    expected = 1.5 * norms + 0.4 * np.abs(SIGNS.sum(axis=1))
    found = mean_supremum(damped(rotations(UNIVERSAL)), {"IZ": 1.5, "II": -0.4})
    assert found == pytest.approx(expected.mean())


def test_the_trace_bound_without_data():
    observable = pauli_sum({"IZ": 1.5, "II": -0.4})
    report = analyze(damped(rotations(UNIVERSAL)), observable=observable, inputs=())
    assert report.bounds_at(10**4)["spectral"].value == pytest.approx((1.5 * sqrt(4) + 0.4) / 100)


def test_the_trace_bound_of_reduced_states_where_draws_cost_too_much():
    data = uniform(M, 14)
    states = [partial_trace(state, [6]).data for state in encoded(feature_map(7), data)]
    squares = np.linalg.eigvalsh(sum(state @ state for state in states))
    circuit = feature_map(7).compose(damped(alternating(6, 6, shared=False)), range(6))
    for qubit, weight in enumerate(ParameterVector("phi", 6)):
        circuit.ry(weight, qubit)
    observable = pauli_sum({"IZZZZZZ": 1.5, "I" * 7: -0.4})
    report = analyze(circuit, observable=observable, data=data, budget=1e8)
    expected = 1.5 * np.sqrt(squares.clip(0)).sum() / M + 0.4 / sqrt(M)
    # Each vanishing eigenvalue is raised by its rounding before its root is taken.
    assert report.bounds["spectral"].value == pytest.approx(expected, rel=1e-5)


def test_the_trace_bound_where_the_strings_are_too_many_for_draws():
    n, data = 12, uniform(M, 12) / 5
    observable = pauli_sum({"Z" * n: 1.5, "I" * n: -0.4})
    ansatz = damped(alternating(n, 3, shared=False))
    report = analyze(angles(n).compose(ansatz), observable=observable, data=data, budget=5e8)
    overlaps = np.cos((data[:, None] - data) / 2).prod(axis=2)
    expected = 1.5 * np.sqrt(np.linalg.eigvalsh(overlaps)).sum() / M + 0.4 / sqrt(M)
    assert report.bounds["spectral"].value == pytest.approx(expected)
