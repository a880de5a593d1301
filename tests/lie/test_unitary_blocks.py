"""The lower bound from one diagonalisation never exceeds the dimension, and often meets it."""

import itertools
import math

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.circuit.library import quantum_volume, real_amplitudes
from qiskit.quantum_info import Operator, Pauli

from qiskit_magic_bounds import analyze, lie_algebra
from qiskit_magic_bounds.common.budget import Budget
from qiskit_magic_bounds.lie.closure.despite_rounding import UnitaryBlocks
from qiskit_magic_bounds.model.reader import read_circuit
from qiskit_magic_bounds.model.representation.generators import Generator
from qiskit_magic_bounds.pauli.strings import from_label
from tests.lie.families import bonds, chain, complete, label, qaoa, ring
from tests.lie.oracle import closure_dimension


def blocks_of(sequence):
    # An envelope this large is never a reason not to look.
    return UnitaryBlocks(sequence, 4**6 - 1, Budget(1e10)).find(math.inf)


def of_sums(sums):
    return blocks_of([Generator({from_label(s): c for s, c in own.items()}, (0,)) for own in sums])


def matrix_dimension(generators):
    """Close matrices under commutators, by Gram-Schmidt."""
    basis, queue = np.zeros((0, generators[0].size), complex), list(generators)
    while queue:
        vector = queue.pop(0).ravel()
        for _ in range(2):
            vector = vector - basis.conj() @ vector @ basis
        if np.linalg.norm(vector) > 1e-6:
            basis = np.vstack([basis, vector / np.linalg.norm(vector)])
            new = basis[-1].reshape(generators[0].shape)
            queue += [g @ new - new @ g for g in generators]
    return len(basis)


def test_random_sums_never_get_more_than_their_closure():
    rng, met = np.random.default_rng(0), 0
    labels = ["".join(letters) for letters in itertools.product("IXYZ", repeat=3)][1:]
    for _ in range(40):
        sums = [
            {s: int(rng.choice([-1, 1, 2])) for s in rng.choice(labels, rng.integers(1, 4), False)}
            for _ in range(rng.integers(2, 5))
        ]
        found, truth = of_sums(sums), closure_dimension(sums)
        assert found <= truth
        met += found == truth
    assert met >= 10


@pytest.mark.parametrize(
    "sums",
    [
        qaoa(4, ring(4)),
        qaoa(4, complete(4)),
        qaoa(4, [(0, 1), (1, 2), (2, 0), (2, 3)]),
        bonds(4, chain(4), "XYZ"),
        [*bonds(4, chain(4), "XYZ"), {label(4, "X", 0): 1}, {label(4, "Z", 0): 1}],
    ],
)
def test_symmetries_are_not_overlooked(sums):
    assert of_sums(sums) <= closure_dimension(sums)


@pytest.mark.parametrize("seed", range(6))
def test_generators_are_dressed_the_right_way_round(seed):
    """The fixed gates conserve the number of ones, but none of their rotations does alone."""
    rng, theta = np.random.default_rng(seed), iter(ParameterVector("θ", 6))
    circuit, generators = QuantumCircuit(3), []
    fixed = QuantumCircuit(3)
    for _ in range(2):
        before = Operator(fixed).data
        for qubit in range(3):
            circuit.rz(next(theta), qubit)
            generators.append(before.conj().T @ Pauli(label(3, "Z", qubit)).to_matrix() @ before)
        for pair in (0, 1), (1, 2), (0, 2):
            angle, phase = rng.uniform(0.2, 1.3, 2)
            for own in circuit, fixed:
                own.rxx(angle, *pair)
                own.ryy(angle, *pair)
                own.cp(phase, *pair)
    truth = matrix_dimension(generators)
    assert truth < 63
    assert truth - 2 <= blocks_of(read_circuit(circuit).generators) <= truth


@pytest.mark.parametrize(("error", "dimension"), [(1e-12, 16), (1e-3, 63)])
def test_a_symmetry_is_broken_only_by_more_than_rounding(error, dimension):
    hopping = [{label(3, p, j, j + 1): 1 for p in ("XX", "YY")} for j in range(2)]
    sums = [*hopping, {"IZZ": 1}, {"ZZI": 1}, {"IIZ": 1, "IIX": error}]
    assert dimension <= of_sums(sums) <= dimension + 2 * (dimension < 63)


@pytest.mark.parametrize("width", [4, 6])
def test_a_report_knows_that_random_gates_give_everything(width):
    first, last = (real_amplitudes(width, reps=0, parameter_prefix=p) for p in "θφ")
    algebra = analyze(first.compose(quantum_volume(width, seed=3)).compose(last)).dla
    assert (algebra.lower, algebra.kind) == (4**width - 1, "exact")


def test_a_closure_that_is_out_of_reach_keeps_the_bound():
    edges = [(0, 1), (0, 2), (1, 2), (2, 3), (3, 4), (4, 5), (2, 5), (3, 5)]
    truth = lie_algebra(qaoa(6, edges))
    quick = lie_algebra(qaoa(6, edges), budget=4e7)
    assert truth.kind == "exact"
    assert 0.9 * truth.dimension <= quick.lower <= truth.dimension <= quick.dimension
