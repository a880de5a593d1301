"""The formulas of docs/proofs/certificates.md, and small networks to try them on.

Nothing here uses the package. The grids and priors that a proof only calls fixed are written out,
since any change to them changes a published number.
"""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cache

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter, ParameterVector
from qiskit.primitives import StatevectorEstimator, StatevectorSampler
from qiskit.quantum_info import Operator, SparsePauliOp
from qiskit_machine_learning.neural_networks import EstimatorQNN, SamplerQNN
from scipy import optimize, special, stats

from tests.ml.tutorials import network, rotation

# Not the default, so that a call that drops delta= shows.
DELTA = 0.03


def assert_bound(found, expected, cap=1.0):
    """Compare a bound with its formula. A trivial bound would hide any wrong constant."""
    assert expected < 0.95 * cap, f"{expected} is too near the trivial bound"
    assert found == pytest.approx(expected, rel=1e-6), f"{found} is not {expected}"


def binomial_limit(errors, count, nats):
    """Give the rate at which so few errors have the probability exp(-nats)."""
    if errors == count:
        return 1.0
    return stats.beta.isf(math.exp(-nats), errors + 1, count - errors)


def kl_limit(mean, count, nats):
    """Give the largest p with count * kl(mean || p) <= nats, for numbers or arrays."""
    low, high = mean, 1.0
    for _ in range(40):
        p = (low + high) / 2
        inside = count * (special.rel_entr(mean, p) + special.rel_entr(1 - mean, 1 - p)) <= nats
        low, high = np.where(inside, p, low), np.where(inside, high, p)
    return high


def limit(losses, nats, *, binary):
    if binary:
        return binomial_limit(losses.sum(), len(losses), nats)
    return float(kl_limit(losses.mean(), len(losses), nats))


def betting_limit(losses, nats):
    """Give the mean at which four bettors' average wealth reaches exp(nats)."""
    least = min(0.6, math.sqrt(8 * nats / len(losses)))
    bets = [least * (0.95 / least) ** (j / 3) for j in range(4)]

    def excess(p):
        logs = [sum(math.log(1 + bet * (p - z) / (1 - p)) for z in losses) for bet in bets]
        return special.logsumexp(logs) - math.log(4) - nats

    return optimize.brentq(excess, 0, 1 - 1e-12, xtol=1e-13)


def held_out_limit(losses, nats, *, binary):
    return limit(losses, nats, binary=True) if binary else betting_limit(losses, nats)


def deviation(count, delta):
    """Give McDiarmid's term, t(delta) in docs/proofs/setting.md."""
    return math.sqrt(math.log(1 / delta) / (2 * count))


def word_nats(turns, *, fine, folded=(), aperiodic=()):
    """Give -ln P of a word, given in turns. The last two arguments hold positions in it."""
    shares = component_shares(fine)
    probabilities = shares / shares.sum()
    for position, turn in enumerate(turns):
        chances = component_chances(digits_of(turn))
        if position in folded:
            chances = chances + component_chances(digits_of(turn + 0.5))
        whole = abs(math.floor(turn + 0.5))
        if position in aperiodic and whole == 0:
            chances = chances / 2
        elif position in aperiodic:
            chances = chances / (2 * (whole + 1) * (whole + 2))
        probabilities = probabilities * chances
    return -math.log(probabilities.sum())


def digits_of(turn):
    return Fraction(turn).denominator.bit_length() - 1


# A component of the prior draws 0 with some probability, and otherwise a point of a grid. That has
# `most` digits, or with `coarser` a random number of them, each fewer being 0.6 times as likely.
COMPONENTS = [
    (most, coarser, zero)
    for most in range(1, 21)
    for coarser in (False, True)
    for zero in (0, 0.3, 0.55, 0.75, 0.9, 0.98)
]


@cache
def component_shares(fine):
    dense, typical = (30, 7) if fine else (3, 2.5)
    return np.array(
        [(1 if zero else dense) / (4 + (most - typical) ** 2) for most, _, zero in COMPONENTS]
    )


@cache
def component_chances(digits):
    """Give each component's probability of one weight with this many binary digits."""
    chances = []
    for most, coarser, zero in COMPONENTS:
        grids = np.arange(1, most + 1) if coarser else np.array([most])
        on_grid = np.average((grids >= digits) * 0.5**grids, weights=0.6 ** (most - grids))
        chances.append((1 - zero) * on_grid + zero * (digits == 0))
    return np.array(chances)


def ry_encoding(width):
    circuit = QuantumCircuit(width)
    for qubit, feature in enumerate(ParameterVector("x", width)):
        circuit.ry(feature, qubit)
    return circuit


def ry_states(rows):
    states = np.ones((len(rows), 1))
    for column in rows.T:
        qubit = np.column_stack((np.cos(column / 2), np.sin(column / 2)))
        states = np.einsum("ri,rj->rij", qubit, states).reshape(len(rows), -1)
    return states


def pauli_sum(**coefficients):
    return SparsePauliOp.from_list(list(coefficients.items()))


@dataclass(frozen=True)
class Model:
    """A network on `ry_encoding`, with its loss and a distribution of samples.

    Attributes:
        ansatz: The gates after the encoding.
        observables: One for each output; for a sampler, projectors onto each number of ones.
        centres: For a classifier, where the rows of each class lie.
        sampler: Whether it is a SamplerQNN.
        shots: Its shots, or 0 if it is exact.
        sigma: The standard deviation of an estimator's noise.
        power: For a regressor, that of its loss.
        label_range: A regressor's range of labels, unless it is that of the outputs.
        labelled: False if the loss is the last output.
    """

    ansatz: QuantumCircuit
    observables: tuple
    centres: tuple = ()
    sampler: bool = False
    shots: int = 0
    sigma: float = 0.0
    power: int = 0
    label_range: tuple | None = None
    labelled: bool = True

    def qnn(self):
        # A Generator, unlike an integer seed, draws new noise in each call.
        rng, encoding = np.random.default_rng(0), ry_encoding(self.ansatz.num_qubits)
        if self.sampler:
            options = {"interpret": int.bit_count, "output_shape": len(self.observables)}
            if self.shots:
                options["sampler"] = StatevectorSampler(default_shots=self.shots, seed=rng)
            return network(SamplerQNN, encoding, self.ansatz, **options)
        options = {"observables": list(self.observables), "default_precision": self.sigma}
        if self.sigma:
            options["estimator"] = StatevectorEstimator(seed=rng)
        return network(EstimatorQNN, encoding, self.ansatz, **options)

    @property
    def options(self):
        """The keywords that certify() and the monitor need."""
        if not self.power:
            return {"delta": DELTA}
        loss = {1: "absolute_error", 2: "squared_error"}[self.power]
        return {"delta": DELTA, "loss": loss, "label_range": self.label_range}

    @property
    def signed(self):
        return bool(self.centres) and len(self.observables) == 1

    @property
    def binary(self):
        return bool(self.centres) and not (self.shots or self.sigma)

    @property
    def ranges(self):
        return np.array([np.linalg.eigvalsh(o.to_matrix())[[0, -1]] for o in self.observables])

    @property
    def cap(self):
        if not self.power:
            return 1.0
        total = 0.0
        for low, high in self.ranges:
            least, largest = self.label_range or (low, high)
            total += self.mean_power(max(high - least, largest - low))
        return total

    def draw(self, count, seed=0, spread=0.6):
        """Draw independent samples, which the model fits when its first weight is near pi/4."""
        rng = np.random.default_rng(seed)
        rows = rng.normal(0, spread, (count, self.ansatz.num_qubits))
        rows[:, 0] -= math.pi / 4
        if not self.labelled:
            return rows, None
        if self.power:
            outputs = self.outputs(rows, [math.pi / 4] * self.ansatz.num_parameters)
            return rows, 0.7 * outputs + rng.uniform(-0.1, 0.1, outputs.shape)
        classes = rng.integers(len(self.centres), size=count)
        rows += np.array(self.centres)[classes]
        return rows, 2 * classes - 1 if self.signed else classes

    def evolved(self, weights):
        unitary = Operator(self.ansatz.assign_parameters(weights)).data
        return np.array([unitary.conj().T @ o.to_matrix() @ unitary for o in self.observables])

    def outputs(self, rows, weights):
        states = ry_states(rows)
        return np.einsum("ri,kij,rj->rk", states, self.evolved(weights), states).real

    def mean_power(self, residuals):
        if not self.sigma:
            return np.abs(residuals) ** self.power
        if self.power == 2:
            return residuals**2 + self.sigma**2
        return stats.foldnorm.mean(np.abs(residuals) / self.sigma, scale=self.sigma)

    def own_and_rivals(self, outputs, labels, slack=0.0):
        """Give the output of each row's class less the slack, and the others plus it."""
        if self.signed:
            return (labels[:, None] * outputs - slack)[:, 0], np.zeros_like(outputs)
        own = labels[:, None] == np.arange(outputs.shape[1])
        return (outputs - slack)[own], (outputs + slack)[~own].reshape(len(labels), -1)

    def losses(self, outputs, labels, slack=0.0):
        """Give each row's mean loss over `cap`, with the outputs moved the worst way by `slack`."""
        if not self.labelled:
            return np.minimum(outputs + slack, 1)[:, -1]
        if self.power:
            residuals = np.abs(outputs - labels) + slack
            return np.minimum(self.mean_power(residuals).sum(axis=1) / self.cap, 1)
        own, rivals = self.own_and_rivals(outputs, labels, slack)
        if self.sigma:
            overturned = stats.norm.sf(own[:, None] - rivals, scale=self.lead_sigma)
            return np.minimum(overturned.sum(axis=1), 1)
        if self.shots:
            own, rivals = np.clip(own, 0, 1), np.clip(rivals, 0, 1)
            no_majority = stats.binom.cdf(self.shots / 2, self.shots, own)
            if rivals.shape[1] == 1:
                return no_majority
            gaps = np.maximum(np.sqrt(own)[:, None] - np.sqrt(rivals), 0)
            return np.minimum(((1 - gaps**2) ** self.shots).sum(axis=1), no_majority)
        return (own <= rivals.max(axis=1)).astype(float)

    @property
    def lead_sigma(self):
        """The noise on one output's lead over another, or over 0."""
        return self.sigma if self.signed else math.sqrt(2) * self.sigma


def ry_on_first_of_two():
    circuit = QuantumCircuit(2)
    circuit.ry(Parameter("w"), 0)
    return circuit


SIGN = Model(rotation("ry", "w"), (pauli_sum(Z=1),), centres=([math.pi], [0]))
COIN = Model(
    rotation("ry", "w"),
    (pauli_sum(I=0.5, Z=0.5), pauli_sum(I=0.5, Z=-0.5)),
    centres=([0], [math.pi]),
    sampler=True,
)
DIAL = Model(
    rotation("ry", "w"),
    (pauli_sum(Z=1.2), pauli_sum(X=0.8, Z=-0.6), pauli_sum(I=0.1, X=-0.8, Z=-0.6)),
    centres=([0], [2.2], [-2.2]),
)
COUNTER = Model(
    ry_on_first_of_two(),
    tuple(
        SparsePauliOp.from_operator(np.diag(diagonal))
        for diagonal in ([1, 0, 0, 0], [0, 1, 1, 0], [0, 0, 0, 1])
    ),
    centres=([0, 0], [math.pi, 0], [math.pi, math.pi]),
    sampler=True,
)
CURVE = Model(rotation("ry", "w"), (pauli_sum(I=0.2, Z=1.5),), power=2)

CLASSIFIERS = {
    "sign": SIGN,
    "sign, Gaussian": replace(SIGN, sigma=0.1),
    "two classes": COIN,
    "two classes, shots": replace(COIN, shots=64),
    "three observables": DIAL,
    "three observables, Gaussian": replace(DIAL, sigma=0.1),
    "three classes": COUNTER,
    "three classes, shots": replace(COUNTER, shots=64),
}
REGRESSORS = {
    "squared": CURVE,
    "squared, Gaussian": replace(CURVE, sigma=0.2),
    "absolute, label range": replace(CURVE, power=1, label_range=(-1.2, 3)),
    "absolute, Gaussian": replace(CURVE, power=1, sigma=0.2),
    "no labels": replace(COIN, centres=(), labelled=False),
}
MODELS = CLASSIFIERS | REGRESSORS | {"three curves": replace(DIAL, centres=(), power=2)}


def each(models):
    return pytest.mark.parametrize("model", models.values(), ids=models)
