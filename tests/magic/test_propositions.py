"""The properties that Bu et al. prove, on random circuits."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from qiskit.quantum_info import Operator, SuperOp, random_clifford, random_unitary

from qiskit_magic_bounds import magic_norm, mean_norm, path_norm, product_norm
from tests.magic import oracle
from tests.magic.oracle import INF

SLACK = 1 + 1e-9
seeds = st.integers(0, 2**31)
widths = st.integers(1, 2)
low = st.floats(0.3, 1.9)
high = st.floats(2.1, 12)
finite = st.floats(0.3, 12)
any_order = finite | st.just(INF)
quick = settings(derandomize=True, deadline=None, max_examples=25)


def norm(*args, **options):
    return magic_norm(*args, **options).value


def layers(width, seed, depth=2):
    rng = np.random.default_rng(seed)
    return [oracle.random_layer(width, rng, size=4) for _ in range(depth)]


def cut(measure, listed, *args, **options):
    return measure(oracle.joined(listed), *args, layers="barriers", **options).value


@quick
@given(widths, seeds, low, high, finite, st.booleans())
def test_faithfulness(width, seed, small, large, q, unital):
    clifford, other = Operator(random_clifford(width, seed)), random_unitary(2**width, seed)
    for p in (small, large):
        assert norm(clifford, p, q, unital=unital) == pytest.approx(1)
    assert norm(other, small, q, unital=unital) > 1 > norm(other, large, q, unital=unital)
    assert norm(other, 2, q, unital=unital) == norm(other, large, INF) == 1


@quick
@given(widths, seeds, any_order, any_order, st.booleans())
def test_clifford_invariance(width, seed, p, q, unital):
    listed = layers(width, seed)
    before, after = (random_clifford(width, seed + j).to_circuit() for j in (0, 1))
    plain = Operator(oracle.joined(listed))
    dressed = Operator(before).compose(plain).compose(after)
    assert norm(dressed, p, q, unital=unital) == pytest.approx(norm(plain, p, q, unital=unital))
    for measure in (product_norm, path_norm):
        expected = cut(measure, listed, p, q, unital=unital)
        assert cut(measure, [before, *listed, after], p, q, unital=unital) == pytest.approx(
            expected
        )


@quick
@given(widths, widths, seeds, any_order, any_order)
def test_multiplicativity(n_in, n_out, seed, p, q):
    first, second = oracle.random_channel(n_in, n_out, seed), oracle.random_channel(1, 1, seed + 1)
    assert norm(first.tensor(second), p, q) == pytest.approx(norm(first, p, q) * norm(second, p, q))


@quick
@given(widths, seeds, st.floats(0, 1), st.floats(1, 9), st.floats(1, 9), st.booleans())
def test_convexity(width, seed, share, p, q, unital):
    ends = [SuperOp(random_unitary(2**width, seed + j)) for j in (0, 1)]
    first, second = (norm(end, p, q, unital=unital) for end in ends)
    mixed = norm(share * ends[0] + (1 - share) * ends[1], p, q, unital=unital)
    assert mixed <= (share * first + (1 - share) * second) * SLACK


@quick
@given(widths, seeds, low, high, finite)
def test_proposition_17(width, seed, small, large, q):
    unitary = random_unitary(2**width, seed)
    assert norm(unitary, small, q) < norm(unitary, small, q, unital=True)
    assert norm(unitary, small, INF) == pytest.approx(norm(unitary, small, INF, unital=True))
    assert norm(unitary, large, q) > norm(unitary, large, q, unital=True)


@quick
@given(widths, seeds, low, high, finite)
def test_proposition_19(width, seed, small, large, q):
    first, second = random_unitary(2**width, seed), random_unitary(2, seed + 1)

    def ratio(p, q):
        apart = norm(first, p, q, unital=True) * norm(second, p, q, unital=True)
        return apart / norm(first.tensor(second), p, q, unital=True)

    assert ratio(small, q) > 1 > ratio(large, q)
    assert ratio(small, INF) == pytest.approx(1)
    assert ratio(2, q) == 1


@quick
@given(widths, seeds, any_order, any_order)
def test_proposition_21(width, seed, p, q):
    first, second = layers(width, seed), layers(width, seed + 1)
    expected = pytest.approx(cut(product_norm, first, p, q) * cut(product_norm, second, p, q))
    assert cut(product_norm, first + second, p, q) == expected
    assert (
        cut(product_norm, [a.tensor(b) for a, b in zip(first, second, strict=True)], p, q)
        == expected
    )


@quick
@given(widths, seeds, any_order, any_order, finite, finite)
def test_proposition_26(width, seed, p, q, s, t):
    first, second, third = layers(width, seed), layers(width, seed + 1), layers(width, seed + 2, 3)

    def mean(listed, order):
        return cut(mean_norm, listed, p, q, order=order)

    joint = 5 * mean(first + third, s) ** s
    assert joint == pytest.approx(2 * mean(first, s) ** s + 3 * mean(third, s) ** s)
    both = [a.tensor(b) for a, b in zip(first, second, strict=True)]
    assert mean(both, 1 / (1 / s + 1 / t)) <= mean(first, s) * mean(second, t) * SLACK
    assert mean(first, 0) ** 2 == pytest.approx(cut(product_norm, first, p, q))
    assert mean(first, 0) <= mean(first, s) * SLACK


@quick
@given(widths, seeds, any_order, any_order)
def test_proposition_30(width, seed, p, q):
    first, second = layers(width, seed), layers(width, seed + 1)
    limit = cut(path_norm, second, p, q) * cut(path_norm, first, p, INF)
    assert cut(path_norm, first + second, p, q) <= limit * SLACK
    both = [a.tensor(b) for a, b in zip(first, second, strict=True)]
    expected = cut(path_norm, first, p, q) * cut(path_norm, second, p, q)
    assert cut(path_norm, both, p, q) == pytest.approx(expected)


@quick
@given(st.integers(1, 3), seeds, st.floats(0.3, 1), any_order, st.booleans())
def test_propositions_31_and_43(width, seed, p, q, unital):
    listed = layers(width, seed, 3)
    whole = norm(oracle.joined(listed), p, q, unital=unital)
    assert whole <= cut(path_norm, listed, p, q, unital=unital) * SLACK
