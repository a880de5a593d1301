"""An algebra as the direct sum of its centre and its simple ideals, each with a basis.

They are found from the roots. The commutant of a random element is a Cartan subalgebra, and the
planes that the element rotates are the root spaces. Roots of different ideals are orthogonal, and
those of one ideal are joined by angles whose cosine is at least 1/2, so no fine tolerance decides
anything.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from qiskit_magic_bounds.common.budget import Budget
from qiskit_magic_bounds.common.costs import PYTHON_STEP, STORED_ENTRY, STRING_COST
from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.lie.classify.components import Component
from qiskit_magic_bounds.lie.closure.float_basis import Subspace
from qiskit_magic_bounds.lie.closure.prime_field import Residues
from qiskit_magic_bounds.lie.conjugate_generators import dress, trim_front
from qiskit_magic_bounds.lie.dimension import peel, split_summands
from qiskit_magic_bounds.lie.simple_algebras import EXCEPTIONAL, U1, SimpleAlgebra, name_of
from qiskit_magic_bounds.lie.structure.invariant_subspace import UnstableError, closed_span
from qiskit_magic_bounds.model.representation.generators import GeneratorSequence
from qiskit_magic_bounds.pauli.arrays import brackets, close_strings, find, pair_cost, to_keys
from qiskit_magic_bounds.pauli.components import components
from qiskit_magic_bounds.pauli.strings import pack, support

#: How many random elements are tried, since one may lie too close to a special one.
_ATTEMPTS = 3


@dataclass(frozen=True, eq=False)
class Ideal(Subspace):
    """One summand of a Lie algebra: a simple ideal, or the centre.

    :meth:`LieAlgebra.ideals` gives them, and :meth:`LieAlgebra.basis` gives the basis of one as
    Qiskit operators.

    Attributes:
        dimension: Its dimension, which is exact.
        factor: The simple algebra to which it is isomorphic, or ``u(1)`` for the centre.
        strings: The Pauli strings that occur in it, as pairs ``(x, z)`` of bit masks.
        rows: The coefficients of its basis on those strings, or ``None`` if they are the basis.

    >>> from qiskit_magic_bounds import lie_algebra
    >>> centre, simple = lie_algebra(["IX", "IZ", "ZI"]).ideals()
    >>> centre.is_centre, simple.name, simple.dimension
    (True, 'su(2)', 3)
    """

    factor: SimpleAlgebra

    @property
    def is_centre(self) -> bool:
        """Whether this is the centre."""
        return self.factor == U1

    @property
    def copies(self) -> int:
        """How many times it holds its factor: once, unless it is the centre."""
        return self.dimension // self.factor.dimension

    @property
    def name(self) -> str:
        """A name such as ``"su(8)"`` or ``"2 u(1)"``."""
        return name_of([(self.factor, self.copies)])

    def __repr__(self) -> str:
        return f"Ideal(name={self.name!r}, dimension={self.dimension})"


def ideals(sequence: GeneratorSequence, budget: Budget) -> list[Ideal]:
    """Give the centre, if there is one, and then the simple ideals from the smallest up.

    Raises:
        OverBudgetError: If the work runs out, or if no accurate basis is found.
    """
    found = [ideal for part in summands(sequence, budget) for ideal in ideals_of(part, budget)]
    centres = [ideal for ideal in found if ideal.is_centre]
    simple = sorted((i for i in found if not i.is_centre), key=lambda ideal: ideal.dimension)
    return [_joined(centres, budget), *simple] if centres else simple


def algebra_name(sequence: GeneratorSequence, budget: Budget) -> str:
    """Name the algebra. The parts that strings span need no basis for that."""
    factors = []
    for part in summands(trim_front(sequence), budget):
        pieces = [part] if isinstance(part, Component) else ideals_of(part, budget)
        factors += [(piece.factor, piece.copies) for piece in pieces]
    return name_of(factors)


def summands(sequence: GeneratorSequence, budget: Budget) -> Iterator[Component | Subspace]:
    """Yield the commuting parts: classified if strings span them, or with a basis."""
    generators = {frozenset(g.exact.items()): g for g in dress(sequence, Residues(), budget)}
    budget.spend(STRING_COST * sum(map(len, generators)))
    for block in split_summands([generator.exact for generator in generators.values()]):
        if any(len(terms) > 1 for terms in peel(block.sums, budget)):
            own = [generators[frozenset(terms.items())] for terms in block.sums]
            if (span := closed_span(own, own, budget)).dimension < block.envelope:
                yield span
                continue
        yield from block.components


def span_of(part: Component | Subspace, budget: Budget) -> Subspace:
    """Give a part's basis. For a component, that means listing its strings."""
    if isinstance(part, Subspace):
        return part
    generators = part.strings
    budget.spend(part.dimension * PYTHON_STEP * (20 + len(generators) // 4))
    return Subspace(close_strings(generators, generators, part.dimension), None)


def ideals_of(part: Component | Subspace, budget: Budget) -> list[Ideal]:
    """Split one part into its centre and its simple ideals."""
    span = span_of(part, budget)
    if isinstance(part, Component) and part.copies == 1:
        return [Ideal(span.strings, None, part.factor)]
    pieces = decompose(span, budget)
    if len(pieces) == 1:
        return [Ideal(span.strings, span.rows, pieces[0][0])]
    return [
        Ideal(span.strings, rows if span.rows is None else rows @ span.rows, factor)
        for factor, rows in pieces
    ]


def _joined(centres: list[Ideal], budget: Budget) -> Ideal:
    strings = [string for centre in centres for string in centre.strings]
    if all(centre.rows is None for centre in centres):
        return Ideal(strings, None, U1)
    from scipy.linalg import block_diag

    budget.spend(STORED_ENTRY * len(strings) * sum(centre.dimension for centre in centres))
    return Ideal(strings, np.asarray(block_diag(*(centre.vectors for centre in centres))), U1)


def decompose(algebra: Subspace, budget: Budget) -> list[tuple[SimpleAlgebra, Floats]]:
    """Give each simple ideal, and the centre as ``U1``, with its basis in that of ``algebra``."""
    adjoint = AdjointRepresentation(algebra, budget)
    random = np.random.default_rng(0)
    for _ in range(_ATTEMPTS):
        budget.spend(algebra.dimension**3 / 2)
        first, second = random.normal(size=(2, algebra.dimension))
        if found := _from_roots(first, adjoint(first), adjoint(second)):
            return found
    raise UnstableError


def _from_roots(
    element: Floats, turn: Floats, other: Floats
) -> list[tuple[SimpleAlgebra, Floats]] | None:
    """Decompose by one element, or give ``None`` if it is too close to a special one."""
    size = len(element)
    squares, vectors = np.linalg.eigh(turn.T @ turn)
    rank = int((squares <= max(1e-13 * squares[-1], 1e-16)).sum())
    if rank == size:
        return [(U1, np.eye(size))]
    if (size - rank) % 2:
        return None
    cartan, planes = vectors[:, :rank], vectors[:, rank:].T.reshape(-1, 2, size)
    # The Cartan part of any commutator with a root vector points along the root.
    along = planes @ (other @ cartan)
    roots = along[np.arange(len(along)), np.linalg.norm(along, axis=2).argmax(axis=1)]
    roots /= np.linalg.norm(roots, axis=1, keepdims=True)
    products = 4 * np.square(roots @ roots.T)
    if not np.abs(products - np.rint(products)).max() < 1e-4:
        return None
    lengths = np.sqrt(squares[rank::2]) / np.abs(roots @ (element @ cartan))
    ideals = []
    for own in components(range(len(roots)), pack(products > 0.5)):
        torus = _split(roots[own])[0] @ cartan.T
        factor = _identify(len(torus), lengths[own])
        if factor is None:
            return None
        ideals.append((factor, np.vstack([torus, planes[own].reshape(-1, size)])))
    centre = _split(roots)[1] @ cartan.T
    if np.linalg.norm(centre @ other) > 1e-6 * np.linalg.norm(other):
        return None
    return [(U1, centre), *ideals] if len(centre) else ideals


def _split(roots: Floats) -> tuple[Floats, Floats]:
    """Give orthonormal rows that span the roots, and rows that span the rest."""
    values, vectors = np.linalg.eigh(roots.T @ roots)
    return vectors[:, values > 0.1].T, vectors[:, values <= 0.1].T


def _identify(rank: int, lengths: Floats) -> SimpleAlgebra | None:
    """Name a simple algebra from its rank and the lengths of its positive roots."""
    short = int((lengths < 0.85 * lengths.max()).sum())
    if not short:
        options = [SimpleAlgebra("su", rank + 1), SimpleAlgebra("so", 2 * rank)]
    else:
        options = [
            SimpleAlgebra("so", 2 * rank + 1) if short == rank else SimpleAlgebra("sp", rank)
        ]
    options += [SimpleAlgebra(family, size) for family, size in EXCEPTIONAL if size == rank]
    return next((f for f in options if f.dimension == rank + 2 * len(lengths)), None)


class AdjointRepresentation:
    """The adjoint representation of an algebra.

    An element is fixed by its coefficients on as many strings as the algebra has dimensions, so
    commutators are computed on those strings only.
    """

    def __init__(self, algebra: Subspace, budget: Budget) -> None:
        from scipy.linalg import qr

        width = support(algebra.strings).bit_length()
        size = algebra.dimension * len(algebra.strings)
        budget.spend(size * (STORED_ENTRY + 5 * pair_cost(width) + algebra.dimension / 2))
        self._budget, self._rows = budget, algebra.rows
        keys = to_keys(algebra.strings, width)
        chosen = np.arange(len(keys))
        if self._rows is not None:
            chosen = qr(self._rows, mode="r", pivoting=True)[1][: algebra.dimension]
            self._recover = np.linalg.inv(self._rows[:, chosen].T)
        order = np.argsort(keys)
        output, source, factors, sign = brackets(keys[chosen], keys, width)
        place, inside = find(keys[order], factors)
        self._where = output[inside], source[inside]
        self._factor, self._sign = order[place[inside]], sign[inside]
        self._shape = len(chosen), len(keys)

    def __call__(self, element: Floats) -> Floats:
        """Give ``M`` with ``[A, B_j] = i Σ_k M[k, j] B_k``, from the coordinates of ``A``."""
        rows = self._rows
        self._budget.spend(self._shape[0] * self._shape[1] * (10 + self._shape[0] / 10))
        terms = element if rows is None else element @ rows
        matrix = np.zeros(self._shape)
        matrix[self._where] = -2 * self._sign * terms[self._factor]
        return matrix if rows is None else self._recover @ (matrix @ rows.T)
