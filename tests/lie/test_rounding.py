"""Dimensions are those of the numbers that were meant, whatever rounding did to them."""

import itertools
import math

import numpy as np
import pytest
from qiskit.circuit import Parameter, ParameterVector, QuantumCircuit
from qiskit.circuit.library import HamiltonianGate, PauliEvolutionGate
from qiskit.quantum_info import Pauli, PauliList, SparsePauliOp, random_hermitian, random_unitary

from qiskit_magic_bounds import analyze, dla_growth, lie_algebra
from tests.lie.families import bonds, chain, complete, equivariant, field, label, qaoa, ring
from tests.lie.oracle import closure_dimension

SCALES = [0.1, -0.3, 3, math.pi, -math.sqrt(2), 1 / 7, 1e-9, 2 * math.pi * 5.1e9]


def operator(terms):
    return SparsePauliOp.from_list(terms.items())


def weighted(terms, seed=0):
    rng = np.random.default_rng(seed)
    return {string: rng.normal() for string in terms}


def exact(thing, **options):
    algebra = lie_algebra(thing, **options)
    assert algebra.kind == "exact"
    return algebra.dimension


def starts_at(thing, dimension):
    algebra = lie_algebra(thing)
    assert algebra.lower == dimension <= algebra.dimension
    assert (algebra.kind == "exact") == (algebra.dimension == dimension)


def padded(matrix):
    return np.pad(matrix, (0, 2 ** math.ceil(math.log2(len(matrix))) - len(matrix)))


def spin(levels):
    j = (levels - 1) / 2
    m = j - np.arange(levels)
    raising = np.diag(np.sqrt(j * (j + 1) - m[1:] * (m[1:] + 1)), 1)
    return [padded(raising + raising.T), padded(np.diag(m))]


def rotated(matrices):
    basis = random_unitary(len(matrices[0]), seed=5).data
    return [basis @ matrix @ basis.conj().T for matrix in matrices]


COST = operator(weighted(qaoa(4, complete(4))[1]))


@pytest.mark.parametrize("scale", SCALES)
def test_a_multiple_adds_nothing(scale):
    matrix = random_hermitian(8, seed=2).data
    assert exact([COST, scale * COST, 1j * COST / scale]) == 1
    assert exact([matrix, scale * matrix]) == 1
    assert scale * COST in lie_algebra([COST])
    ising = [operator(terms) for terms in qaoa(3, chain(3))]
    assert exact([scale * (ising[0] + 3 * ising[1]).to_matrix(), ising[1]]) == 9


@pytest.mark.parametrize(
    "time",
    [
        lambda a, b: a,
        lambda a, b: a + 0.01,
        lambda a, b: 0.1 * a + 0.7 * b,
        lambda a, b: a.sin(),
        lambda a, b: a * b + 0.3 * b,
    ],
)
def test_a_time_scale_changes_no_algebra(time):
    whole, by_gates, w = QuantumCircuit(4), QuantumCircuit(4), ParameterVector("w", 12)
    for scale, a, b in zip(SCALES[:6], w[::2], w[1::2], strict=True):
        whole.append(PauliEvolutionGate(COST, scale * time(a, b)), range(4))
        for _, qubits, coupling in COST.to_sparse_list():
            by_gates.rzz(scale * coupling.real * time(a, b), *qubits)
        whole.barrier()
    for circuit in (whole, by_gates):
        assert exact(circuit, inputs=()) == 1
    layers = analyze(whole, inputs=()).layers
    assert {(layer.own, layer.cumulative) for layer in layers} == {(1, 1)}


def test_terms_that_cancel_leave_nothing():
    t, circuit = ParameterVector("t", 2), QuantumCircuit(1)
    for scale in (0.1, 0.2, -0.3):
        circuit.rz(scale * t[0], 0)
    circuit.rx(t[1], 0)
    assert exact(circuit) == 1
    cancelled = SparsePauliOp(["Z"] * 3, [0.1, 0.2, -0.3])
    assert exact([cancelled, "X"]) == 1
    circuit.append(PauliEvolutionGate(cancelled, Parameter("t2")), [0])
    assert exact(circuit, inputs=()) == 1
    starts_at([{"X": 1, "Z": math.cos(math.pi / 2)}, "X"], 1)
    assert exact([{"X": 1e-15}, "Z"]) == exact([{"X": 1, "Z": 1e-9}, "X"]) == 3


def test_a_sum_of_generators_adds_nothing():
    other = operator(weighted(qaoa(4, complete(4))[1], seed=1))
    total = (COST + 0.3 * other).simplify()
    starts_at([COST, other, total], 2)
    algebra = lie_algebra([COST, other])
    assert total in algebra and 1j * total in algebra
    assert total + SparsePauliOp("IIZZ", 1e-8) not in algebra
    x, zz = map(operator, qaoa(12, ring(12)))
    assert exact([x + math.e * zz, x]) == 3 * 12 - 1
    x, zz = map(operator, qaoa(40, ring(40)))
    wide = lie_algebra([x + math.e * zz, x])
    assert wide.lower <= wide.dimension == 3 * 40 - 1


@pytest.mark.parametrize("levels", [3, 4, 5, 6, 8, 16])
def test_a_spin_is_su2(levels):
    starts_at(spin(levels), 3)
    starts_at([SparsePauliOp.from_operator(matrix) for matrix in rotated(spin(levels))], 3)
    circuit = QuantumCircuit(math.ceil(math.log2(levels)))
    for matrix, t in zip(spin(levels), ParameterVector("t", 2), strict=True):
        circuit.append(HamiltonianGate(matrix, t), circuit.qubits)
    algebra = lie_algebra(circuit)
    assert algebra.lower <= 3 <= algebra.dimension


@pytest.mark.parametrize("sums", [qaoa(4, chain(4)), equivariant(3), bonds(4, chain(4), "XYZ")])
def test_a_change_of_basis_changes_no_algebra(sums):
    starts_at(rotated([operator(terms).to_matrix() for terms in sums]), closure_dimension(sums))


def test_gell_mann_matrices_are_su3():
    matrices = [np.diag([1.0, -1, 0]), np.diag([1, 1, -2]) / math.sqrt(3)]
    for a, b in itertools.combinations(np.eye(3), 2):
        matrices += [np.outer(a, b) + np.outer(b, a), np.outer(a, b) - np.outer(b, a)]
    assert exact(map(padded, matrices)) == 8
    starts_at(rotated([*map(padded, matrices)]), 8)


def transfer_chain(n):
    """Perfect state transfer, which is one spin of n levels."""
    hops = {
        label(n, letters, i, i + 1): math.sqrt((i + 1) * (n - 1 - i))
        for i in range(n - 1)
        for letters in ("XX", "YY")
    }
    return [hops, {label(n, "Z", i): i - (n - 1) / 2 for i in range(n)}]


def test_relations_are_found_on_many_qubits():
    starts_at(transfer_chain(14), 3)
    assert dla_growth(transfer_chain, [4, 6, 8]).law == "unknown"


def test_layers_are_not_exact_where_rounding_counts():
    t, circuit = ParameterVector("t", 2), QuantumCircuit(2)
    circuit.rz(t[0], [0, 1])
    circuit.barrier()
    circuit.rx(math.sqrt(2) ** 2 * (1 + 1e-14) * t[1], 0)
    circuit.rx(2 * t[1], 1)
    report = analyze(circuit)
    assert (report.dla.lower, report.dla.dimension, report.dla.kind) == (3, 6, "upper")


def test_generic_coefficients_stay_exact():
    assert exact([random_hermitian(8, seed=seed).data for seed in range(2)]) == 63
    assert exact([field(40, "X"), weighted(qaoa(40, chain(40))[1])]) == 40 * 79
    assert exact([weighted(terms) for terms in bonds(5, chain(5), "XYZ")]) == 255
    anisotropic = [{"IXX": 1, "IYY": 1, "IZZ": math.e}, {"XXI": 1, "YYI": 1, "ZZI": math.e}]
    assert exact(anisotropic) == closure_dimension(anisotropic)
    assert exact([{"IX": 1, "XI": 1 + 1e-7}, {"IZ": 1, "ZI": 1}]) == 6


def test_a_rounded_element_is_a_member():
    algebra = lie_algebra(qaoa(4, chain(4)))
    assert all(element in algebra for element in algebra.basis())
    assert SparsePauliOp(["IIIX", "XIII"], [1, math.sqrt(2)]) not in algebra


def test_i_times_h_is_h():
    labels = ["-iXZ", "ZI", "iIX"]
    matrices = [Pauli(text).to_matrix() for text in labels]
    forms = [labels, PauliList(labels), map(Pauli, labels), map(SparsePauliOp, labels), matrices]
    assert {exact(form) for form in forms} == {closure_dimension([{"XZ": 1}, {"ZI": 1}, {"IX": 1}])}
    assert exact([{"I": 2, "X": 1j}, {"Z": 1, "I": 1j}]) == 3
    assert "-iY" in lie_algebra(["X", "Z"])


def test_expressions_are_told_apart_by_what_they_compute():
    a, b, c = ParameterVector("w", 3)
    for first, second, dimension in [
        (b / (-a) * c, b / (-a * c), 2),
        (a * b, 3 * b * a, 1),
        (a.sin(), a.sin() + 1, 1),
        (a.sin(), (2 * a).sin(), 2),
    ]:
        circuit = QuantumCircuit(2)
        circuit.ry(first, 0)
        circuit.ry(second, 1)
        assert exact(circuit, inputs=()) == dimension
