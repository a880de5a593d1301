"""A semidefinite relaxation of a cut's bilinear form, and a fast approximate solver for it.

With unit vectors ``u, v`` and ``z = (u, v)``, the model is ``zᵀKz/2``. If ``zᵀNz`` is zero at all
angles, it is at most the largest eigenvalue of ``K + N``. Any such ``N`` gives a bound, so the
search for a good one can be rough: it runs in single precision, and projects on the positive
semidefinite matrices without a full eigendecomposition.

The matrices ``N`` are identities such as ``cos² + sin² = 1``, which ``Moments`` finds from values
at random angles. Floating point alone could mistake a polynomial that is tiny at most angles for
zero. So they are counted exactly, modulo a prime, and are used only where the floats agree.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qiskit_magic_bounds.bounds.shared.cones import Cone, reachable
from qiskit_magic_bounds.bounds.spectral.cuts import Cut, FreeRotation, Side
from qiskit_magic_bounds.bounds.spectral.methods import FEWEST, PerDrawBound, eigenvalue_work
from qiskit_magic_bounds.common.budget import Budget
from qiskit_magic_bounds.common.types import Floats, Indices
from qiskit_magic_bounds.errors import OverBudgetError
from qiskit_magic_bounds.pauli.span import Echelon
from qiskit_magic_bounds.pauli.strings import IDENTITY, PauliString, support

# Sums of up to 2048 products modulo this prime are exact in a float.
PRIME = 2**21 - 9
#: The most functions among which relations are sought at once.
LARGEST_GROUP = 2000
#: A bound on the error in a relation of unit length: the rounding over the least gap.
ERROR = 1e-6
_ROUNDING, _GAP = 1e-14, 1e-8
_SPARE_POINTS = 8
# The prime is 7 modulo 8, so 1/2 has a square root.
_HALF_ROOT = np.array([float(pow((PRIME + 1) // 2, (PRIME + 1) // 4, PRIME))])

# The eigenvectors that the low-rank solver follows, and its rounds.
_RANK, _ROUNDS = 20, 30
_OVERSHOOT = 1.8


def relaxation_method(cone: Cone, cut: Cut, work: float, budget: Budget) -> PerDrawBound | None:
    """Relax a cut, if ``work`` pays for enough draws of that. ``budget`` is for preparing it."""
    # Pauli noise gives the terms of a sum signs of their own, which the relations do not allow for.
    if cone.noisy and len(cone.terms) > 1:
        return None
    try:
        left = Moments(cut.sides[0], list(cone.terms), budget)
        right = Moments(cut.sides[1], [IDENTITY], budget)
        if FEWEST * _draw_work(left.size, right.size) > work:
            return None
        # Once the observable fills its orbit of strings, relations add little to the eigenvalues.
        full = left.size + right.size > len(cut.columns) > 100
        if full and reachable(cone.steps, cut.columns, len(cut.columns)):
            return None
        budget.spend(left.setup_work + right.setup_work)
    except OverBudgetError:
        # Free angles have more symmetries, which makes their relations cheaper to find.
        if len({turn.angle for turn in cut.turns if turn.fixed is None}) == len(cut.turns):
            raise
        return relaxation_method(cone, cut.untied(), work, budget)
    relaxation = Relaxation(cut, left, right)
    return PerDrawBound("a semidefinite relaxation", relaxation.work, relaxation)


def points_needed(functions: int) -> int:
    """Give the number of points that tell this many functions apart, with some margin."""
    return functions + functions // 4 + 2 * _SPARE_POINTS


def sample(side: Side, count: int) -> tuple[Floats, Floats]:
    """Evaluate one side's coefficients at random points, which lie along the last axis.

    Give their values at real angles, scaled so that their squares add up to 1, and their values
    modulo the prime at other points.
    """
    generator = np.random.default_rng(0)

    @cache
    def point(angle: Hashable) -> tuple[Floats, Floats, Floats]:
        # The prime is 3 modulo 4, so 1 + t² is never zero.
        t = generator.integers(PRIME, size=count).astype(float)
        scale = _inverse(1 + t * t)
        cos, sin = (1 - t * t) % PRIME * scale % PRIME, 2 * t * scale % PRIME
        return generator.uniform(-np.pi, np.pi, count), cos, sin

    def real(turn: FreeRotation) -> tuple[Floats, Floats]:
        if turn.fixed is not None:
            return np.cos([turn.fixed]), np.sin([turn.fixed])
        angles = turn.sign * point(turn.angle)[0]
        return np.cos(angles), np.sin(angles)

    def modular(turn: FreeRotation) -> tuple[Floats, Floats]:
        if turn.fixed is not None:
            # A fixed angle is an unknown constant, unless it is that of a T gate.
            _, c, s = point(("fixed", abs(turn.fixed)))
            c, s = (_HALF_ROOT,) * 2 if abs(abs(turn.fixed) - np.pi / 4) < 1e-15 else (c[:1], s[:1])
            return c, np.sign(turn.fixed) * s
        _, c, s = point(turn.angle)
        return c, turn.sign * s

    ones = np.ones(count)
    start = np.array(side.start) / np.hypot.reduce([0.0, *side.start])
    ratios = (value.as_integer_ratio() for value in side.start)
    residues = [top * pow(bottom, -1, PRIME) % PRIME for top, bottom in ratios]
    return (
        side.evaluate(np.outer(start, ones), real) * np.sqrt(side.shares)[:, None],
        side.evaluate(np.outer(residues, ones), modular, reduced),
    )


def reduced(values: Floats) -> Floats:
    """Reduce integers below ``2**53`` modulo the prime, to between ``−PRIME`` and ``PRIME``."""
    return values - PRIME * np.rint(values / PRIME)


def spans(real: Floats, residues: Floats) -> tuple[Floats, Indices]:
    """Give an orthogonal matrix for each group of functions, and the rank of the functions.

    The groups lie along the first axis. At any angles, a group's vector of values lies in the span
    of that many first columns. A group whose relations cannot be confirmed has full rank.
    """
    size = real.shape[1]
    ranks = _ranks(residues)
    if ranks.min() == size:
        return np.tile(np.eye(size), (len(ranks), 1, 1)), ranks
    values = real[..., : points_needed(int(ranks.max()))]
    triangle = np.asarray(np.linalg.qr(values.swapaxes(1, 2), "r"))
    square = triangle.swapaxes(1, 2) / np.sqrt(values.shape[2])
    vectors, singular, _ = np.linalg.svd(square)
    kept = np.arange(singular.shape[1]) < ranks[:, None]
    agreed = np.where(kept, singular > _GAP, singular < _ROUNDING).all(axis=1)
    return vectors, np.where(agreed, ranks, size)


def by_size(keys: Sequence[int]) -> list[Indices]:
    """Group positions by their key. Each result has a row for each group of one size."""
    groups: dict[int, list[int]] = {}
    for position, key in enumerate(keys):
        groups.setdefault(key, []).append(position)
    sizes: dict[int, list[list[int]]] = {}
    for group in groups.values():
        sizes.setdefault(len(group), []).append(group)
    return [np.array(alike) for alike in sizes.values()]


def _ranks(residues: Floats) -> Indices:
    """Give each group's rank modulo the prime, adding points until several in a row add nothing."""
    count, size, points = residues.shape
    every = np.arange(count)
    found, factors = np.zeros((count, points, size)), np.zeros((count, points, points))
    ranks = np.zeros(count, np.intp)
    idle = 0
    for k in range(min(points, size + _SPARE_POINTS)):
        rest = reduced(residues[..., k] - (factors[:, None, :k, k] @ found[:, :k])[:, 0])
        pivots = np.abs(rest).argmax(axis=1)
        leads = rest[every, pivots]
        ranks += leads != 0
        idle = 0 if leads.any() else idle + 1
        if idle == _SPARE_POINTS or ranks.min() == size:
            break
        found[:, k] = reduced(rest * _inverse(leads)[:, None])
        known = found[every, :k, pivots][:, None] @ factors[:, :k, k:]
        factors[:, k, k:] = reduced(residues[every, pivots, k:] - known[:, 0])
    return ranks


def _inverse(values: Floats) -> Floats:
    return np.array([pow(v, -1, PRIME) if v else 0 for v in (values % PRIME).astype(int).tolist()])


class Groups(NamedTuple):
    """Groups of equally many entries of ``u·uᵀ``, scaled by ``√2`` off the diagonal.

    Attributes:
        rows: The row of each entry of each group.
        columns: Its column.
        basis: Orthonormal columns for each group, padded with zero columns.
        of_relations: Whether they span the relations, or else all that is orthogonal to those.
    """

    rows: Indices
    columns: Indices
    basis: Floats
    of_relations: bool


class Moments:
    """One side's coefficients, without their linear relations, and the relations of their products.

    Args:
        side: The side.
        first: The strings that it holds before any rotation.
        budget: The work allowed for finding the linear relations.

    Attributes:
        basis: Columns such that the coefficients are ``basis @ u``, times their first length, for
            a unit vector ``u``.
        size: The length of ``u``.
    """

    def __init__(self, side: Side, first: list[PauliString], budget: Budget) -> None:
        self._side = side
        if len(side.strings) > LARGEST_GROUP:
            raise OverBudgetError
        keys = _symmetry_keys(side, first)
        alike = by_size(keys)
        budget.spend(_relation_work(side, [rows.shape for rows in alike]) + len(keys) ** 2 * 8)
        real, residues = sample(side, points_needed(max(rows.shape[1] for rows in alike)))
        self._groups: list[tuple[Indices, Floats]] = []
        for rows in alike:
            bases, ranks = spans(real[rows], residues[rows])
            self._groups += [(r, b[:, :k]) for r, b, k in zip(rows, bases, ranks, strict=True)]
        self._keys = [keys[rows[0]] for rows, basis in self._groups for _ in range(basis.shape[1])]
        self.size = len(self._keys)
        self._rotation = np.zeros((len(keys), self.size))
        done = 0
        for rows, basis in self._groups:
            self._rotation[rows, done : done + basis.shape[1]] = basis
            done += basis.shape[1]
        self.basis = self._rotation / np.sqrt(side.shares)[:, None]

    @cached_property
    def _pairs(self) -> list[tuple[Indices, Indices]]:
        """The entries of the upper triangle, in groups outside which no relation reaches."""
        rows, columns = np.triu_indices(self.size)
        pairs = zip(rows.tolist(), columns.tolist(), strict=True)
        alike = by_size([self._keys[i] ^ self._keys[j] for i, j in pairs])
        return [(rows[group], columns[group]) for group in alike]

    @property
    def setup_work(self) -> float:
        """The work for :meth:`relations`."""
        return _relation_work(self._side, [rows.shape for rows, _ in self._pairs])

    def relations(self) -> list[Groups]:
        """Find the relations among the entries of ``u·uᵀ``."""
        count = points_needed(max(rows.shape[1] for rows, _ in self._pairs))
        real, residues = sample(self._side, count)
        real = self._rotation.T @ real
        # Modulo the prime, as many random combinations of a group span the same functions.
        rng = np.random.default_rng(1)
        mixed = [rng.integers(PRIME, size=b.T.shape) @ residues[rows] for rows, b in self._groups]
        residues = reduced(np.concatenate(mixed))
        found = []
        for rows, columns in self._pairs:
            u, r = (table[:, : points_needed(rows.shape[1])] for table in (real, residues))
            scale = np.where(rows == columns, 1, math.sqrt(2))[..., None]
            vectors, ranks = spans(scale * u[rows] * u[columns], reduced(r[rows] * r[columns]))
            spanning = np.arange(rows.shape[1]) < ranks[:, None, None]
            few = rows.shape[1] - ranks.min() < ranks.max()
            if few:
                basis = (vectors * ~spanning)[..., ranks.min() :]
            else:
                basis = (vectors * spanning)[..., : ranks.max()]
            found.append(Groups(rows, columns, basis, bool(few)))
        return found


def _relation_work(side: Side, shapes: list[tuple[int, ...]]) -> float:
    largest = max(size for _, size in shapes)
    if largest > LARGEST_GROUP:
        return math.inf
    sampling = 30 * points_needed(largest) * sum(table.shape[1] + 50 for _, table in side.moves)
    return sampling + sum(4e4 * size + n * size**2 * (200 + size / 3) for n, size in shapes)


def _symmetry_keys(side: Side, first: list[PauliString]) -> list[int]:
    """Label each coefficient by how it changes sign when angles do.

    Conjugating by a string negates the angles whose axes it anticommutes with, provided that it
    treats alike the axes of each angle, and also the first strings, and commutes with fixed axes.
    Labels add up under products. They only save work: relations within groups hold however the
    groups were chosen.
    """
    axes: dict[int, list[PauliString]] = {-1: first}
    for turn, _ in side.moves:
        axes.setdefault(turn.angle, [] if turn.fixed is None else [IDENTITY]).append(turn.axis)
    width = support(string for group in axes.values() for string in group).bit_length()
    ignored = Echelon()
    for (a, b), *others in axes.values():
        for x, z in others:
            ignored.add((x ^ a) << width | z ^ b)
    return [ignored.remainder(x << width | z) for x, z in side.strings]


SymmetricMatrices = NDArray[Any]
Projection = Callable[[SymmetricMatrices], SymmetricMatrices]


def _schedule(size: int) -> tuple[int, ...]:
    """Give the Newton-Schulz steps of each round. Early rounds need less accuracy."""
    return (4,) * 4 + (5,) * 5 + (6,) * 5 + (7,) * 4 if size <= 160 else (3,) * 8


def rounds(size: int, low_rank: bool) -> Iterator[Projection]:
    """Yield an approximate positive semidefinite projection for each round of the solver.

    With ``low_rank`` it tracks the leading eigenvectors, which change slowly between rounds.
    """
    if not low_rank:
        yield from (partial(_newton_schulz, steps=steps) for steps in _schedule(size))
        return
    start = np.random.default_rng(0).normal(size=(size, _RANK))
    vectors = np.linalg.qr(start)[0].astype(np.float32)

    def leading(matrices: SymmetricMatrices) -> SymmetricMatrices:
        nonlocal vectors
        images = matrices @ vectors
        space = np.linalg.qr(np.concatenate(np.broadcast_arrays(vectors, images), axis=2))[0]
        values, mixes = np.linalg.eigh(space.swapaxes(1, 2) @ (matrices @ space))
        vectors = space @ mixes[..., -_RANK:]
        return (vectors * values[:, None, -_RANK:].clip(0)) @ vectors.swapaxes(1, 2)

    yield from [leading] * _ROUNDS


def _newton_schulz(matrices: SymmetricMatrices, steps: int) -> SymmetricMatrices:
    """Give ``(Y + Y·sign(Y))/2``, with the sign approximated by a polynomial."""
    count, size, _ = matrices.shape
    sign, square = matrices, matrices @ matrices
    flat = square.reshape(count, -1)
    norm = np.einsum("ij,ij->i", flat, flat)[:, None, None] ** 0.25 + np.float32(1e-9)
    low = 1.2 / 2.3**steps
    for step in range(steps):
        # The cubic that best maps [low, 1] to a constant.
        stretch = math.sqrt(3 / (1 + low + low**2))
        gain = stretch if step else stretch / norm
        if step:
            square = sign @ sign
        square *= -0.5 * gain**3
        square.reshape(count, -1)[:, :: size + 1] += np.reshape(1.5 * gain, (-1, 1))
        sign = sign @ square
        low = stretch * low * (3 - (stretch * low) ** 2) / 2
    sign.reshape(count, -1)[:, :: size + 1] += 1
    twice = sign @ matrices
    return 0.25 * (twice + twice.swapaxes(1, 2))


def _draw_work(left: int, right: int, projection: float = 0.0) -> float:
    """Give the work for one draw, from the sizes of the sides and the work of ``_null``."""
    size = left + right
    if _low_rank(left, right):
        each = [_RANK**2 * (300 + 3 * size) + _RANK * size**2 / 8] * _ROUNDS
    else:
        each = [(2 * steps + 1) * size**2 * (1 + size / 50) for steps in _schedule(size)]
    return sum(each) + len(each) * (5 * size**2 + projection) + eigenvalue_work(size)


def _low_rank(left: int, right: int) -> bool:
    """Tell whether to follow only the leading eigenvectors, of which one side has few."""
    return right == 1 and left > 100


class Relaxation:
    """The bound of one cut, with the relations among the products of each side's coefficients."""

    def __init__(self, cut: Cut, left: Moments, right: Moments) -> None:
        self._cut, self._left, self._right = cut, left, right
        self._size = size = left.size + right.size
        groups = left.relations()
        groups += [
            g._replace(rows=g.rows + left.size, columns=g.columns + left.size)
            for g in right.relations()
        ]
        rows = np.concatenate([group.rows.ravel() for group in groups])
        columns = np.concatenate([group.columns.ravel() for group in groups])
        self._entries = rows * size + columns
        self._scale = np.where(rows == columns, 1, math.sqrt(2))
        self._places = np.full((size, size), len(rows))
        self._places[rows, columns] = self._places[columns, rows] = np.arange(len(rows))
        self._bases = {
            np.dtype(kind): [(group.basis.astype(kind), group.of_relations) for group in groups]
            for kind in (np.float32, np.float64)
        }
        # Both vectors have length 1, so the difference of their squares is one more relation.
        balance = np.diag(np.repeat([1.0, -1.0], [left.size, right.size]))[None]
        self._balance = np.zeros(len(rows))
        balance = (balance - self._null(balance)).ravel()[self._entries] * self._scale
        self._balance = balance / np.linalg.norm(balance)
        # On the moment matrices, the trace is the inner product with this one.
        self._trace = (np.eye(size) - self._null(np.eye(size)[None])[0]).astype(np.float32)
        #: The work for one draw.
        self.work = _draw_work(left.size, right.size, sum(g.basis.size for g in groups) / 6)

    def __call__(self, sums: Floats) -> Floats:
        """Bound the supremum for each draw."""
        cut, left, right = self._cut, self._left.basis, self._right.basis
        corner = np.sum([left[b.left].T @ b.matrices(sums) @ right[b.right] for b in cut.blocks], 0)
        scales = np.linalg.norm(corner, 2, axis=(1, 2), keepdims=True).clip(1e-300)
        forms = np.zeros((len(sums), self._size, self._size))
        forms[:, : left.shape[1], left.shape[1] :] = corner / scales
        forms += forms.swapaxes(1, 2)
        null = self._null(self._search(forms.astype(np.float32)))
        # The relations were found in floating point, and each is off by at most ERROR.
        largest = np.linalg.eigvalsh(forms + null)[:, -1]
        largest += ERROR * self._size * np.linalg.norm(null, axis=(1, 2))
        stretch = math.sqrt(len(cut.blocks) / math.prod(min(side.shares) for side in cut.sides))
        slack = 4 * ERROR * stretch * np.linalg.norm(sums, axis=1)
        return cut.radius * (scales.ravel() * largest + slack)

    def _search(self, forms: SymmetricMatrices) -> Floats:
        """Run Douglas-Rachford between the moment matrices and the positive ones; give its dual."""
        low_rank = _low_rank(self._left.size, self._right.size)
        step = 0.3 if low_rank else 0.15
        pull, trace = step * forms, self._trace
        centre = trace / np.trace(trace)

        def excess(state: SymmetricMatrices) -> SymmetricMatrices:
            return (state.reshape(len(state), -1) @ trace.ravel() - 1)[:, None, None]

        state = np.zeros_like(forms) + centre + step / 2 * trace
        mean = state.copy()
        for positive_part in rounds(self._size, low_rank):
            away = self._null(state)
            away += excess(state) * centre
            nearest = state - away
            away -= pull
            move = positive_part(np.subtract(nearest, away, out=away))
            move -= nearest
            move *= _OVERSHOOT
            state += move
            mean += state
            mean *= 0.5
        return (excess(mean) / np.trace(trace) * np.eye(self._size) - mean) / step

    def _null(self, matrices: SymmetricMatrices) -> SymmetricMatrices:
        """Project on the matrices ``N`` for which ``zᵀNz`` is always zero."""
        count, kind = len(matrices), matrices.dtype
        scale, balance = self._scale.astype(kind), self._balance.astype(kind)
        entries = matrices.reshape(count, -1).take(self._entries, axis=1) * scale
        null = np.zeros((count, len(scale) + 1), kind)
        null[:, :-1] = np.outer(entries @ balance, balance)
        done = 0
        for basis, of_relations in self._bases[kind]:
            groups, size, _ = basis.shape
            part = slice(done, done := done + groups * size)
            held = entries[:, part].reshape(count, groups, size).swapaxes(0, 1) @ basis
            projected = (held @ basis.swapaxes(1, 2)).swapaxes(0, 1).reshape(count, -1)
            null[:, part] += projected if of_relations else entries[:, part] - projected
        null[:, :-1] /= scale
        return null.take(self._places, axis=1)
