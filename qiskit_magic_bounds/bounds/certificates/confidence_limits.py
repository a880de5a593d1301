"""Confidence limits on the mean of independent losses in ``[0, 1]``.

Confidence is given in ``nats``: a limit fails with probability at most ``exp(−nats)``. A union
bound over many models makes that probability too small for a float.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import ArrayLike

from qiskit_magic_bounds.common.types import Floats

# Beyond this, exp(−nats) nears the least float, and only the relative entropy is used.
_MOST_NATS = 500.0


def kl_inverse(mean: ArrayLike, divergence: ArrayLike, halvings: int = 36) -> Floats:
    """Give the largest ``p`` with ``kl(mean ‖ p) ≤ divergence``, rounded up, for each entry.

    Bisection keeps the upper end, so fewer ``halvings`` give a looser limit, never a smaller one.

    >>> print(kl_inverse(0.1, 0.05).round(4))
    0.2201
    """
    from scipy.special import rel_entr

    observed = np.clip(np.asarray(mean, dtype=float), 0, 1)
    allowed = np.asarray(divergence, dtype=float)
    high = np.ones(np.broadcast(observed, allowed).shape)
    step = 1 - observed
    for _ in range(halvings):
        step = step / 2
        trial = np.maximum(high - step, observed)
        beyond = rel_entr(observed, trial) + rel_entr(1 - observed, 1 - trial) > allowed + 1e-15
        high = np.where(beyond, trial, high)
    return high


def binomial_upper(errors: int, num_samples: int, nats: float) -> float:
    """Give the exact binomial limit of Clopper and Pearson on an error rate.

    It is the largest ``p`` at which ``errors`` or fewer have probability ``exp(−nats)``. It is kept
    at ``(errors + 1)/m`` or more, where it also holds for the mean of rates that differ between
    samples (Hoeffding, Ann. Math. Stat. 27, 713, Theorem 4).

    >>> round(binomial_upper(0, 100, math.log(20)), 4)  # 1 − 0.05^(1/100)
    0.0295
    """
    from scipy.special import betainccinv

    if errors >= num_samples:
        return 1.0
    if nats > _MOST_NATS:
        return float(kl_inverse(errors / num_samples, nats / num_samples))
    exact = float(betainccinv(errors + 1, num_samples - errors, math.exp(-nats)))
    return min(1.0, max(exact * (1 + 1e-9), (errors + 1) / num_samples))


def mean_upper(mean: float, num_samples: int, nats: float, *, binary: bool) -> float:
    """Limit the expected loss, by the binomial tail if the loss can only be 0 or 1.

    For other losses it is Hoeffding's bound ``m·kl(mean ‖ expected) ≤ nats`` (J. Am. Stat. Assoc.
    58, 13, Theorem 1).
    """
    if binary:
        return binomial_upper(math.ceil(mean * num_samples - 1e-6), num_samples, nats)
    return float(kl_inverse(mean, nats / num_samples))


def betting_upper(losses: Floats, nats: float) -> float:
    """Limit the expected loss by betting against it. It is smaller where the losses vary little.

    A mean ``p`` is rejected once the average, over four fixed bets ``b``, of the wealth
    ``Π (1 + b·(p − loss)/(1 − p))`` reaches ``exp(nats)``. That wealth rises with ``p``, and
    averages to at most 1 at the true mean. The order of the losses does not matter.

    >>> round(betting_upper(np.full(100, 0.1), 3.0), 3), kl_inverse(0.1, 0.03).round(3).item()
    (0.135, 0.189)
    """
    # The best bet falls as the root of the number of rows, unless the losses hardly vary.
    bets = np.geomspace(min(0.6, 2 * math.sqrt(2 * nats / len(losses))), 0.95, 4)
    values, counts = np.unique(np.clip(losses, 0, 1), return_counts=True)
    low, high = 0.0, 1.0
    for _ in range(36):  # bisection keeps the upper end
        trial = (low + high) / 2
        wealth = np.log1p(np.outer(bets, (trial - values) / (1 - trial))) @ counts
        if np.logaddexp.reduce(wealth) - math.log(len(bets)) >= nats:
            high = trial
        else:
            low = trial
    return high


def loss_upper(losses: Floats, nats: float, *, binary: bool) -> float:
    """Limit the expected loss of one fixed model: by the binomial tail, or else by betting."""
    if not len(losses):
        return 1.0
    if binary:
        return binomial_upper(round(losses.sum()), len(losses), nats)
    return betting_upper(losses, nats)


def difference_upper(
    first: Floats, second: Floats, nats: float, *, caps: tuple[float, float], binary: bool
) -> float:
    """Limit by how much one model's risk exceeds another's, from their losses on the same rows.

    Each model's risk is its cap times its expected loss. For errors, the difference is the
    probability that only the first errs, less the probability that only the second does.

    >>> same = np.arange(100.0) % 2
    >>> round(difference_upper(same, same, math.log(20), caps=(1, 1), binary=True), 3)
    0.036
    """
    if binary:
        each = nats + math.log(2)
        most = loss_upper((first > second).astype(float), each, binary=True)
        least = 1 - loss_upper((second <= first).astype(float), each, binary=True)
        return most - least
    shifted = (caps[0] * first + caps[1] * (1 - second)) / sum(caps)
    return sum(caps) * loss_upper(shifted, nats, binary=False) - caps[1]


def is_refuted(bound: float, losses: Floats, delta: float, *, binary: bool) -> bool:
    """Tell whether ``bound`` lies below the lower confidence limit that new ``losses`` give."""
    gains = mean_upper(1 - float(losses.mean()), len(losses), -math.log(delta), binary=binary)
    return bound < 1 - gains


def gaussian_error(leads: Floats, deviation: float) -> Floats:
    """Bound the probability that noise overturns one of the ``leads`` along the last axis.

    Each lead has Gaussian noise of the given standard ``deviation``. For one lead it is exact.
    """
    from scipy.special import ndtr

    return np.minimum(ndtr(-leads / deviation).sum(axis=-1), 1.0)


def shot_error(own: Floats, rivals: Floats, shots: int) -> Floats:
    """Bound the probability that some rival class gets at least as many shots as the true one.

    ``own`` is the true class's probability, and ``rivals`` has one more axis. Each rival costs a
    Chernoff bound, ``(1 − (√own − √rival)²)^shots``, or the exact binomial tail if no third class
    takes shots.

    >>> print(shot_error(np.array(0.75), np.array([0.25]), 2))  # 1 − 0.75²
    0.4375
    """
    from scipy.special import bdtr

    own, rivals = np.clip(own, 0, 1), np.clip(rivals, 0, 1)
    # More than half of the shots always win.
    minority = bdtr(shots // 2, shots, own)
    if rivals.shape[-1] == 1:
        return minority
    lead = np.maximum(np.sqrt(own)[..., None] - np.sqrt(rivals), 0)
    return np.minimum(((1 - lead**2) ** shots).sum(axis=-1), minority)


def shot_tail(margin: float, shots: int, rivals: int) -> float:
    """Bound the probability that shots overturn a lead of ``margin``, by Hoeffding's inequality."""
    return min(1.0, rivals * math.exp(-shots * margin**2 / 2))


def noisy_loss(residuals: Floats, deviation: float, *, power: int) -> Floats:
    """Give ``E|residual + noise|^power``, for Gaussian noise and a power of 1 or 2."""
    from scipy.special import erf

    if power == 2 or not deviation:
        return np.abs(residuals) ** power + deviation**power
    scaled = residuals / (deviation * math.sqrt(2))
    return deviation * math.sqrt(2 / math.pi) * np.exp(-(scaled**2)) + residuals * erf(scaled)
