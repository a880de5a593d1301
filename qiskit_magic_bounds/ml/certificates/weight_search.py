"""The search for a code word with a small guarantee, starting from the trained weights.

The guarantee holds for all code words at once, so no choice made here can invalidate it.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from qiskit_magic_bounds.bounds.certificates.confidence_limits import kl_inverse
from qiskit_magic_bounds.bounds.certificates.weight_prior import MAX_LEVEL, WeightCode, levels_of
from qiskit_magic_bounds.common.progress import progress
from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.ml.reading.primitive_noise import PrimitiveNoise
from qiskit_magic_bounds.ml.reading.simulation import Simulation
from qiskit_magic_bounds.ml.training_set.losses import Task

#: The number of searches that run side by side.
CHAINS = 96
_REFITS_PER_WEIGHT, _MOVES_PER_WEIGHT = 6, 25
# The work of a gradient step, in units of that of a move.
_REFIT_COST = 4


class Scorer:
    """Ranks code words by a quick form of their guarantee, and remembers the best one.

    Args:
        code: The code.
        simulation: The outputs on the training rows.
        task: Their loss.
        noise: What the primitive adds to them.
        nats: The confidence, which is added to the length of each word.
    """

    def __init__(
        self,
        code: WeightCode,
        simulation: Simulation,
        task: Task,
        noise: PrimitiveNoise,
        nats: float,
    ) -> None:
        self.code, self.simulation = code, simulation
        self._task, self._noise, self._nats = task, noise, nats
        self.best = np.zeros(len(code.live))
        self.best_score = math.inf
        self.num_samples = 1

    def outputs(self, turns: Floats) -> Floats:
        """Give the outputs for any weights in turns."""
        return self.simulation.outputs(self.code.weights(turns))

    def slopes(self, turns: Floats) -> Floats:
        """Give the gradient, in turns, of a smooth stand-in for the loss."""
        weights = self.code.weights(turns)
        gradients = np.empty_like(weights)
        for some in self.simulation.batches(len(weights)):
            slopes = self._task.smooth(self.simulation.outputs(weights[some]))[1]
            gradients[some] = self.simulation.gradients(weights[some], np.nan_to_num(slopes))
        return gradients[..., self.code.live] * self.code.units

    def __call__(self, words: Floats) -> Floats:
        """Give a score for each row of ``words``; less is better."""
        risks, tied = np.empty((2, len(words)))
        for some in self.simulation.batches(len(words)):
            outputs = self.outputs(words[some])
            self.num_samples = outputs.shape[1]
            risks[some] = self._task.expected(outputs, self._noise).mean(axis=-1)
            tied[some] = self._task.doubtful(outputs).any(axis=-1)
        scores = kl_inverse(risks, (self.code.nats(words) + self._nats) / self.num_samples, 18)
        # A word with a tie would be reported with more errors than its user counts.
        ranked = scores + tied
        if ranked.min() < self.best_score:
            self.best, self.best_score = words[ranked.argmin()].copy(), float(ranked.min())
        return scores


def roundings(code: WeightCode, weights: Floats, most: int = MAX_LEVEL) -> Floats:
    """Round all weights to 0, 1, … and ``most`` digits."""
    return code.words(code.turns(weights), np.arange(most + 1)[:, None])


def search(score: Scorer, weights: Floats, work: float, rng: np.random.Generator) -> Floats:
    """Give the best word found within ``work``: by rounding, by refitting, and by annealing."""
    code, count = score.code, len(score.code.live)
    words = roundings(code, weights)
    scores = score(words)
    affordable = work / score.simulation.work(CHAINS)
    refits = int(min(_REFITS_PER_WEIGHT * count, affordable / 2 / _REFIT_COST))
    moves = int(min(_MOVES_PER_WEIGHT * count, affordable - _REFIT_COST * refits))
    if not moves:
        return score.best
    words = words[np.argsort(scores)[:3]]
    with progress("Searching for short weights", _REFIT_COST * refits + moves) as advance:
        if refits:
            level = max(int(scores.argmin()), 2)
            fitted = _round_and_refit(score, code.turns(weights), level, refits, rng, advance)
            words = np.vstack((words, code.words(fitted)))
            words = words[np.argsort(score(words))[: CHAINS // 3]]
        chains = words[np.arange(CHAINS) % len(words)]
        anneal(score, code, chains, moves, score.num_samples, rng, advance)
    return score.best


def _round_and_refit(
    score: Scorer,
    start: Floats,
    level: int,
    steps: int,
    rng: np.random.Generator,
    advance: Callable[[float], None],
) -> Floats:
    """Fix the weights one by one on short values, while gradient steps let the rest make up for it.

    Each chain has its own grid near ``level``, its own start, and its own liking for zeros.
    """
    code, count = score.code, len(start)
    levels = rng.integers(max(2, level - 2), level + 2, (CHAINS, 1))
    turns = start + 0.1 * rng.random((CHAINS, 1)) * rng.normal(size=(CHAINS, count))
    thrift = 2 * rng.random((CHAINS, 1))
    rate = 0.02 * 0.5 ** np.maximum(levels - 3, 0)
    per_turn = 1 + code.folded  # a folded weight is as short at half a turn as at 0
    free = np.ones(turns.shape, bool)
    velocity, size = np.zeros_like(turns), np.full((CHAINS, 1), 1e-300)
    for left in reversed(range(steps)):
        slopes = np.nan_to_num(score.slopes(turns)) * free
        velocity = 0.7 * velocity + 0.3 * slopes
        size = np.maximum(0.9 * size, np.abs(slopes).max(axis=1, keepdims=True)) + 1e-300
        turns = turns - rate * free * velocity / size
        while free[0].sum() * 0.8 * steps > count * left:
            cells = turns * 2.0**levels
            to_grid = np.abs(np.round(cells) - cells)
            zeros = np.round(turns * per_turn) / per_turn * code.periodic
            to_zero = np.abs(turns - zeros) * 2.0**levels - thrift
            which = np.where(free, np.minimum(to_zero, to_grid), np.inf).argmin(axis=1)
            chosen = np.arange(CHAINS), which
            turns[chosen] = np.where(to_zero < to_grid, zeros, code.rounded(turns, levels))[chosen]
            free[chosen] = False
        advance(_REFIT_COST)
    return turns


def anneal(
    score: Callable[[Floats], Floats],
    code: WeightCode,
    chains: Floats,
    steps: int,
    num_samples: int,
    rng: np.random.Generator,
    advance: Callable[[float], None] = lambda _: None,
) -> None:
    """Run Metropolis chains as they cool, and now and then replace the worst by the best.

    ``score`` gives a guarantee for each of some words, and has to remember the best itself.
    """
    scores = score(chains)
    for step, heat in enumerate(np.geomspace(3.0, 0.3, steps), 1):
        trials = _moves(code, chains, rng)
        found = score(trials)
        accepted = (found - scores) * num_samples < heat * rng.exponential(size=len(chains))
        chains[accepted], scores[accepted] = trials[accepted], found[accepted]
        if step % 10 == 0:
            order = np.argsort(scores)
            best, worst = order[: len(order) // 8], order[-(len(order) // 8) :]
            chains[worst], scores[worst] = chains[best], scores[best]
        advance(1)


def _moves(code: WeightCode, chains: Floats, rng: np.random.Generator) -> Floats:
    """Change one or two weights of each chain: to 0, by a step of some grid, or onto that grid."""
    size, count = chains.shape
    trials, every = chains.copy(), np.arange(size)
    finest = levels_of(chains).max(axis=1)
    for chance in (1.0, 0.5):
        which = rng.integers(count, size=size)
        old = trials[every, which]
        own = levels_of(old)
        kind = rng.random(size)
        any_level = 1 + (rng.random(size) * (np.maximum(finest, 2) + 0.3)).astype(np.int64)
        level = np.where(kind < 0.4, np.maximum(own, 1), np.minimum(any_level, MAX_LEVEL))
        moved = old + rng.choice((-1, 1), size) * 0.5**level
        moved = np.where(kind > 0.8, np.round(moved * 2**level) / 2**level, moved)
        moved = np.where(kind < 0.15, 0.0, moved)
        trials[every, which] = np.where(rng.random(size) < chance, moved, old)
    return code.words(trials)
