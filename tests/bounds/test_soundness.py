import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter, ParameterVector
from qiskit.circuit.library import RYGate
from qiskit.quantum_info import SparsePauliOp
from qiskit_aer import noise

from qiskit_magic_bounds import analyze, estimate_rademacher
from tests.bounds.soundness import (
    attained,
    below_the_estimate,
    below_the_exact_complexity,
    violations,
)
from tests.models import reuploading_circuit
from tests.simulate.cases import FEATURES, Case

SEEDS = st.integers(0, 2**20)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(SEEDS)
def test_no_bound_is_below_the_exact_complexity(seed):
    assert below_the_exact_complexity(seed) == {}


@settings(derandomize=True, deadline=None, max_examples=15)
@given(SEEDS)
def test_no_bound_is_below_the_lower_estimate(seed):
    assert below_the_estimate(seed) == {}


@pytest.mark.parametrize("feature", FEATURES)
def test_each_kind_of_model_alone(feature):
    assert [below_the_exact_complexity(seed, [feature]) for seed in (1, 2)] == [{}, {}]
    assert below_the_estimate(1, [feature]) == {}


@pytest.mark.parametrize(("name", "inputs"), [("x", None), ("feature", None), ("t", ["t"])])
def test_an_input_is_never_taken_for_a_weight(name, inputs):
    """With its input taken for a weight, this is one qubit's channel, and R ≤ √(2/m)."""
    circuit = reuploading_circuit(name, repetitions=8)
    data = np.random.default_rng(0).uniform(0, 2 * np.pi, 100)
    lower = estimate_rademacher(circuit, data, inputs=[name], draws=16, budget=1e9)
    assert lower.value - 3 * lower.error > np.sqrt(3 / 100)
    report = analyze(circuit, inputs=inputs, num_samples=100)
    assert violations(report, lower.value - 3 * lower.error) == {}
    assert {"orbit", "spectral", "dla_covering", "magic_product"} <= report.skipped.keys()


def test_the_states_of_a_noisy_encoding_are_not_the_noiseless_ones():
    """Without the coherent error the inputs only turn a phase, and all the states are equal."""
    circuit, x, w = QuantumCircuit(1), Parameter("x"), ParameterVector("w", 2)
    circuit.p(0.3, 0)
    circuit.rz(x, 0)
    circuit.ry(w[0], 0)
    circuit.rx(w[1], 0)
    errors = {"p": noise.coherent_unitary_error(RYGate(1.4).to_matrix())}
    data = np.linspace(0, 2 * np.pi, 6, endpoint=False)[:, None]
    case = Case(circuit, SparsePauliOp("Z"), data, [x], errors, frozenset())
    # The weights can measure along any axis, so the best is the length of the Bloch vectors' sum.
    bloch = np.hstack(
        (np.sin(1.4) * np.cos(data), np.sin(1.4) * np.sin(data), np.cos(1.4) + 0 * data)
    )
    signs = np.array(list(itertools.product((1, -1), repeat=6)))
    truth = np.linalg.norm(signs @ bloch, axis=1).mean() / 6
    assert analyze(circuit, data=data).best.value < truth
    report = analyze(circuit, data=data, **case.options)
    assert violations(report, truth) == {}
    assert report.best.value < 1.2 * truth
    assert attained(case) == pytest.approx(truth, rel=1e-4)
