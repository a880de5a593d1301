"""Best bound / lower estimate, with default options, on models without re-uploading.

The methods were tuned on ``TUNING`` alone. The argument ``tuning`` runs all of those, and names of
models run just them. The targets for the ratio are 1.5 on up to 4 qubits or with shared weights,
and 2.5 for shallow circuits of 5 or 6 qubits. ``MISSED`` names the tuning models above theirs.
"""

import sys
import time
from itertools import combinations, pairwise
from statistics import median

import numpy as np
from qiskit.circuit import ParameterVector, QuantumCircuit
from qiskit.circuit.library import (
    efficient_su2,
    excitation_preserving,
    n_local,
    pauli_two_design,
    real_amplitudes,
    z_feature_map,
    zz_feature_map,
)
from qiskit.quantum_info import SparsePauliOp
from sklearn.datasets import load_iris, load_wine
from sklearn.preprocessing import minmax_scale
from timing import print_table
from workloads import qcnn

import qiskit_magic_bounds

IRIS = np.delete(minmax_scale(load_iris().data), np.s_[::5], axis=0)
WINE = minmax_scale(load_wine().data)


def uniform(m, n, seed=0):
    return np.random.default_rng(seed).uniform(0, np.pi, (m, n))


def zz(n, reps=1):
    return zz_feature_map(n, reps=reps)


def angles(n):
    return n_local(n, "ry", [], reps=0, parameter_prefix="x")


def alternating(n, reps, edges=None, shared=True):
    """ZZ on the edges, then X on the qubits, with a weight for each layer or for each gate."""
    circuit, weights = QuantumCircuit(n), iter(ParameterVector("w", 1000))
    for _ in range(reps):
        gamma, beta = next(weights), next(weights)
        for edge in edges or pairwise(range(n)):
            circuit.rzz(gamma if shared else next(weights), *edge)
        for qubit in range(n):
            circuit.rx(beta if shared else next(weights), qubit)
    return circuit


def with_fields(n, reps):
    """Each layer has one weight for all RY, one for all RZ and one for all RZZ."""
    circuit, weights = QuantumCircuit(n), iter(ParameterVector("w", 1000))
    for _ in range(reps):
        circuit.ry(next(weights), range(n))
        circuit.rz(next(weights), range(n))
        circuit.rzz(next(weights), range(n - 1), range(1, n))
    circuit.ry(next(weights), range(n))
    return circuit


def conserving(n, reps):
    return excitation_preserving(n, entanglement="linear", reps=reps)


def heisenberg(n, reps):
    circuit, weights = QuantumCircuit(n), iter(ParameterVector("w", 1000))
    for _ in range(reps):
        for qubit in (*range(0, n - 1, 2), *range(1, n - 1, 2)):
            weight = next(weights)
            for gate in (circuit.rxx, circuit.ryy, circuit.rzz):
                gate(weight, qubit, qubit + 1)
    return circuit


def controlled(n, reps):
    circuit, weights = QuantumCircuit(n), iter(ParameterVector("w", 1000))
    for _ in range(reps):
        for qubit in range(n):
            circuit.ry(next(weights), qubit)
        for edge in pairwise(range(n)):
            circuit.crx(next(weights), *edge)
    return circuit


def tree(n):
    """Two rotations and a CX for each pair, halving the qubits until the last is left."""
    circuit, weights = QuantumCircuit(n), iter(ParameterVector("w", 1000))
    live = list(range(n))
    while len(live) > 1:
        for a, b in zip(live[::2], live[1::2], strict=True):
            circuit.ry(next(weights), a)
            circuit.ry(next(weights), b)
            circuit.cx(a, b)
        live = live[1::2]
    circuit.ry(next(weights), n - 1)
    return circuit


def mean_of(letter, n):
    return SparsePauliOp.from_sparse_list([(letter, [q], 1 / n) for q in range(n)], n)


def ring(n):
    return [(q, (q + 1) % n) for q in range(n)]


def su2(n, reps, **options):
    return efficient_su2(n, reps=reps, **options)


def real(n, reps, **options):
    return real_amplitudes(n, reps=reps, **options)


ZERO = SparsePauliOp(["III", "IIZ", "IZI", "IZZ"], [0.25] * 4)
STAR = [(0, 1), (0, 2), (0, 3), (3, 4)]
COMPLETE = list(combinations(range(4), 2))

#: name: (feature map, ansatz, observable, data)
TUNING = {
    "iris": (zz(4), real(4, 3), "ZZZZ", IRIS),
    "iris-su2": (zz(4), su2(4, 3), "ZZZZ", IRIS),
    "pair": (zz(2, 2), real(2, 3), "ZZ", uniform(20, 2)),
    "ising": (angles(5), alternating(5, 3, shared=False), "IIXII", uniform(200, 5)),
    "shallow": (zz(6), real(6, 2), "IIIIIZ", uniform(200, 6)),
    "real-2-1": (zz(2, 2), real(2, 1), "ZZ", uniform(40, 2)),
    "real-3-1": (z_feature_map(3, reps=1), real(3, 1), "ZZZ", uniform(50, 3)),
    "real-3-2": (zz(3), real(3, 2), "IIZ", uniform(100, 3)),
    "real-4-1": (zz(4), real(4, 1), "ZZZZ", IRIS),
    "real-4-2": (zz(4), real(4, 2), "ZZZZ", uniform(150, 4)),
    "real-4-2-local": (zz(4), real(4, 2), "IIIZ", uniform(150, 4)),
    "su2-3-1": (zz(3), su2(3, 1), "ZZZ", uniform(100, 3)),
    "su2-4-1": (zz(4), su2(4, 1), "ZZZZ", uniform(100, 4)),
    "su2-4-2-local": (zz(4), su2(4, 2), "IIIZ", uniform(100, 4)),
    "su2-4-2-linear": (zz(4), su2(4, 2, entanglement="linear"), "ZZZZ", uniform(100, 4)),
    "su2-4-1-ring": (zz(4), su2(4, 1, entanglement="circular"), "ZZZZ", IRIS),
    "su2-4-3-local": (zz(4), su2(4, 3), "IIIZ", uniform(100, 4)),
    "real-4-3-local": (zz(4, 2), real(4, 3), "IIIZ", uniform(200, 4)),
    "cz-4-2-full": (zz(4), n_local(4, ["ry", "rz"], "cz", reps=2), "ZZZZ", uniform(100, 4)),
    "cz-4-3": (zz(4), n_local(4, "ry", "cz", "circular", reps=3), "ZZZZ", uniform(100, 4)),
    "fixed-3-2": (zz(3), n_local(3, ["ry", "t"], "cx", reps=2), "ZZZ", uniform(100, 3)),
    "fixed-4-1": (zz(4), n_local(4, "ry", "ch", "linear", reps=1), "ZZZZ", uniform(100, 4)),
    "controlled-4-2": (zz(4), controlled(4, 2), "ZZZZ", uniform(100, 4)),
    "qaoa-4-2-fields": (zz(4), with_fields(4, 2), "IIZZ", uniform(100, 4)),
    "qaoa-5-2-star": (zz(5), alternating(5, 2, STAR), "ZZZZZ", uniform(100, 5)),
    "conserving-5-2": (zz(5), conserving(5, 2), "IIZZI", uniform(100, 5)),
    "sum-5-2": (zz(5), real(5, 2), mean_of("Z", 5), uniform(100, 5)),
    "su2-6-2-local": (zz(6), su2(6, 2), "IIIIIZ", uniform(200, 6)),
    "real-6-2-global": (zz(6), real(6, 2), "ZZZZZZ", uniform(200, 6)),
    "real-5-3": (zz(5), real(5, 3), "ZZZZZ", uniform(200, 5)),
    "su2-5-1": (zz(5), su2(5, 1), "ZZZZZ", uniform(200, 5)),
    "su2-6-1": (zz(6), su2(6, 1), "ZZZZZZ", uniform(150, 6, 7)),
    "real-6-1": (zz(6), real(6, 1), "ZZZZZZ", uniform(200, 6)),
    "qaoa-4-1": (zz(4), alternating(4, 1, ring(4)), mean_of("Z", 4), uniform(100, 4)),
    "qaoa-4-2": (zz(4), alternating(4, 2), "IIZZ", uniform(100, 4)),
    "qaoa-4-3": (angles(4), alternating(4, 3, COMPLETE), "ZZZZ", uniform(100, 4)),
    "qaoa-5-4": (zz(5), alternating(5, 4, ring(5)), mean_of("X", 5), uniform(150, 5)),
    "conserving-5-3": (zz(5), conserving(5, 3), "IIIIZ", uniform(150, 5)),
    "conserving-4-2": (zz(4), conserving(4, 2), "IIZZ", uniform(100, 4)),
    "heisenberg-4-2": (zz(4), heisenberg(4, 2), "IIIZ", uniform(100, 4)),
    "tree-4": (zz(4), tree(4), "ZIII", uniform(100, 4)),
    "controlled-3-2": (zz(3), controlled(3, 2), "ZII", uniform(80, 3)),
    "projector-3-2": (zz(3), su2(3, 2), ZERO, uniform(80, 3)),
    "sum-4-1": (zz(4), real(4, 1), mean_of("Z", 4), uniform(100, 4)),
}

MISSED = ["su2-6-2-local", "real-6-2-global", "su2-4-2-linear", "su2-4-3-local", "controlled-4-2"]

HELD_OUT = {
    "su2-2-1": (zz(2), su2(2, 1), "IZ", IRIS[:, 2:]),
    "su2-2-3": (zz(2), su2(2, 3), "ZZ", uniform(300, 2, 1)),
    "real-3-3": (zz(3, 2), real(3, 3), "ZZZ", WINE[:, :3]),
    "real-3-1-full": (zz(3), real(3, 1, entanglement="full"), "ZII", uniform(60, 3, 2)),
    "real-4-1-ring": (zz(4, 2), real(4, 1, entanglement="circular"), "ZZZZ", WINE[:, 4:8]),
    "real-4-2-linear": (angles(4), real(4, 2, entanglement="linear"), "ZIII", uniform(90, 4, 3)),
    "real-4-5": (zz(4), real(4, 5), "IIIZ", uniform(250, 4, 4)),
    "su2-3-2": (z_feature_map(3), su2(3, 2), mean_of("Z", 3), WINE[:, 6:9]),
    "su2-4-2": (zz(4), su2(4, 2), "ZZZZ", WINE[:, :4]),
    "cz-4-2": (zz(4), n_local(4, "ry", "cz", "linear", reps=2), "IZZI", uniform(120, 4, 5)),
    "design-4-2": (zz(4), pauli_two_design(4, reps=2, seed=1), "ZZZZ", IRIS),
    "real-5-2": (zz(5), real(5, 2), "IIIIZ", WINE[:, :5]),
    "real-5-1": (angles(5), real(5, 1), "ZZZZZ", uniform(300, 5, 6)),
    "su2-6-1-linear": (zz(6), su2(6, 1, entanglement="linear"), "ZIIIII", WINE[:, 3:9]),
    "real-6-2": (zz(6), real(6, 2), "IIZIII", WINE[:, :6]),
    "ising-6-2": (zz(6), alternating(6, 2, shared=False), "IIZZII", uniform(150, 6, 8)),
    "qaoa-3-2": (angles(3), alternating(3, 2, ring(3)), "IIZ", uniform(50, 3, 9)),
    "qaoa-5-2": (angles(5), alternating(5, 2), mean_of("Z", 5), uniform(120, 5, 10)),
    "qaoa-4-5": (zz(4), alternating(4, 5), "IIIZ", IRIS),
    "conserving-4-1": (angles(4), conserving(4, 1), "IZII", uniform(80, 4, 11)),
    "conserving-6-3": (zz(6), conserving(6, 3), "IIIZII", uniform(120, 6, 12)),
    "heisenberg-5-3": (angles(5), heisenberg(5, 3), "IIIZZ", uniform(100, 5, 13)),
    "qcnn-4": (QuantumCircuit(4), qcnn(4), "ZIII", uniform(70, 4, 14)),  # with its own encoding
    "controlled-4-1": (angles(4), controlled(4, 1), "ZIII", WINE[:, 9:]),
    "projector-3-1": (zz(3, 2), real(3, 1), ZERO, uniform(100, 3, 15)),
}


def measure(name, ratios):
    feature_map, ansatz, observable, data = (TUNING | HELD_OUT)[name]
    circuit = feature_map.compose(ansatz)
    start = time.process_time()
    best = qiskit_magic_bounds.analyze(circuit, observable=observable, data=data).best
    seconds = time.process_time() - start
    lower = qiskit_magic_bounds.estimate_rademacher(circuit, data, observable=observable)
    ratios.append(best.value / lower.value)
    sizes = circuit.num_qubits, circuit.num_parameters - data.shape[1], len(data)
    estimate = f"{lower.value:.4f} ± {lower.error:.4f}"
    return name, *sizes, estimate, best.digits(), f"{ratios[-1]:.2f}", f"{seconds:.1f}"


def table(title, names):
    print(f"{title}\n")
    ratios = []
    header = ["Model", "Qubits", "Weights", "Samples", "Estimate", "Bound", "Ratio", "Seconds"]
    print_table(header, (measure(name, ratios) for name in names))
    print(f"Median ratio {median(ratios):.2f}, largest {max(ratios):.2f}.\n")


if __name__ == "__main__":
    if sys.argv[1:]:
        table("Chosen models", list(TUNING) if sys.argv[1] == "tuning" else sys.argv[1:])
    else:
        table("Five of the models used for tuning", list(TUNING)[:5])
        table("The tuning models that miss their targets", MISSED)
        table("Models held out from tuning", HELD_OUT)
