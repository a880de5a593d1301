"""Small models and data that several test files use."""

import numpy as np
from qiskit import QuantumCircuit, transpile
from qiskit.circuit import Parameter
from qiskit.circuit.library import real_amplitudes, z_feature_map, zz_feature_map
from qiskit.quantum_info import Operator
from qiskit.transpiler import CouplingMap, generate_preset_pass_manager
from qiskit_machine_learning.kernels import FidelityStatevectorKernel
from qiskit_machine_learning.neural_networks import EstimatorQNN
from qiskit_machine_learning.optimizers import OptimizerResult

from tests.ml.tutorials import (
    estimator,
    ra,
    rotation,
    sampler,
)

TEACHER = np.array([0.9, -0.4, 2.2, 0.7])


def stay_at(weights):
    """An optimizer that ends at the given weights."""

    def minimize(fun, x0, jac=None, bounds=None):
        result = OptimizerResult()
        result.x = np.array(weights, float)
        return result

    return minimize


def pair(**options):
    return estimator(z_feature_map(2, reps=1), ra(2, 1), **options)


def pair_values(rows, weights):
    """⟨ZZ⟩ of ``pair`` by dense matrices."""
    first, second = (np.stack((np.ones(len(rows)), np.exp(2j * x))) for x in rows.T)
    states = np.einsum("bs,as->bas", second, first).reshape(4, -1) / 2
    return [1, -1, -1, 1] @ np.abs(Operator(ra(2, 1).assign_parameters(weights)).data @ states) ** 2


def pair_data(count, seed=0, flips=0.03):
    rng = np.random.default_rng(seed)
    rows = rng.uniform(0, np.pi, (count, 2))
    return rows, np.sign(pair_values(rows, TEACHER)) * np.where(rng.random(count) < flips, -1, 1)


def line_data(count, seed=0):
    rows = np.random.default_rng(seed).uniform(-np.pi, np.pi, (count, 1))
    return rows, np.sign(np.sin(rows[:, 0]))


def line_sampler(**options):
    return sampler(rotation("ry", "x"), rotation("ry", "w"), **options)


def blobs(count, classes=2, seed=0, flips=0.0):
    rng = np.random.default_rng(seed)
    index = np.arange(count) % classes
    rows = np.array([[0, 0], [np.pi / 2, 0], [0, np.pi / 2]])[index] + rng.normal(
        0, 0.1, (count, 2)
    )
    return rows, np.array(["b", "a", "c"])[
        np.where(rng.random(count) < flips, 1 - index % 2, index)
    ]


def kernel(**options):
    return FidelityStatevectorKernel(feature_map=z_feature_map(2, reps=1), **options)


def line_network(kind=EstimatorQNN, **options):
    circuit, x, w = QuantumCircuit(1), Parameter("x"), Parameter("w")
    circuit.ry(x, 0)
    circuit.ry(w, 0)
    return kind(circuit=circuit, input_params=[x], weight_params=[w], **options)


def codes(check, severity=None):
    return {f.code for f in check.findings if severity in (None, f.severity)}


def on_a_line(layout):
    line = CouplingMap.from_line(4)
    return generate_preset_pass_manager(1, coupling_map=line, initial_layout=layout)


BASIS = ["cx", "rz", "sx", "x"]


def three_qubits():
    feature_map, ansatz = zz_feature_map(3, reps=1), real_amplitudes(3, reps=1)
    names = {"input_params": feature_map.parameters, "weight_params": ansatz.parameters}
    return feature_map.compose(ansatz), names


def laid_out(circuit, layout, width=5):
    line = CouplingMap.from_line(width)
    return transpile(
        circuit, coupling_map=line, basis_gates=BASIS, initial_layout=layout, seed_transpiler=1
    )
