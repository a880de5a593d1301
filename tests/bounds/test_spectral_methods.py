"""Each bound for one draw, against a search over the weights."""

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.circuit.library import efficient_su2, n_local, real_amplitudes, zz_feature_map
from qiskit.quantum_info import SparsePauliOp

from qiskit_magic_bounds.bounds.shared.signed_samples import signed_samples
from qiskit_magic_bounds.bounds.spectral import sectors as symmetry
from qiskit_magic_bounds.bounds.spectral.bound import list_methods
from qiskit_magic_bounds.bounds.spectral.relaxation import PRIME, spans
from qiskit_magic_bounds.common.budget import Budget
from qiskit_magic_bounds.lie.structure.invariant_subspace import invariant_subspace
from qiskit_magic_bounds.simulate.expectations import expectations
from tests.bounds.suprema import alternating, mean_of, pose, suprema, uniform
from tests.model.dense import random_model

RELAXATION = "a semidefinite relaxation"
SECTORS = "sectors"
SUM = SparsePauliOp(["ZZI", "IXZ", "YIY"], [0.7, -0.4, 0.2])


def conserving(n, reps):
    circuit, weights = QuantumCircuit(n), iter(ParameterVector("w", 100))
    for _ in range(reps):
        for qubit in range(n - 1):
            weight = next(weights)
            circuit.rxx(weight, qubit, qubit + 1)
            circuit.ryy(weight, qubit, qubit + 1)
            circuit.rz(next(weights), qubit)
    return circuit


def uneven():
    """Shared weights with slopes and offsets, among fixed gates."""
    circuit, (a, b, c) = QuantumCircuit(3), ParameterVector("w", 3)
    circuit.rx(a, 0)
    circuit.rx(-2 * a, 1)
    circuit.cry(b, 1, 2)
    circuit.rzz(0.4, 0, 1)
    circuit.ry(c + 0.3, 0)
    circuit.ry(c / 2, 1)
    circuit.t(2)
    circuit.rx(a, 2)
    return circuit


def ring(n):
    return [(q, (q + 1) % n) for q in range(n)]


#: ansatz, observable, and the methods that should come within 15% of the search
MODELS = {
    "pair": (real_amplitudes(2, reps=3), "ZZ", ["eigenvalues", "cuts", RELAXATION]),
    "shallow": (real_amplitudes(3, reps=1), "ZZZ", [RELAXATION]),
    "su2": (efficient_su2(3, reps=1), "ZZZ", [RELAXATION]),
    "sum": (real_amplitudes(3, reps=1), SUM, []),
    "fixed": (n_local(2, ["ry", "t"], "ch", reps=1), "ZX", []),
    "ising": (alternating(3, 3, shared=False), "IXI", ["fermion modes", RELAXATION]),
    "ising ring": (alternating(3, 4, ring(3), shared=False), mean_of("X", 3), ["fermion modes"]),
    "shared": (alternating(4, 5, ring(4)), mean_of("X", 4), [SECTORS]),
    "off diagonal": (alternating(3, 3), mean_of("Z", 3), []),
    "few weights": (alternating(3, 1, ring(3)), "IZZ", []),
    "conserving": (conserving(3, 3), "IIZ", [SECTORS]),
    "conserving pairs": (conserving(4, 2), "IIZZ", []),
    "uneven": (uneven(), SUM, []),
}


def bounds_by_method(ansatz, observable, data, signs):
    circuit = zz_feature_map(ansatz.num_qubits, reps=1).compose(ansatz)
    problem = pose(circuit, observable, data=data)
    samples = signed_samples(problem)
    sums = signs @ expectations(problem.model, data, list(samples.columns), Budget(1e9))
    cheap, costly = list_methods(problem, None, samples, sums, 1.8e9)
    return [(method.name, method(sums).max(axis=0)) for method in (*cheap, *costly)]


@pytest.mark.parametrize("name", MODELS)
def test_each_method_bounds_each_draw(name):
    ansatz, observable, tight = MODELS[name]
    data = uniform(20, ansatz.num_qubits)
    signs = np.random.default_rng(1).choice([-1.0, 1.0], (6, 20))
    found = suprema(zz_feature_map(ansatz.num_qubits, reps=1), ansatz, observable, data, signs, 70)
    bounds = bounds_by_method(ansatz, observable, data, signs)
    for method, values in bounds:
        assert (values >= found - 1e-9).all(), method
    for method in tight:
        assert min(v.mean() for m, v in bounds if m == method) < 1.15 * found.mean(), method


@pytest.mark.parametrize("seed", range(12))
def test_each_method_bounds_each_draw_of_a_random_ansatz(seed):
    ansatz = random_model(seed, size=8 + seed % 12, shared=seed % 3 > 0)
    observable = SUM if seed % 2 else "ZXZ"
    data, signs = uniform(10, 3), np.random.default_rng(seed).choice([-1.0, 1.0], (4, 10))
    found = suprema(zz_feature_map(3, reps=1), ansatz, observable, data, signs)
    for method, values in bounds_by_method(ansatz, observable, data, signs):
        assert (values >= found - 1e-9).all(), method


def test_nearly_equal_slopes_are_no_symmetry():
    """At a large enough weight, ``rz(w)`` and ``rz((1 + 1e-9)·w)`` take any two angles."""

    def ansatz(second):
        circuit = QuantumCircuit(2)
        circuit.rz(w[0], 0)
        circuit.rz(second, 1)
        circuit.ry(w[1], [0, 1])
        return circuit

    w, data, observable = ParameterVector("w", 3), uniform(20, 2), mean_of("X", 2)
    signs = np.random.default_rng(1).choice([-1.0, 1.0], (6, 20))
    apart = suprema(zz_feature_map(2, reps=1), ansatz(w[2]), observable, data, signs)
    for method, values in bounds_by_method(ansatz(w[0] * (1 + 1e-9)), observable, data, signs):
        assert (values >= apart - 1e-6).all(), method
    equal = bounds_by_method(ansatz(w[0]), observable, data, signs)
    assert min(values.mean() for _, values in equal) < 0.95 * apart.mean()


def seeds_alone(sequence, seeds, budget):
    return invariant_subspace([], seeds, budget)


def nothing(sequence, seeds, budget):
    """Closed, but without the observable."""
    return invariant_subspace(sequence, [], budget)


@pytest.mark.parametrize(
    "fault",
    [
        ("_DISTINCT", -1.0),  # splits everything
        ("invariant_subspace", seeds_alone),
        ("invariant_subspace", nothing),
    ],
)
def test_a_subspace_that_leaks_is_not_used(monkeypatch, fault):
    ansatz, observable, _ = MODELS["conserving"]
    data, signs = uniform(20, 3), np.random.default_rng(1).choice([-1.0, 1.0], (6, 20))
    found = suprema(zz_feature_map(3, reps=1), ansatz, observable, data, signs)
    monkeypatch.setattr(symmetry, *fault)
    for method, values in bounds_by_method(ansatz, observable, data, signs):
        assert (values >= found - 1e-9).all(), method


def test_a_function_that_is_tiny_at_most_angles_is_not_taken_for_zero():
    rng = np.random.default_rng(0)
    real, residues = rng.normal(size=(2, 3, 30)), rng.integers(PRIME, size=(2, 3, 30)) * 1.0
    real[:, 2] = real[:, 0] + real[:, 1]
    residues[0, 2] = (residues[0, 0] + residues[0, 1]) % PRIME  # exact in the first group alone
    vectors, ranks = spans(real, residues)
    assert ranks.tolist() == [2, 3]
    assert abs(vectors[0, :, 2] @ [1, 1, -1]) == pytest.approx(3**0.5)
