"""The bounds under noise, against the formulas of docs/proofs/noise.md."""

from itertools import product
from math import hypot, sqrt

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter, ParameterVector
from qiskit.quantum_info import PTM, Choi, Kraus, Pauli, SuperOp, random_quantum_channel

from qiskit_magic_bounds import analyze
from tests.bounds.formulas import (
    bloch_vectors,
    damping,
    feature_map,
    pauli_noise,
    pauli_sum,
    pauli_table,
    rotations,
    times,
)
from tests.bounds.suprema import all_signs, angles, encoded, uniform

LABELS = ["".join(letters) for letters in product("IXYZ", repeat=2)]
OBSERVABLE = pauli_sum({"IZ": 1.5, "II": -0.4})
# After these, a string on qubit 0 can be any on both: the dimension is 4, and the count is 3.
UNIVERSAL = ["IX", "XI", "IZ", "ZI", "XX"] * 4


def ansatz_of(steps):
    """Build a circuit from labels, which are free rotations, and channels on qubit 0."""
    circuit = QuantumCircuit(2)
    for number, step in enumerate(steps):
        if isinstance(step, str):
            circuit.compose(rotations([step], f"w{number:02}"), inplace=True)
        else:
            circuit.append(step, range(step.num_qubits))
    return circuit


def faint(seed, strength, width=1):
    """Give a channel that is not unital, and too faint for attenuation to gain anything."""
    other = SuperOp(random_quantum_channel(2**width, rank=2, seed=seed))
    return Kraus((1 - strength) * SuperOp(np.eye(4**width)) + strength * other)


def remainder(channel, rows=slice(None)):
    """Give ``η`` and ``s`` for some rows of the off-diagonal part of a transfer matrix."""
    side = 2**channel.num_qubits
    whole = PTM(channel).data.real * (1 - np.eye(side**2))
    seen = np.zeros_like(whole)
    seen[rows] = whole[rows]
    norms = [2]
    for part in (whole, seen):
        values, vectors = np.linalg.eigh(Choi(PTM(part)).data)
        absolute = (vectors * np.abs(values)) @ vectors.conj().T
        traced = np.trace(absolute.reshape([side] * 4), axis1=1, axis2=3)
        norms += [np.abs(part).sum(), np.linalg.norm(traced, 2)]
    return min(norms), np.linalg.norm(seen, 2)


def excess_in_report(steps, **options):
    """Give what noise adds to the orbit's ``(1.5·√3 + 0.4)/√m``, in units of ``1.5/√m``."""
    report = analyze(ansatz_of(steps), observable=OBSERVABLE, num_samples=10**4, **options)
    return (100 * report.bounds["orbit"].value - 0.4) / 1.5 - sqrt(3)


def test_twirling_all_at_once():
    # For damping η and s are both the rate, so going order by order only adds the second order.
    steps = [*UNIVERSAL, damping(3e-4), "IY", damping(5e-4), "IZ", "IY"]
    assert excess_in_report(steps) == pytest.approx((3e-4 + 5e-4) * sqrt(4), rel=1e-6)


def test_twirling_order_by_order():
    channels = [faint(seed, 3e-4) for seed in range(3)]
    (eta0, s0), (eta1, s1), (eta2, s2) = map(remainder, channels)
    first_order = s0 + s1 + s2
    second_order = eta1 * eta0 + eta2 * (eta0 + eta1)
    assert first_order + second_order < eta0 + eta1 + eta2
    steps = [*UNIVERSAL, channels[0], "IY", channels[1], "IX", channels[2], "IZ", "IY"]
    expected = (first_order + second_order) * sqrt(4)
    assert excess_in_report(steps) == pytest.approx(expected, rel=1e-6)


def test_damping_before_the_readout_adds_a_constant_and_no_second_order():
    steps = [*UNIVERSAL, damping(3e-4), "IY", damping(5e-4), "IZ", "IY", damping(7e-4)]
    expected = (3e-4 + 5e-4 + 3e-4 * 5e-4) * sqrt(4) + 7e-4
    assert excess_in_report(steps) == pytest.approx(expected, rel=1e-6)


def test_a_channel_that_turns_the_measured_string_brings_earlier_ones_into_the_second_order():
    first, last = faint(0, 3e-4), faint(1, 3e-4)
    (eta0, s0), (eta1, s1) = remainder(first), remainder(last, rows=[3])  # it sees only Z
    assert s0 + s1 + eta1 * eta0 < eta0 + eta1
    found = excess_in_report([*UNIVERSAL, first, "IZ", "IY", last])
    assert found == pytest.approx((s0 + s1 + eta1 * eta0) * sqrt(4), rel=1e-6)


def test_a_small_budget_twirls_all_at_once():
    steps = [*UNIVERSAL, damping(3e-4), "IY", damping(5e-4), "IZ", "IY", damping(7e-4)]
    expected = (3e-4 + 5e-4 + 7e-4) * sqrt(4)
    assert excess_in_report(steps, budget=1e4) == pytest.approx(expected, rel=1e-6)


def test_with_few_samples_an_excess_is_at_most_its_size():
    ansatz = ansatz_of([*UNIVERSAL, damping(3e-4), "IZ", "IY"])
    report = analyze(ansatz, observable="IZ", num_samples=3)
    assert report.bounds["orbit"].value - sqrt(3 / 3) == pytest.approx(3e-4, rel=1e-6)


def test_no_error_at_all_keeps_the_symmetry_of_shared_weights():
    m, data = 6, uniform(6, 2)
    ansatz, (a, b) = QuantumCircuit(2), ParameterVector("w", 2)
    ansatz.rz(a, [0, 1])
    ansatz.append(pauli_noise({"I": 0.996, "X": 0.004}), [0])
    ansatz.append(pauli_noise({"I": 0.998, "Y": 0.002}), [1])
    ansatz.ry(b, [0, 1])
    ansatz.append(pauli_noise({"I": 0.995, "X": 0.005}), [0])
    observable = pauli_sum({"IZ": 1.5, "ZI": 1.5, "II": -0.4})
    report = analyze(angles(2).compose(ansatz), observable=observable, data=data)
    # Without errors both Z turn as one vector. With any, each term has the count 1.
    vectors = all_signs(m) @ bloch_vectors(data).sum(axis=1)
    quiet = 1.5 * np.linalg.norm(vectors, axis=1) + 0.4 * np.abs(all_signs(m).sum(axis=1))
    p = min(0.996 * 0.995, 0.998)
    expected = p * quiet.mean() / m + (1 - p) * (1.5 + 1.5 + 0.4) / sqrt(m)
    assert report.bounds["spectral"].value == pytest.approx(expected, rel=1e-5)


def test_errors_that_commute_with_a_late_input_are_harmless():
    m, data = 6, uniform(6, 1)
    circuit, (a, b) = QuantumCircuit(2), ParameterVector("w", 2)
    circuit.ry(a, 1)
    circuit.append(pauli_noise({"II": 0.9, "XY": 0.06, "XZ": 0.04}), [0, 1])
    circuit.ry(Parameter("x"), 0)
    circuit.rx(b, 0)
    report = analyze(circuit, observable=pauli_sum({"ZZ": 1.5, "II": -0.4}), data=data)
    # Of the strings {Z, X} ⊗ {Z, Y} only ZZ has an expectation, and each commutes with one other.
    harmless = 1.5 * np.linalg.norm(np.cos(data)) / m + 0.4 / sqrt(m)
    expected = 0.96 * harmless + 0.04 * (1.5 * sqrt(2) + 0.4) / sqrt(m)
    assert report.bounds["orbit"].value == pytest.approx(expected)


def test_the_remainder_of_a_channel_that_an_input_crosses_does_not_fall_with_the_samples():
    circuit, channel = QuantumCircuit(2), faint(0, 0.01, width=2)
    circuit.ry(Parameter("theta"), 1)
    circuit.append(channel, [0, 1])
    circuit.ry(Parameter("x"), 0)
    circuit.compose(rotations(UNIVERSAL), inplace=True)
    report = analyze(circuit, observable=OBSERVABLE, num_samples=10**4)
    expected = (1.5 * sqrt(3) + 0.4) / 100 + 1.5 * remainder(channel)[0]
    assert report.bounds["orbit"].value == pytest.approx(expected)


def test_a_wide_encoding_is_twirled_too():
    n, m, rate = 7, 5, 0.04
    data = uniform(m, n)
    clean = angles(n)
    for qubit in range(n - 1, 0, -1):
        clean.crx(2.5, qubit, qubit - 1)
    noisy, twirled = clean.copy(), clean.copy()
    noisy.append(damping(rate), [0])
    twirled.append(Kraus(PTM(np.diag(PTM(damping(rate)).data.diagonal()))), [0])
    idle = "I" * (n - 2)
    circuit = noisy.compose(rotations([idle + axis for axis in UNIVERSAL]))
    report = analyze(circuit, observable=pauli_sum({idle + "IZ": 1.5}), data=data)
    table = pauli_table(encoded(twirled, data), [idle + label for label in LABELS[1:]])
    expected = np.linalg.norm(table) / m + rate * sqrt(3 / m)  # damping has η = rate
    assert report.bounds["orbit"].value == pytest.approx(1.5 * expected)


def squared_axes(steps, strings):
    """Carry the numbers ``u_P`` back through the steps."""
    u = {label: float(label in strings) for label in LABELS}
    for step in reversed(steps):
        if isinstance(step, str):
            turning = [label for label in LABELS if Pauli(label).anticommutes(Pauli(step))]
            u |= {label: max(u[label], u[times(label, step)]) for label in turning}
        else:
            sizes = np.kron(np.eye(4), np.abs(PTM(step).data))
            u = dict(zip(LABELS, (sizes.sum(axis=1) * [*u.values()]) @ sizes, strict=True))
    return np.array([*u.values()])


@pytest.mark.parametrize("terms", [{"IZ": 1.5}, {"IZ": 1.5, "ZX": -0.6}])
@pytest.mark.parametrize(
    "channel",
    [damping(0.6), pauli_noise({"I": 0.7, "X": 0.2, "Z": 0.1})],
    ids=["damping", "Pauli"],
)
def test_attenuation(channel, terms):
    steps = ["YI", "IY", "XX", "ZY", channel, "IY", "YZ", "IX", channel, "IY"]
    data = uniform(5, 4)
    squares = (pauli_table(encoded(feature_map(2), data), LABELS) ** 2).sum(axis=0)

    def least(inner_sum):
        together = hypot(*terms.values()) * sqrt(inner_sum(squared_axes(steps, terms)))
        apart = sum(abs(a) * sqrt(inner_sum(squared_axes(steps, [s]))) for s, a in terms.items())
        return min(together, apart)

    circuit = feature_map(2).compose(ansatz_of(steps))
    report = analyze(circuit, observable=pauli_sum(terms | {"II": -0.4}), data=data)
    on_data = least(lambda u: u @ squares) / 5 + 0.4 / sqrt(5)
    assert report.bounds["orbit"].value == pytest.approx(on_data)
    any_data = (least(lambda u: u[0] + np.sort(u[1:])[-3:].sum()) + 0.4) / 100
    assert report.bounds_at(10**4)["orbit"].value == pytest.approx(any_data)
