"""The dimension of the algebra of Pauli sums: exact within a budget, and a range past it.

The *envelope* is the algebra of all the strings in the sums, each taken as a generator. It is cheap
to classify and holds the algebra of the sums, so its dimension is an upper bound. A closure raises
the lower bound until it finishes, meets the upper one or runs out of work.
"""

from __future__ import annotations

import logging
import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from qiskit_magic_bounds.common.budget import Budget
from qiskit_magic_bounds.common.costs import PYTHON_STEP, STRING_COST
from qiskit_magic_bounds.common.progress import progress
from qiskit_magic_bounds.errors import OverBudgetError
from qiskit_magic_bounds.lie.classify.components import Component, classify
from qiskit_magic_bounds.lie.closure.commutator_table import CommutatorTable, QubitSymmetry
from qiskit_magic_bounds.lie.closure.despite_rounding import (
    UnitaryBlocks,
    clear_terms,
    split_by_frequency,
    sure_dimension,
)
from qiskit_magic_bounds.lie.closure.exact import ExactClosure
from qiskit_magic_bounds.lie.closure.prime_field import SECOND_PRIME, Residues
from qiskit_magic_bounds.lie.conjugate_generators import Dressed, dress, trim_back, trim_front
from qiskit_magic_bounds.lie.simple_algebras import name_of
from qiskit_magic_bounds.model.representation.generators import (
    FixedRotation,
    Generator,
    GeneratorSequence,
    strings_of,
)
from qiskit_magic_bounds.pauli.arrays import anticommutation
from qiskit_magic_bounds.pauli.components import DisjointSets, mask_of
from qiskit_magic_bounds.pauli.strings import PauliString, PauliSum, bits, restrict_sum, support

logger = logging.getLogger(__name__)

#: Below this many strings, symmetry saves less than finding it costs.
_SMALL = 128
#: Generators that take much longer than this to dress can seldom be closed.
_LONG_DRESSING = 1.5e9
#: From this dimension on, a second prime confirms a closure whose numbers are not small.
_CONFIRMED_FROM = 100
#: Up to this work, unitary blocks are looked for first, since dressing often takes longer.
_BEFORE_DRESSING = 3e7
#: Otherwise they are looked for once a closure has taken this work, and half of theirs.
_SHORT_CLOSURE = 6e6
#: How many sums are tried for splitting the others by frequency.
_SPLITS = 4

#: A Pauli sum with residues, or floats, for coefficients.
Sum = dict[PauliString, Any]


class DimensionRange(NamedTuple):
    """A lower and an upper bound on a dimension, and the algebra's name if it is known."""

    lower: int
    upper: int
    name: str | None = None


class CommutingSummand(NamedTuple):
    """Generators whose strings commute with those of all other summands, and their envelope."""

    sums: list[Sum]
    components: list[Component]

    @property
    def envelope(self) -> int:
        """The dimension of the algebra of the strings."""
        return sum(component.dimension for component in self.components)

    def least_dimension(self) -> int:
        """Give the lower bound from those sums that are single strings."""
        strings = [next(iter(terms)) for terms in self.sums if len(terms) == 1]
        return max(1, range_of_strings(classify(strings)).lower)


def range_of_strings(components: Iterable[Component]) -> DimensionRange:
    """Give the dimension and the name of a classified algebra."""
    factors = [(component.factor, component.copies) for component in components]
    size = sum(factor.dimension * copies for factor, copies in factors)
    return DimensionRange(size, size, name_of(factors))


def dimension_range(
    sequence: GeneratorSequence, budget: Budget, enough: int | None = None
) -> DimensionRange:
    """Bound the dimension of the dressed generators' algebra. It never raises for want of work.

    Args:
        sequence: The generators and fixed rotations.
        budget: The work allowed beyond classifying the strings.
        enough: A dimension at which the search may stop. If it is given, rounded numbers are not
            checked for relations, and leave as the lower bound that of the unitary blocks, or 1.
    """
    sequence = trim_front(trim_back(sequence))
    envelope = range_of_strings(classify(s for item in sequence for s in strings_of(item)))
    if all(isinstance(item, Generator) and len(item.terms) == 1 for item in sequence):
        logger.debug("Classifying the strings gives the algebra %s.", envelope.name)
        return envelope
    work, residues = budget.left, Residues()
    unitary = UnitaryBlocks(sequence, envelope.upper, budget)
    dressing = any(isinstance(item, FixedRotation) for item in sequence)
    if unitary.find(_BEFORE_DRESSING if dressing else 0.0) == envelope.upper:
        logger.debug("Unitary blocks give the algebra %s.", envelope.name)
        return envelope
    found, floats = _range_modulo(residues, sequence, envelope, unitary, budget, enough)
    if found.lower == found.upper >= _CONFIRMED_FROM and not (found.name or residues.small):
        # Among k copies of an ideal, two coincide modulo a prime p with a chance of about k²/p.
        second = Residues(SECOND_PRIME)
        again = _range_modulo(second, sequence, envelope, unitary, Budget(work), enough)[0]
        found = again if again.lower > found.upper else found
    sure = unitary.dimension
    # Rounding can only have enlarged the closure, so its lower end has to be confirmed.
    if residues.rounded and found.lower > max(sure, 1):
        if enough is None:
            allowed = min(work if found.lower == found.upper else work / 4, 1e300)
            checking = Budget(allowed)
            sure = max(sure, _despite_rounding(floats, found.upper, checking))
            budget.spend(min(budget.left / 2, checking.spent / 4))
        if not found.lower == found.upper <= sure:
            return DimensionRange(min(max(sure, 1), found.upper), found.upper)
    return found


def _despite_rounding(floats: list[PauliSum], upper: int, budget: Budget) -> int:
    """Give a dimension that is reached even if rounding has hidden relations among the numbers."""
    try:
        budget.spend(STRING_COST * sum(len(terms) for terms in floats if len(terms) > 1))
    except OverBudgetError:
        floats = [terms for terms in floats if len(terms) == 1]
    sums = peel(map(clear_terms, floats), budget)
    for terms in [terms for terms in sums if len(terms) > 1][:_SPLITS]:
        sums = peel(split_by_frequency(sums, terms, budget), budget)
    sure = 0
    for block in split_summands(sums):
        lower = block.least_dimension()
        if len(block.sums) > 1 and lower < (most := min(block.envelope, upper - sure)):
            lower = max(
                lower, sure_dimension(_narrowed(block.sums)[0], block.envelope, most, budget)
            )
        sure += lower
    return max(sure, 1)


def _range_modulo(
    residues: Residues,
    sequence: GeneratorSequence,
    envelope: DimensionRange,
    unitary: UnitaryBlocks,
    budget: Budget,
    enough: int | None,
) -> tuple[DimensionRange, list[PauliSum]]:
    """Give the range modulo a prime, and in floating point the generators that were dressed."""
    generators: list[Dressed] = []
    share = min(budget.left / 2, _LONG_DRESSING + budget.left / 10)
    dressed = False
    with suppress(OverBudgetError), budget.share(share) as dressing:
        for generator in dress(sequence, residues, dressing):
            if len(generator.exact) > 1:
                dressing.spend(STRING_COST * len(generator.exact))
            generators.append(generator)
        dressed = True
    blocks = split_summands(peel((terms for terms, _ in generators), budget))
    if not dressed:
        enough = 0  # the upper end is out of reach, so no closure is run
    lower = upper = 0
    for block in blocks:
        wanted = None if enough is None else enough - lower
        whole = unitary if len(blocks) == 1 else None
        found = _range_of_block(block, residues.prime, budget, wanted, whole)
        lower, upper = lower + found.lower, upper + found.upper
    found = DimensionRange(lower, upper)
    if not dressed:
        # Without the generators that could not be dressed, what was found is only a lower bound.
        count = sum(isinstance(item, Generator) for item in sequence)
        found = DimensionRange(max(lower, min(count, 1)), 1 if count == 1 else envelope.upper)
    elif lower == sum(block.envelope for block in blocks):
        found = range_of_strings(c for block in blocks for c in block.components)
    if found.lower < found.upper:
        found = DimensionRange(max(found.lower, unitary.find(math.inf)), found.upper)
    return envelope if found.lower == envelope.upper else found, [g.floats for g in generators]


def split_summands(sums: Sequence[Sum]) -> list[CommutingSummand]:
    """Group the sums, so that the algebra is the direct sum of the groups' algebras."""
    components = classify(string for terms in sums for string in terms)
    home = {s: index for index, component in enumerate(components) for s in component.strings}
    sets = DisjointSets(mask_of({home[string] for string in terms}) for terms in sums)
    blocks: dict[int, CommutingSummand] = {}
    for index, component in enumerate(components):
        blocks.setdefault(sets.find(index), CommutingSummand([], [])).components.append(component)
    for terms in sums:
        blocks[sets.find(home[next(iter(terms))])].sums.append(terms)
    return sorted(blocks.values(), key=lambda block: block.envelope)


def peel(sums: Iterable[Sum], budget: Budget) -> list[Sum]:
    """Give shorter generators of the same algebra.

    If a string is in the algebra, two commutators with it pick out the terms of a sum that
    anticommute with it, so that they and the others are each in the algebra too.
    """
    strings: dict[PauliString, None] = {}
    tried = 0
    while True:
        distinct = {}
        for terms in sums:
            rest = {s: value for s, value in terms.items() if s not in strings}
            if len(rest) == 1:
                strings.update(dict.fromkeys(rest))
            elif rest:
                distinct[frozenset(rest.items())] = rest
        sums = list(distinct.values())
        new, tried = list(strings)[tried:], len(strings)
        listed = [s for terms in sums for s in terms]
        work = len(listed) * (20 * PYTHON_STEP + 5 * len(new))
        if not new or not listed or not budget.affords(work):
            return [*({s: 1} for s in strings), *sums]
        budget.spend(work)
        patterns = iter(anticommutation(listed, new))
        parts: dict[tuple[int, int], Sum] = {}
        for number, terms in enumerate(sums):
            for (string, value), pattern in zip(terms.items(), patterns, strict=False):
                parts.setdefault((number, pattern), {})[string] = value
        sums = list(parts.values())


def _range_of_block(
    block: CommutingSummand,
    prime: int,
    budget: Budget,
    enough: int | None,
    unitary: UnitaryBlocks | None,
) -> DimensionRange:
    """Close one summand, until its two bounds meet, it has ``enough``, or the work runs out."""
    upper = block.envelope
    if all(len(terms) == 1 for terms in block.sums):
        return DimensionRange(upper, upper)
    if len(block.sums) == 1:
        return DimensionRange(1, 1)
    lower = block.least_dimension()
    if lower == upper or (enough is not None and lower >= enough):
        return DimensionRange(lower, upper)
    total = budget.left if budget.left < math.inf else None
    with suppress(OverBudgetError), progress("Lie closure", total) as advance:
        sums, width = _narrowed(block.sums)
        symmetry = QubitSymmetry(sums, width, budget) if upper > _SMALL else None
        upper = min(upper, symmetry.orbits) if symmetry else upper
        space = CommutatorTable(sums, sums, symmetry, budget, prime)
        closure = ExactClosure(space, upper // symmetry.order if symmetry else upper)
        start = shown = budget.spent
        for rank in closure.run():
            worth = 2 * (budget.spent - start - _SHORT_CLOSURE)
            lower = max(lower, rank, unitary.find(worth) if unitary else 0)
            advance(budget.spent - shown)
            shown = budget.spent
            if lower >= upper or (enough is not None and lower >= enough):
                break
            if lower > rank and closure.out_of_reach(lower):
                break
        else:
            # The closure has finished. If it ended below a proved lower bound, two elements have
            # coincided modulo the prime, and its rank is no upper bound.
            if rank == lower:
                upper = rank
    if lower < upper and budget.ran_out:
        logger.info("The budget stopped a Lie closure at the dimension %d.", lower)
    else:
        logger.debug("A Lie closure modulo a prime reached the dimension %d.", lower)
    return DimensionRange(lower, upper)


def _narrowed(sums: list[Sum]) -> tuple[list[Sum], int]:
    """Leave out the qubits on which no term acts."""
    used = support(string for terms in sums for string in terms)
    if used.bit_count() < used.bit_length():
        qubits = list(bits(used))
        sums = [restrict_sum(terms, qubits) for terms in sums]
    return sums, used.bit_count()
