"""Each measure from its definition, on Qiskit's state vectors, and the circuits to try them on."""

from itertools import product

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter, ParameterVector
from qiskit.circuit.library import PauliEvolutionGate
from qiskit.quantum_info import SparsePauliOp, Statevector, partial_trace, pauli_basis
from qiskit.transpiler import PassManager

from qiskit_magic_bounds import DiagnosticsAnalysis

OBSERVABLE = SparsePauliOp(["ZI", "XY", "YZ", "ZZ", "II"], [1, -0.7, 0.5, 0.9, 3])


def ansatz(first=0.7, middle=0.0):
    circuit, w = QuantumCircuit(2), ParameterVector("w", 3)
    circuit.u(first, 0.5, 0.1, 0)
    circuit.rx(1.1, 1)
    circuit.ry(w[0], 1)
    circuit.cx(0, 1)
    circuit.rx(2 * w[1] + 0.3, 0)
    circuit.rzz(middle, 0, 1)
    circuit.sx(1)
    circuit.ry(w[2], 0)
    return circuit


def shared():
    circuit, (a, b) = QuantumCircuit(2), ParameterVector("w", 2)
    circuit.ry(a, 0)
    circuit.crx(b, 0, 1)
    circuit.ry(a, 1)
    return circuit


def diagnostics(circuit, **options):
    manager = PassManager([DiagnosticsAnalysis(**options)])
    assert manager.run(circuit) == circuit
    return manager.property_set["diagnostics"]


def state(circuit, values):
    return Statevector(circuit.assign_parameters(values))


def uniform(seed, *shape):
    return np.random.default_rng(seed).uniform(0, 2 * np.pi, shape)


def divergence(fidelities, width, bins):
    counts, edges = np.histogram(np.minimum(fidelities, 1), bins, (0, 1))
    haar, seen = -np.diff((1 - edges) ** (2**width - 1)), counts / len(fidelities)
    return np.sum(seen[seen > 0] * np.log(seen[seen > 0] / haar[seen > 0]))


def meyer_wallach(vector):
    qubits = range(vector.num_qubits)
    reduced = (partial_trace(vector, [j for j in qubits if j != k]) for k in qubits)
    return 2 * (1 - np.mean([rho.purity().real for rho in reduced]))


def fisher_matrix(circuit, weights, inputs=()):
    """Qiskit sorts w and θ around x, so the values are bound by name."""
    names = [p for p in circuit.parameters if not p.name.startswith("x")]
    given = dict(zip([p for p in circuit.parameters if p not in names], inputs, strict=True))

    def at(values):
        return state(circuit, given | dict(zip(names, values, strict=True))).data

    slopes = np.array([at(weights + h) - at(weights - h) for h in 1e-5 * np.eye(len(names))]) / 2e-5
    phases = slopes.conj() @ at(weights)
    return 4 * (slopes.conj() @ slopes.T - np.outer(phases, phases.conj())).real


def entropy(vector, order):
    squares = np.array([vector.expectation_value(p).real for p in pauli_basis(vector.num_qubits)])
    chances = squares[np.abs(squares) > 1e-12] ** 2 / vector.dim
    if order == 1:
        return -np.sum(chances * np.log2(chances)) - vector.num_qubits
    return np.log2(np.sum(chances**order)) / (1 - order) - vector.num_qubits


def slope_variances(value, count, points=3):
    """Integrate over [0, 2π): exactly for single rotations, and else by Gauss's rule."""
    nodes, shares = 0.3 + np.arange(3) * 2 * np.pi / 3, np.full(3, 1 / 3)
    if points > 3:
        nodes, shares = np.polynomial.legendre.leggauss(points)
        nodes, shares = np.pi * (nodes + 1), shares / 2
    grid = np.array([*product(nodes, repeat=count)])
    shares = np.prod([*product(shares, repeat=count)], axis=1)
    slopes = np.array([[value(w + h) - value(w - h) for h in 1e-5 * np.eye(count)] for w in grid])
    return shares @ (slopes / 2e-5) ** 2 - (shares @ slopes / 2e-5) ** 2


def assert_close(estimates, truths, relative=0.08):
    for found, truth in zip(estimates, truths, strict=True):
        assert abs(found.value - truth) <= 4 * (found.error or 0) + 1e-9
        assert (found.error or 0) <= relative * max(truths)


def controlled():
    circuit, w = QuantumCircuit(3), ParameterVector("w", 4)
    circuit.h(0)
    circuit.ry(w[0], 1)
    circuit.crx(w[1], 0, 2)
    circuit.t(2)
    circuit.cx(1, 2)
    circuit.rxx(w[2] * w[0], 0, 1)
    circuit.u(w[3], 0.4, w[1], 2)
    return circuit


def evolving():
    circuit = QuantumCircuit(2)
    circuit.ry(Parameter("w0"), 0)
    terms = SparsePauliOp(["XX", "ZI", "IY"], [1, 0.5, 0.3])
    circuit.append(PauliEvolutionGate(terms, Parameter("w1")), [0, 1])
    return circuit
