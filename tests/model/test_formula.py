import numpy as np
import pytest
from qiskit.circuit import Parameter, ParameterExpression

from qiskit_magic_bounds import MagicBoundsError
from qiskit_magic_bounds.model.array_expressions import Formula, evaluate

A, B = Parameter("a"), Parameter("b + 1")
EXPRESSIONS = [
    A,
    -A,
    2 * (np.pi - A) * (np.pi - B),
    2 / A - B / 3,
    (A - B) / (B - 2 * A) ** 2,
    2**A + B**-2,
    A.abs() ** B,
    A.arccos() * B.arcsin() - A.arctan(),
    (A.sin() / B.cos()).tan().exp(),
    (A * A).log() * B.sign(),
    (1j * A).exp().abs() + B.conjugate(),
    (A * B).subs({B: A + 1}),
    (A * B + A.sin()).bind({B: 0.0}),
]
POINTS = np.random.default_rng(0).uniform(-1, 1, (30, 2))


def by_qiskit(expression):
    return [complex(expression.bind_all({A: a, B: b})).real for a, b in POINTS]


@pytest.mark.parametrize("expression", EXPRESSIONS, ids=str)
def test_values_are_those_of_qiskit(expression):
    assert evaluate(expression, [A, B], POINTS) == pytest.approx(by_qiskit(expression), rel=1e-11)


def random_expression(rng, depth):
    if not depth:
        return (A, B)[rng.integers(2)]
    first, second = (random_expression(rng, rng.integers(depth)) for _ in range(2))
    other = (second, rng.uniform(0.5, 2))[rng.integers(2)]
    choices = [
        lambda: first + other,
        lambda: first - other,
        lambda: other - first,
        lambda: first * other,
        lambda: first / (B.cos() + 2),
        lambda: other / (first.cos() + 2),
        lambda: (first.cos() + 2) ** other,
        lambda: 2 ** first.sin(),
        lambda: (first + B).subs({B: B + A / 2}),
    ]
    return choices[rng.integers(len(choices))]()


@pytest.mark.parametrize("seed", range(100))
def test_random_expressions_have_the_values_of_qiskit(seed):
    expression = random_expression(np.random.default_rng(seed), 4)
    assert evaluate(expression, [A, B], POINTS) == pytest.approx(by_qiskit(expression), rel=1e-9)


@pytest.mark.parametrize("expression", [A.log(), A**0.5, 1 / (A + 2), A.arcsin(), 1j * A], ids=str)
def test_values_that_are_not_real_are_refused(expression):
    with pytest.raises(MagicBoundsError, match="not a finite real number at a = -2"):
        evaluate(expression, [A], np.array([[-2.0]]))


@pytest.mark.parametrize(
    "expression", [A * B, (A * B).sin() ** 2, A.sign() * A**2, A.abs()], ids=str
)
def test_slopes(expression: ParameterExpression):
    above, below = (evaluate(expression, [A, B], POINTS + np.array([h, 0])) for h in (1e-6, -1e-6))
    slope = Formula(expression).slope("a", {A.name: POINTS[:, 0], B.name: POINTS[:, 1]})
    assert slope == pytest.approx((above - below) / 2e-6, abs=1e-6)
