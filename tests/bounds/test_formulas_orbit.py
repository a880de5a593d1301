"""The ``orbit`` bound, against the formulas of docs/proofs/orbit.md."""

from math import hypot, sqrt

import numpy as np
import pytest
from qiskit.quantum_info import Pauli, SparsePauliOp

from qiskit_magic_bounds import analyze
from tests.bounds.formulas import feature_map, pauli_sum, pauli_table, reached, rotations
from tests.bounds.suprema import alternating, encoded, on_qubits, uniform


def count_in_report(ansatz, observable):
    """Solve ``R = (1.5·√count + 0.4)/√m`` for the count."""
    shifted = 1.5 * SparsePauliOp(observable) - 0.4 * SparsePauliOp("I" * ansatz.num_qubits)
    found = analyze(ansatz, observable=shifted, num_samples=10**4).bounds["orbit"]
    return ((found.value * 100 - 0.4) / 1.5) ** 2


@pytest.mark.parametrize("radical", [0, 1])
def test_without_data_the_span_limits_the_count(radical):
    # Three qubits are fully controlled. The fourth enters only through Z, or not at all.
    axes = ["IIIX", "IIXI", "IXII", "IIIZ", "IIZI", "IZII", "IIZZ", "IZZI"] + ["ZZII"] * radical
    assert count_in_report(rotations(axes * 5), "IIZI") == pytest.approx(2 ** (3 + radical) - 1)


def test_without_data_anticommuting_strings_limit_the_count():
    axes = ["IYII", "IIIY", "YIII", "IIXX", "XXII", "IYYI"]
    strings = [Pauli(label) for label in reached("IZIZ", axes)]
    most = max(sum(first.commutes(second) for second in strings) for first in strings)
    assert count_in_report(rotations(axes), "IZIZ") == pytest.approx(most)


@pytest.mark.parametrize(("ring", "copies"), [(False, 1), (True, 2)])
def test_without_data_free_fermions_limit_the_count(ring, copies):
    edges = [(q, (q + 1) % 5) for q in range(4 + ring)]
    ansatz = alternating(5, 6, edges, shared=False)
    assert count_in_report(ansatz, on_qubits("X", [2], 5)) == pytest.approx(copies * 10 // 2)


@pytest.mark.parametrize(
    ("axes", "scale"),
    [
        (["IZ", "IY", "ZI", "YI"], 1.5 + 0.4),
        (["IX", "XI", "IZ", "ZI", "XX"] * 4, hypot(1.5, 0.4) * sqrt(3)),
    ],
    ids=["apart", "together"],
)
def test_without_data_a_sum_takes_the_better_grouping(axes, scale):
    report = analyze(rotations(axes), observable=pauli_sum({"IZ": 1.5, "ZI": -0.4}))
    assert report.bounds_at(10**4)["orbit"].value == pytest.approx(scale / 100)


@pytest.mark.parametrize(
    ("axes", "winner"),
    [(["IIY", "YII", "XIX", "IIZ", "ZII"] * 3, "together")],
)
def test_on_data_the_count_is_the_sum_of_squared_expectations(axes, winner):
    terms, data = {"IIZ": 1.5, "ZII": -0.4}, uniform(5, 6)
    states = encoded(feature_map(3), data)

    def root(strings):
        return np.linalg.norm(pauli_table(states, strings))

    sets = {label: reached(label, axes) for label in terms}
    totals = {
        "together": hypot(*terms.values()) * root(set().union(*sets.values())),
        "apart": sum(abs(size) * root(sets[label]) for label, size in terms.items()),
    }
    assert min(totals, key=totals.get) == winner
    circuit = feature_map(3).compose(rotations(axes))
    report = analyze(circuit, observable=pauli_sum(terms | {"III": -0.3}), data=data)
    assert report.bounds["orbit"].value == pytest.approx(totals[winner] / 5 + 0.3 / sqrt(5))
