import itertools
import math

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.circuit.library import PauliEvolutionGate
from qiskit.quantum_info import SparsePauliOp

from qiskit_magic_bounds import estimate_rademacher
from qiskit_magic_bounds.bounds.shared.weight_moments import _apart, moment_constant, moment_curves
from tests.bounds.suprema import pose
from tests.simulate.cases import Case

X, W = ParameterVector("x", 40), ParameterVector("w", 40)


def constant_of(*gates, **options):
    circuit = QuantumCircuit(1)
    for name, angle in gates:
        getattr(circuit, name)(angle, 0)
    return moment_curves(pose(circuit, **options))[0].at(1).value


@pytest.mark.parametrize(("count", "peaks"), [(0, 0), (1, 0), (1, 1), (6, 3), (40, 40)])
def test_the_constant_is_the_formula_at_nearly_its_best_order(count, peaks):
    def at(p):
        cosine = math.comb(p, p // 2) / 2**p
        gaussian = sum(math.log(odd) for odd in range(1, p, 2))
        return math.exp((peaks * math.log(2) - count * math.log(cosine) + gaussian) / p)

    best = min(at(p) for p in range(2, 700, 2))
    assert best * (1 - 1e-12) <= moment_constant(count, peaks * math.log(2)) < 1.005 * best


def test_angles_about_one_axis_merge():
    gates = [("rx", X[0]), ("ry", W[0]), ("ry", X[0]), ("ry", W[1]), ("rx", X[0])]
    assert constant_of(*gates) == pytest.approx(moment_constant(1, math.log(2)))


@pytest.mark.parametrize("seed", range(12))
def test_the_symmetries_that_are_counted_exist(seed):
    rng = np.random.default_rng(seed)
    circuit = QuantumCircuit(1)
    circuit.rx(X[0], 0)
    circuit.ry(X[1], 0)
    for weight, gate in zip(W, rng.permutation(["rx", "ry", "rz"]), strict=False):
        getattr(circuit, gate)(weight, 0)
        if rng.random() < 0.5:
            getattr(circuit, rng.choice(["rx", "ry", "rz"]))(X[0] if rng.random() < 0.7 else 0.4, 0)
    observable = SparsePauliOp(["X", "Z"], [1, seed % 2])
    case = Case(circuit, observable, rng.normal(size=(2, 2)), X[:2], {}, frozenset())
    weights = rng.normal(size=3)
    outputs = case.outputs(weights)
    shifts = sum(
        any(
            np.allclose(case.outputs(weights * flips + shift), outputs)
            for flips in itertools.product((1, -1), repeat=3)
        )
        for shift in itertools.product((0, np.pi), repeat=3)
    )
    problem = pose(circuit, observable=observable)
    count, log_peaks = _apart(problem.cone[0], problem.measured)
    assert 2**count / math.exp(log_peaks) == pytest.approx(shifts / 2 ** (3 - count))


def test_a_shared_weight_is_one_angle_of_higher_degree():
    gates = [gate for j in range(6) for gate in (("rx", X[j]), ("ry", (1 + j % 2) * W[0]))]
    assert constant_of(*gates) == pytest.approx(moment_constant(1, math.log(2 * 9)))


def test_it_needs_rotations():
    circuit = QuantumCircuit(1)
    circuit.append(PauliEvolutionGate(SparsePauliOp(["X", "Z"]), W[0]), [0])
    assert moment_curves(pose(circuit)) == ()


@pytest.mark.parametrize("layers", [1, 3])
def test_it_is_above_the_estimate_where_every_rotation_sees_a_new_input(layers):
    circuit = QuantumCircuit(1)
    for j in range(layers):
        circuit.rx(X[2 * j] + W[2 * j], 0)
        circuit.ry(X[2 * j + 1] + W[2 * j + 1], 0)
    data = np.random.default_rng(0).uniform(0, 2 * np.pi, (100, 2 * layers))
    lower = estimate_rademacher(circuit, data, draws=24, budget=1e9)
    assert lower.value < moment_curves(pose(circuit))[0].at(100).value < 3.3 * lower.value
