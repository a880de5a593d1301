"""The search for a code word with a small guarantee, starting from some good ones.

The guarantee holds for all code words at once, so no choice made here can invalidate it.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from qiskit_magic_bounds.bounds.certificates.weight_prior import MAX_LEVEL, WeightCode, levels_of
from qiskit_magic_bounds.common.types import Floats

#: The number of searches that run side by side.
CHAINS = 96


def anneal(
    score: Callable[[Floats], Floats],
    code: WeightCode,
    words: Floats,
    steps: int,
    num_samples: int,
    rng: np.random.Generator,
) -> Floats:
    """Run Metropolis chains from the two best ``words`` as they cool. Give the best words seen.

    ``score`` gives the guarantee of each of some words. The result has the least one first.
    """
    seen: dict[bytes, float] = {}

    def remembered(some: Floats) -> Floats:
        found = score(some)
        seen.update({some[j].tobytes(): found[j] for j in np.argsort(found)[:8]})
        return found

    scores = remembered(words)
    starts = np.resize(np.argsort(scores)[:2], CHAINS)
    chains, scores = words[starts], scores[starts]
    for step, heat in enumerate(np.geomspace(3.0, 0.3, steps), 1):
        trials = _moves(code, chains, rng)
        found = remembered(trials)
        accepted = (found - scores) * num_samples < heat * rng.exponential(size=len(chains))
        chains[accepted], scores[accepted] = trials[accepted], found[accepted]
        if step % 10 == 0:  # the best chains replace the worst
            order = np.argsort(scores)
            best, worst = order[: len(order) // 8], order[-(len(order) // 8) :]
            chains[worst], scores[worst] = chains[best], scores[best]
    return np.array([np.frombuffer(word) for word in sorted(seen, key=seen.__getitem__)])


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
