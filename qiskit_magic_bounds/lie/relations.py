"""A lower end for the dimension that still holds if the fixed angles are related.

The exact closure takes most angles as independent. Two sets of Euler angles of one rotation are
not, and the closure is then too large: a valid upper end, but no lower one.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise

import numpy as np

from qiskit_magic_bounds.budget import PYTHON_STEP, Budget, OverBudgetError
from qiskit_magic_bounds.lie.dressing import dress
from qiskit_magic_bounds.lie.field import PRIME, ExactSum, Residues
from qiskit_magic_bounds.lie.floating import Frame, by_largest_residual, unit
from qiskit_magic_bounds.lie.keys import from_keys, key_array, pair_cost
from qiskit_magic_bounds.lie.space import Space
from qiskit_magic_bounds.pauli.generators import GeneratorSequence
from qiskit_magic_bounds.pauli.strings import PauliSum

#: Up to this dimension, the check in floating point is cheap enough to need no suspicion.
_ALWAYS_CHECKED = 64
_MIXTURES = 3
_SAME = 1e-12
#: A new direction counts only if it is far above the rounding errors.
_CLEAR = 1e-7


def sure_dimension(sequence: GeneratorSequence, reached: int, budget: Budget) -> int:
    """Give how much of a dimension, reached with independent angles, the real angles keep."""
    with suppress(OverBudgetError):
        residues = Residues()
        exact, rounded = dress(sequence, residues, budget)
        suspect = _coincide(exact, rounded, budget)
        if suspect or (reached <= _ALWAYS_CHECKED and residues.free_angles > 1):
            try:
                return _float_rank(exact, rounded, reached, budget)
            except OverBudgetError:
                return 1 if suspect else reached
        return reached
    return 1


def _coincide(exact: Sequence[ExactSum], rounded: Sequence[PauliSum], budget: Budget) -> bool:
    """Tell whether coefficients vanish or agree in size, although their residues do not."""
    budget.spend(5 * PYTHON_STEP * sum(map(len, exact)))
    sizes = [(0.0, 0)]
    for terms, twin in zip(exact, rounded, strict=True):
        squares = [value * value for value in terms.values()]
        scale = pow(sum(squares), PRIME - 2, PRIME)
        magnitudes = np.abs(unit(list(twin.values()))).tolist()
        sizes += zip(magnitudes, (square * scale % PRIME for square in squares), strict=True)
    return any(b - a <= _SAME and r != s for (a, r), (b, s) in pairwise(sorted(sizes)))


def _float_rank(
    exact: Sequence[ExactSum], rounded: Sequence[PauliSum], most: int, budget: Budget
) -> int:
    if not budget.affords(most**3):
        raise OverBudgetError
    random = np.random.default_rng(0)
    strings = list(dict.fromkeys(string for terms in exact for string in terms))
    union = dict(zip(strings, random.integers(1, PRIME, len(strings)).tolist(), strict=True))
    space = Space([union], [union], None, budget)
    space.complete()
    keys = key_array(sorted(space.keys), space.width)
    reached = from_keys(keys, space.width)
    frame = Frame(reached, space.width, None)
    budget.spend(PYTHON_STEP * len(rounded) * len(keys))
    starts = np.array([frame.vector(terms) for terms in rounded])
    if len(rounded) > _MIXTURES and not budget.affords(3 * len(rounded) * most**2 * len(keys)):
        # A few mixtures of the generators usually reach as far as they do, and never further.
        mixtures = random.normal(size=(_MIXTURES, len(starts))) @ starts
        rounded = [{s: c for s, c in zip(reached, row, strict=True) if c} for row in mixtures]
    budget.spend(3 * pair_cost(space.width) * len(keys) * sum(map(len, rounded)))
    actions = [frame.action(terms) for terms in rounded]
    return len(by_largest_residual(starts, actions, most, _CLEAR, budget))
