"""The bounds from a Rademacher complexity: margin, lipschitz and magic."""

import math
from dataclasses import replace

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.quantum_info import SparsePauliOp
from scipy import stats

from qiskit_magic_bounds import analyze
from qiskit_magic_bounds.ml import certify
from tests.ml.formulas import (
    CLASSIFIERS,
    DELTA,
    REGRESSORS,
    SIGN,
    assert_bound,
    deviation,
    each,
    pauli_sum,
    ry_encoding,
)

WEIGHTS = [0.86]
# A twentieth of the method's share is kept for the failure of drawn signs.
SHARE = 0.08 * 19 / 20


def complexity(model, of_observable):
    """Give the complexity of what the loss sees, from that of each traceless observable."""
    observables = model.observables
    if not model.labelled:
        observables = observables[-1:]
    elif len(observables) == 2:
        observables = [observables[0] - observables[1]]
    values = []
    for observable in observables:
        terms = [term for term in observable.simplify().to_list() if set(term[0]) != {"I"}]
        values.append(of_observable(SparsePauliOp.from_list(terms)))
    return values[0] if len(values) == 1 else 2 * sum(values)


def report(model, rows, observable=None, **options):
    circuit = ry_encoding(model.ansatz.num_qubits).compose(model.ansatz)
    return analyze(circuit, observable=observable, data=rows, **options)


def magic_complexity(model, level, count):
    factor = 2**level * math.sqrt(8 * model.ansatz.num_qubits / count)
    return complexity(model, lambda observable: factor * np.abs(observable.coeffs).sum())


def ramp_starts(model):
    """Give the margins at which the ramp may start, each with the chance that noise beats it."""
    rivals = len(model.centres) - 1
    if model.shots:
        return [
            (z / math.sqrt(model.shots), rivals * math.exp(-(z**2) / 2)) for z in (2.5, 3, 3.5, 4)
        ]
    if model.sigma:
        return [(z * model.lead_sigma, rivals * stats.norm.sf(z)) for z in (2, 2.5, 3, 3.5)]
    return [(0, 0)]


def ramp_bound(model, outputs, labels, rademacher, delta, *, deviations):
    """Apply inequality (A) of setting.md, with one deviation, or (B), with two, to each ramp."""
    own, rivals = model.own_and_rivals(outputs, labels)
    margins, starts = own - rivals.max(axis=1), ramp_starts(model)
    largest = np.abs(model.ranges).max() if model.signed else np.ptp(model.ranges)
    confidence = deviations * deviation(len(labels), delta / (24 * len(starts)))
    bounds = []
    for start, overturned in starts:
        for width in largest * 2 ** (-np.arange(24) / 3):
            ramp = np.interp(margins, [start, start + width], [1, 0]).mean()
            bounds.append(ramp + 2 * rademacher / width + confidence + overturned)
    return min(bounds)


def lipschitz_bound(model, outputs, labels, rademacher, delta):
    # A squared error is steepest where it reaches the cap.
    slope = 2 * math.sqrt(model.cap) if model.power == 2 else 1
    risk = model.cap * model.losses(outputs, labels).mean()
    return risk + 2 * slope * rademacher + 2 * model.cap * deviation(len(outputs), delta)


@each(CLASSIFIERS)
def test_margin_and_magic_of_a_classifier(model):
    # The magic bound of three classes is trivial on fewer rows.
    count = 20_000 if len(model.centres) == 3 else 2000
    rows, labels = model.draw(count, spread=0.25)
    found = certify(model.qnn(), rows, labels, weights=WEIGHTS, delta=DELTA).guarantees
    outputs = model.outputs(rows, WEIGHTS)

    rademacher = complexity(model, lambda observable: report(model, rows, observable).best.value)
    expected = ramp_bound(model, outputs, labels, rademacher, SHARE * DELTA, deviations=2)
    assert_bound(found["margin"].error_bound, expected)

    # The norm of ry(w) is |cos w| + |sin w|, so its level is 1. That bound holds on any sample.
    rademacher = magic_complexity(model, 1, count)
    expected = ramp_bound(model, outputs, labels, rademacher, 0.02 * DELTA / 6, deviations=1)
    assert_bound(found["magic"].error_bound, expected)


@each(REGRESSORS)
def test_lipschitz_and_magic_of_a_regressor(model):
    rows, labels = model.draw(1000)
    found = certify(model.qnn(), rows, labels, weights=WEIGHTS, **model.options).guarantees
    outputs = model.outputs(rows, WEIGHTS)

    rademacher = complexity(model, lambda observable: report(model, rows, observable).best.value)
    expected = lipschitz_bound(model, outputs, labels, rademacher, SHARE * DELTA)
    assert_bound(found["lipschitz"].error_bound, expected, model.cap)

    rademacher = magic_complexity(model, 1, 1000)
    expected = lipschitz_bound(model, outputs, labels, rademacher, 0.02 * DELTA / 6)
    assert_bound(found["magic"].error_bound, expected, model.cap)


@pytest.mark.parametrize(("weights", "level"), [([0.7, 0.1, 0.2], 1), ([0.9, 0.5, -0.5], 2)])
def test_the_level_of_magic_is_the_product_over_the_layers(weights, level):
    ansatz = QuantumCircuit(2)
    for weight in ParameterVector("w", 3):
        ansatz.ry(weight, 0)
        ansatz.cx(1, 0)  # keeps the rotations from fusing into one layer
    magic = np.prod(np.abs(np.cos(weights)) + np.abs(np.sin(weights)))
    assert 2 ** (level - 1) < magic < 2**level
    model = replace(SIGN, ansatz=ansatz, observables=(pauli_sum(IZ=1),), centres=([3, 0], [0, 0]))
    rows, labels = model.draw(10_000, spread=0.25)
    certificate = certify(model.qnn(), rows, labels, weights=weights, delta=DELTA)
    delta = 0.02 * DELTA / ((level + 1) * (level + 2))
    rademacher = magic_complexity(model, level, 10_000)
    outputs = model.outputs(rows, weights)
    expected = ramp_bound(model, outputs, labels, rademacher, delta, deviations=1)
    assert_bound(certificate.guarantees["magic"].error_bound, expected)


def test_drawn_signs_are_not_used_where_they_could_fail_more_often_than_delta_allows():
    rows, labels = SIGN.draw(1000)
    own, delta = report(SIGN, rows), 1e-4
    without_draws = min(bound.value for bound in own.bounds_at(1000).values())
    assert own.failure > 0.08 * delta / 20
    assert own.best.value < 0.99 * without_draws
    certificate = certify(SIGN.qnn(), rows, labels, weights=WEIGHTS, delta=delta)
    outputs = SIGN.outputs(rows, WEIGHTS)
    expected = ramp_bound(SIGN, outputs, labels, without_draws, SHARE * delta, deviations=2)
    assert_bound(certificate.guarantees["margin"].error_bound, expected)


def test_a_range_of_weights_counts_only_for_weights_within_it():
    (rows, labels), ends = SIGN.draw(1000), (0.8, 0.9)
    inside, outside = (
        certify(SIGN.qnn(), rows, labels, weights=weights, weight_range=ends, delta=DELTA)
        for weights in (WEIGHTS, [0.7])
    )
    rademacher = report(SIGN, rows, weight_range=ends).best.value
    outputs = SIGN.outputs(rows, WEIGHTS)
    expected = ramp_bound(SIGN, outputs, labels, rademacher, SHARE * DELTA, deviations=2)
    assert_bound(inside.guarantees["margin"].error_bound, expected)
    assert "margin" not in outside.guarantees
