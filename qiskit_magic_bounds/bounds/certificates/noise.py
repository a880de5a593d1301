"""How shots and Gaussian noise change the loss of one prediction, on average over the noise."""

from __future__ import annotations

import math

import numpy as np

from qiskit_magic_bounds.model.values import Floats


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
