"""The variance of the output, against integrals over the weights and over groups."""

from itertools import product

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter, ParameterVector
from qiskit.circuit.library import efficient_su2, qaoa_ansatz, real_amplitudes, z_feature_map
from qiskit.quantum_info import Operator, Pauli, SparsePauliOp
from qiskit_aer import noise
from scipy.linalg import expm
from scipy.stats import special_ortho_group

from qiskit_magic_bounds import MagicBoundsError, gradient_variance, loss_variance
from qiskit_magic_bounds.diagnostics.ensemble import Ensemble
from tests.diagnostics.oracles import OBSERVABLE, ansatz, assert_close, shared, state


def variances(circuit, ranges, inputs=()):
    """Give the variance of the value and of each derivative, by Gauss's rule."""
    nodes, shares = np.polynomial.legendre.leggauss(12 if len(ranges) < 3 else 10)
    lows, highs = np.array(ranges).T
    grid = lows + (highs - lows) * (np.array([*product(nodes, repeat=len(ranges))]) + 1) / 2
    shares = np.prod([*product(shares / 2, repeat=len(ranges))], axis=1)
    shifts = np.vstack((np.zeros(len(ranges)), 1e-6 * np.eye(len(ranges))))
    table = np.array(
        [
            [state(circuit, [*w + h, *inputs]).expectation_value(OBSERVABLE).real for h in shifts]
            for w in grid
        ]
    )
    table[:, 1:] = (table[:, 1:] - table[:, :1]) / 1e-6
    return shares @ (table - shares @ table) ** 2


@pytest.mark.parametrize(
    ("circuit", "limits"),
    [
        (ansatz(), (-np.pi, np.pi)),
        (ansatz(), (-0.1, 0.1)),
        (ansatz(), (0, np.pi)),
        (shared(), None),
    ],
)
def test_variances_are_those_over_the_range(circuit, limits):
    truth = variances(circuit, [limits or (0, 2 * np.pi)] * circuit.num_parameters)
    options = {"observable": OBSERVABLE, "weight_range": limits, "precision": 0.01}
    assert_close([loss_variance(circuit, **options)], truth[:1], 0.015)
    assert_close(gradient_variance(circuit, **options), truth[1:], 0.02)


def test_a_range_for_one_weight_and_data():
    circuit, ranges = ansatz(Parameter("x")), [(0, 2 * np.pi), (1, 1.5), (0, 2 * np.pi)]
    truth = np.mean([variances(circuit, ranges, [x])[0] for x in (0.2, 1.9)])
    options = {"observable": OBSERVABLE, "data": [0.2, 1.9], "precision": 0.01}
    assert_close([loss_variance(circuit, weight_range={"w[1]": (1, 1.5)}, **options)], [truth])


def test_noise_scales_the_variance():
    circuit, model = real_amplitudes(1, reps=0), noise.NoiseModel()
    model.add_all_qubit_quantum_error(noise.depolarizing_error(0.3, 1), "ry")
    assert_close([loss_variance(circuit, noise_model=model)], [0.7**2 / 2])
    with pytest.raises(MagicBoundsError, match="noise"):
        loss_variance(circuit, noise_model=model, deep=True)


def test_a_wide_circuit_is_sampled_only_over_whole_turns():
    circuit, label = real_amplitudes(40, reps=0), "ZZ".rjust(40, "I")
    assert_close([loss_variance(circuit, observable=label, weight_range=(-np.pi, np.pi))], [0.25])
    circuit = efficient_su2(30, reps=12)
    with pytest.raises(MagicBoundsError, match="uniform angles"):
        loss_variance(circuit, weight_range=(0, 1), budget=1e8)


def test_the_deep_limit_outside_the_algebra():
    assert loss_variance(real_amplitudes(4), deep=True).value == pytest.approx(1 / 9)
    circuit, row = z_feature_map(3, reps=1).compose(real_amplitudes(3)), [0.3, 1.1, 2.0]
    start, matrix = state(z_feature_map(3, reps=1), row).data, Pauli("IXZ").to_matrix()
    states = special_ortho_group.rvs(8, 20_000, random_state=0) @ start
    truth = np.einsum("si,ij,sj->s", states.conj(), matrix, states).real.var()
    found = loss_variance(circuit, observable="IXZ", data=[row], deep=True)
    assert found.kind == "exact" and found.value == pytest.approx(truth, rel=0.04)


def test_the_deep_limit_without_data():
    full = loss_variance(z_feature_map(2).compose(efficient_su2(2)), deep=True)
    assert full.kind == "exact" and full.value == pytest.approx(1 / 5)
    circuit = QuantumCircuit(1)
    circuit.rx(Parameter("x"), 0)
    circuit.ry(Parameter("w"), 0)
    found = loss_variance(circuit, deep=True)  # the output is cos x · cos w
    assert found.kind == "estimate"
    assert_close([found], [1 / 4])


def test_the_deep_limit_of_qaoa():
    cost = SparsePauliOp.from_sparse_list([("ZZ", [j, (j + 1) % 4], 1) for j in range(4)], 4)
    mixer = SparsePauliOp.from_sparse_list([("X", [j], 1) for j in range(4)], 4)
    rng, states = np.random.default_rng(0), np.full((4000, 16), 0.25, complex)
    for generator in [cost, mixer] * 60:
        turns = np.array([expm(-1j * np.pi * k / 16 * Operator(generator).data) for k in range(16)])
        states = np.einsum("sij,sj->si", turns[rng.integers(16, size=len(states))], states)
    truth = np.einsum("si,ij,sj->s", states.conj(), cost.to_matrix(), states).real.var()
    circuit = qaoa_ansatz(cost, reps=2)
    found = loss_variance(circuit, observable=cost, deep=True)
    assert found.kind == "exact" and found.value == pytest.approx(truth, rel=0.06)
    with pytest.raises(MagicBoundsError, match="observable is not in it"):
        loss_variance(circuit, deep=True)


def test_the_deep_limit_of_qaoa_over_its_own_period():
    cost = SparsePauliOp.from_sparse_list([("ZZ", [j, (j + 1) % 6], 1) for j in range(6)], 6)
    circuit, options = qaoa_ansatz(cost, reps=3), {"observable": cost, "deep": True}
    for limits in (None, (0, np.pi)):
        found = loss_variance(circuit, weight_range=limits, **options)
        assert found.kind == "exact" and found.value == pytest.approx(4)
    with pytest.raises(MagicBoundsError, match="whole turn"):
        loss_variance(circuit, weight_range=(0, 3), **options)


def test_a_large_conserved_term_hides_no_term_outside_the_algebra():
    weight, circuit = Parameter("w"), QuantumCircuit(2)
    circuit.ry(weight, [0, 1])
    observable = SparsePauliOp(["IY", "YI", "ZZ"], [1e5, 1e5, 1])  # the output is cos² w
    with pytest.raises(MagicBoundsError, match="not in it"):
        loss_variance(circuit, observable=observable, deep=True)


@pytest.mark.parametrize("unit", [1, 1e-19])
def test_the_deep_limit_holds_in_any_unit(unit):
    circuit = real_amplitudes(1, reps=0)
    circuit.rz(0.7, 0)  # the output is cos 0.7 · sin w
    found = loss_variance(circuit, observable=SparsePauliOp("X", unit), deep=True)
    assert found.value / unit**2 == pytest.approx(np.cos(0.7) ** 2 / 2)


def test_a_deep_limit_that_is_the_same_for_all_inputs_draws_none(monkeypatch):
    monkeypatch.setattr(Ensemble, "rows", None)
    found = loss_variance(z_feature_map(3).compose(efficient_su2(3)), deep=True)
    assert (found.kind, found.value) == ("exact", pytest.approx(1 / (2**3 + 1)))


def test_the_deep_limit_is_refused_without_a_theorem():
    x, w, uploading = Parameter("x"), ParameterVector("w", 2), QuantumCircuit(1)
    for weight in w:
        uploading.rx(x, 0)
        uploading.ry(weight, 0)
    tied = QuantumCircuit(1)
    tied.rz(w[0], 0)
    tied.rx(w[1], 0)
    tied.rz(-w[0], 0)
    for circuit, options, cause in [
        (uploading, {}, "without inputs"),
        (tied, {}, "shared"),
        (real_amplitudes(2), {"weight_range": (0, 1)}, "whole turn"),
    ]:
        with pytest.raises(MagicBoundsError, match=f"{cause}.*Leave out deep"):
            loss_variance(circuit, deep=True, **options)
