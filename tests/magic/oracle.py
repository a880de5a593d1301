"""The paper's definitions on dense matrices, from Qiskit's superoperators alone."""

import math
from functools import cache

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit.quantum_info import Kraus, SuperOp, pauli_basis, random_unitary
from qiskit_aer.noise import (
    amplitude_damping_error,
    coherent_unitary_error,
    depolarizing_error,
    pauli_error,
)

INF = math.inf
ORDERS = [(1, INF), (1, 1), (0.5, 2), (1.5, 3), (2, 2), (4, 2), (3, INF), (7, 0.5), (INF, 1)]


@cache
def _basis(width):
    if not width:
        return np.ones((1, 1))
    return np.array([matrix.ravel("F") for matrix in pauli_basis(width).to_matrix(array=True)])


def transfer(thing):
    channel = SuperOp(thing)
    n_in, n_out = (size.bit_length() - 1 for size in channel.dim)
    matrix = (_basis(n_out).conj() @ channel.data @ _basis(n_in).T).real / 2**n_out
    return np.where(np.abs(matrix) < 1e-13, 0, matrix)


def _mean(rows, q):
    return rows.max() if q == INF else np.mean(rows**q) ** (1 / q)


def group_norm(matrix, p, q, unital=False):
    return path([matrix], p, q, unital)


def path(matrices, p, q, unital=False):
    matrices = [np.abs(matrix[1:, 1:] if unital else matrix) for matrix in matrices]
    sums = np.ones(matrices[0].shape[1])
    for matrix in matrices:
        sums = (matrix * sums).max(1) if p == INF else matrix**p @ sums
    return _mean(sums if p == INF else sums ** (1 / p), q)


def random_channel(n_in, n_out, seed, count=3):
    count = max(count, 2 ** max(0, n_in - n_out))
    isometry = random_unitary(count * 2**n_out, seed=seed).data[:, : 2**n_in]
    return Kraus(list(isometry.reshape(count, 2**n_out, 2**n_in)))


_CLIFFORD = {"h": 1, "s": 1, "sx": 1, "cx": 2, "cz": 2, "swap": 2, "ecr": 2}
_FIXED = {"t": 1, "cs": 2, "ch": 2, "ccx": 3}
_TURNING = {"rx": 1, "ry": 1, "rz": 1, "p": 1, "rzz": 2, "rzx": 2, "crx": 2, "cp": 2}


def random_layer(width, rng, size=6, free=False, noise=None):
    """Draw gates. ``noise`` is ``None``, ``"unital"`` or ``"any"``."""
    circuit = QuantumCircuit(width)
    for _ in range(size):
        family = (_CLIFFORD, _CLIFFORD, _FIXED, _TURNING, _TURNING, _TURNING)[rng.integers(6)]
        name = rng.choice([name for name, needed in family.items() if needed <= width])
        qubits = rng.choice(width, family[name], replace=False).tolist()
        angles = [rng.uniform(-3, 3)] if family is _TURNING else []
        if angles and free and rng.random() < 0.7:
            angles = [Parameter(f"w[{rng.integers(10**9)}]") + rng.choice([0, np.pi / 2, 0.3])]
        getattr(circuit, name)(*angles, *qubits)
        if noise and rng.random() < 0.5:
            error = _random_error(rng, min(2, len(qubits)), noise)
            circuit.append(error, qubits[: error.num_qubits])
    return circuit


def _random_error(rng, width, noise):
    kind, rate = rng.integers(5 if noise == "any" else 3), rng.uniform(0.05, 0.4)
    if kind == 0:
        return depolarizing_error(rate, width)
    if kind == 1:
        return pauli_error([("I" * width, 1 - rate), ("XY"[:width], rate)])
    if kind == 2:
        return coherent_unitary_error(random_unitary(2, seed=rng)).compose(
            depolarizing_error(rate, 1)
        )
    if kind == 3:
        return amplitude_damping_error(rate)
    return random_channel(width, width, rng).to_instruction()


def joined(layers):
    circuit = QuantumCircuit(layers[0].num_qubits)
    for layer in layers:
        circuit.compose(layer, inplace=True)
        circuit.barrier()
    return circuit


def draw_values(circuit, rng):
    """Favour the angles at which norms peak."""
    peaks = rng.random() < 0.5
    return {
        parameter: rng.integers(8) * np.pi / 4 if peaks else rng.uniform(-7, 7)
        for parameter in circuit.parameters
    }


def bound(circuit, values):
    return circuit.assign_parameters(values, strict=False)
