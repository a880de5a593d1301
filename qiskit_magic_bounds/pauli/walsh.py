"""The Walsh-Hadamard transform, between a diagonal and the coefficients of its Z strings."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray


def walsh_hadamard(values: NDArray[Any]) -> NDArray[Any]:
    """Give ``Σ_k (−1)^|j & k| · values[..., k]`` for each ``j``; the length is a power of two.

    >>> walsh_hadamard(np.array([1, 2, 0, 0])).tolist()
    [3, -1, 3, -1]
    """
    for _ in range(values.shape[-1].bit_length() - 1):
        even, odd = values[..., ::2], values[..., 1::2]
        values = np.concatenate((even + odd, even - odd), axis=-1)
    return values
