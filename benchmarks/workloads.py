"""Circuits of the kinds that people bring, each in a small and a large size."""

import numpy as np
import rustworkx
from qiskit import QuantumCircuit, transpile
from qiskit.circuit import ParameterVector, library
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.quantum_info import SparsePauliOp
from qiskit.synthesis import synth_qft_full
from qiskit.transpiler import CouplingMap


def encoded(ansatz):
    return library.z_feature_map(ansatz.num_qubits, reps=1).compose(ansatz)


def qaoa(width, depth=3):
    edges = rustworkx.undirected_gnm_random_graph(width, 3 * width // 2, seed=1).edge_list()
    cost = SparsePauliOp.from_sparse_list([("ZZ", edge, 1) for edge in edges], width)
    return encoded(library.qaoa_ansatz(cost, reps=depth))


def trotter(width, depth=10):
    """Fixed steps of a Heisenberg chain between two trainable layers."""
    circuit = library.real_amplitudes(width, reps=0)
    for _ in range(depth):
        for qubit in [*range(0, width - 1, 2), *range(1, width - 1, 2)]:
            for rotate in (circuit.rxx, circuit.ryy, circuit.rzz):
                rotate(0.2, qubit, qubit + 1)
    return encoded(circuit.compose(library.real_amplitudes(width, reps=0, parameter_prefix="φ")))


def qft(width):
    first, last = (library.real_amplitudes(width, reps=0, parameter_prefix=p) for p in "θφ")
    return encoded(first.compose(synth_qft_full(width)).compose(last))


def ucc(width):
    """Double excitations under the Jordan-Wigner map, eight strings for each weight."""
    rng, operators = np.random.default_rng(2), []
    strings = ["XXXY", "XXYX", "XYXX", "YXXX", "YYYX", "YYXY", "YXYY", "XYYY"]
    signs = [1, 1, -1, -1, -1, -1, 1, 1]
    for _ in range(4 * width):
        a, b, c, d = sorted(rng.choice(width, 4, replace=False).tolist())
        between = [*range(a + 1, b), *range(c + 1, d)]
        terms = [
            (string + "Z" * len(between), [a, b, c, d, *between], sign / 8)
            for string, sign in zip(strings, signs, strict=True)
        ]
        operators.append(SparsePauliOp.from_sparse_list(terms, width))
    return encoded(library.evolved_operator_ansatz(operators))


def qcnn(width):
    circuit, active = QuantumCircuit(width), list(range(width))
    weights = iter(ParameterVector("θ", 12 * width))
    while len(active) > 1:
        pairs = [*zip(active[::2], active[1::2], strict=True)]
        for a, b in [*pairs, *zip(active[1:-1:2], active[2::2], strict=True), *pairs]:
            circuit.rz(-np.pi / 2, b)
            circuit.cx(b, a)
            circuit.rz(next(weights), a)
            circuit.ry(next(weights), b)
            circuit.cx(a, b)
            circuit.ry(next(weights), b)
        active = active[1::2]
    return encoded(circuit)


def quantum_volume(width):
    first, last = (library.real_amplitudes(width, reps=0, parameter_prefix=p) for p in "θφ")
    return encoded(first.compose(library.quantum_volume(width, seed=3)).compose(last))


def device(width):
    return GenericBackendV2(width, coupling_map=CouplingMap.from_line(width), seed=4)


def on_device(width):
    circuit = encoded(library.efficient_su2(width, reps=3))
    return transpile(circuit, device(width), seed_transpiler=0)


#: For each family, its builder and its two widths. The last one is analysed under noise.
WORKLOADS = {
    "QAOA": (qaoa, 6, 100),
    "Trotter steps": (trotter, 4, 60),
    "QFT": (qft, 5, 50),
    "UCC": (ucc, 6, 12),
    "QCNN": (qcnn, 8, 128),
    "quantum volume": (quantum_volume, 4, 24),
    "noisy device": (on_device, 4, 60),
}
