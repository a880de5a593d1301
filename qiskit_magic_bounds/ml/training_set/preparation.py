"""Signs that rows were prepared on themselves, so that they are not independent draws.

A scaler that was fitted on the rows leaves exact extremes or moments, and oversampling leaves
copies or points on segments. Independent rows hardly ever show these. No test sees everything, so
a certificate still lists its assumptions.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from qiskit_magic_bounds.common.types import Floats, Indices
from qiskit_magic_bounds.ml.training_set.verification import evenly_spaced

# A column with no more values than this is discrete: its extremes and moments coincide by chance.
_FEW_VALUES = 8


@dataclass(frozen=True, eq=False)
class Column:
    """One column of a table.

    Attributes:
        values: Its entries, in the order of the rows.
        levels: Its distinct values, sorted.
        counts: How often each occurs.
        rounding: How far rounding may have moved an entry.
    """

    values: Floats
    levels: Floats
    counts: Indices
    rounding: float

    @classmethod
    def of(cls, values: Floats) -> Column:
        """Read a column, which has passed through single precision if that holds it exactly."""
        with np.errstate(over="ignore"):
            single = np.array_equal(values, values.astype(np.float32))
        rounding = (3e-7 if single else 1e-13) * float(np.abs(values).max())
        return cls(values, *np.unique(values, return_counts=True), rounding)

    @property
    def step(self) -> float:
        """The step of the even grid on which the values lie, or 0 if there is none."""
        gaps = np.diff(self.levels)
        gaps = gaps[gaps > 2 * self.rounding]
        if not len(gaps):
            return 0.0
        multiples = gaps / gaps.min()
        on_grid = np.abs(multiples - multiples.round()) < 0.02
        return float(gaps.sum() / multiples.round().sum()) if on_grid.mean() > 0.9 else 0.0


def varied_columns(table: Floats) -> list[Column]:
    """List the columns that are not discrete."""
    return [column for column in map(Column.of, table.T) if len(column.levels) > _FEW_VALUES]


def has_scaled_extremes(columns: list[Column]) -> bool:
    """Tell whether the columns all reach the same limits, as after min-max or max-abs scaling."""
    if not columns:
        return False
    pooled = Column.of(np.concatenate([column.levels for column in columns]))
    # On a grid that the columns share, their extremes can coincide by chance.
    resolution = max(_natural_step(columns, pooled), pooled.rounding)
    lows, highs = [_End.of(c, -1) for c in columns], [_End.of(c, 1) for c in columns]
    # Clipped data piles up at its limits, where a scaler puts one row.
    if np.mean([end.piled for end in lows + highs]) > 0.2:
        return False
    largest = [max(pair, key=lambda end: abs(end.value)) for pair in zip(lows, highs, strict=True)]
    # Min-max scaling subtracts an offset that may be far larger than the range, and the rounding
    # of that stays in the values. A division by the largest size is exact.
    after_offset = max(1e-9 * np.abs(pooled.levels).max(), 20 * pooled.rounding)
    # One end of each column is weaker evidence than two, so it has to be less likely.
    for groups, tolerance, unlikely in (
        ([lows, highs], after_offset, 1e-6),
        ([largest], pooled.rounding / 2, 1e-8),
    ):
        ends = [end for group in groups for end in group]
        if np.mean([end.count == 1 for end in ends]) < 0.6:
            continue
        chances = [_chance_of_limit(group, resolution, tolerance) for group in groups]
        if max(chances) < math.inf and math.prod(chances) < unlikely:
            return True
    return False


@dataclass(frozen=True)
class _End:
    """The least or the largest value of a column.

    Attributes:
        value: That value.
        count: How often it occurs.
        gap: The mean distance between the values next to it.
        piled: Whether it occurs more often than any value between the two ends, or values crowd
            towards it, as those of a sine do.
    """

    value: float
    count: int
    gap: float
    piled: bool

    @classmethod
    def of(cls, column: Column, side: int) -> _End:
        levels, counts = column.levels[::-side], column.counts[::-side]
        gap = abs(levels[2] - levels[0]) / 2
        crowded = gap < np.median(np.diff(column.levels)) / 20
        return cls(levels[0], counts[0], gap, counts[0] > counts[1:-1].max() or crowded)


def _chance_of_limit(ends: list[_End], resolution: float, tolerance: float) -> float:
    """Estimate the chance that these ends have one size by accident; infinite if they differ."""
    sizes = np.abs([end.value for end in ends])
    if np.ptp(sizes) > tolerance:
        return math.inf
    chances = sorted(min(1.0, max(resolution, np.ptp(sizes)) / end.gap) for end in ends)
    miss = min(abs(sizes[0] - 1), abs(math.remainder(sizes[0], math.pi / 2)))
    if miss <= tolerance:
        return math.prod(chances[:-1]) * min(1.0, max(chances[-1], miss / ends[0].gap))
    # One column sets a limit that is not round, and only the others can coincide with it.
    return math.prod(chances[1:]) if len(ends) > 1 else math.inf


def _natural_step(columns: list[Column], pooled: Column) -> float:
    """Give the step of a grid on which the values were recorded, or 0 if a scaler made it."""
    step, first = pooled.step, columns[0]
    if step and len(first.values) == len(first.levels) == round(np.ptp(pooled.levels) / step) + 1:
        # Each point occurs once: in order that is a linspace, and otherwise they are ranks.
        return step if np.ptp(np.diff(first.values)) < step / 2 else 0.0
    # Scaled columns have different grids, but one alone may have any fine grid.
    size = np.abs(pooled.levels).max()
    if step and len(columns) > 1:
        return step if all(column.step < 1.2 * step for column in columns) else 0.0
    if step and size / step <= 32:
        return step
    for count in (100, 255, 256, 1000):  # decimals and pixels
        multiples = pooled.levels * count / size
        if np.abs(multiples - multiples.round()).max() < 1e-3:
            return size / count
    return 0.0


def has_exact_moments(columns: list[Column]) -> bool:
    """Tell whether means, spreads or correlations are exact, as after standardising or PCA."""
    scores = np.unique(list(_deviations(columns)))  # copies of a column count once
    # A score is below a small z with a chance of about z, and any of them might have been.
    return bool(np.prod(np.minimum(len(scores) * scores[:3], 1)) < 1e-8)


def _deviations(columns: list[Column]) -> Iterator[float]:
    """Yield how far each statistic is from what a scaler leaves, in standard errors."""
    previous, previous_floor = None, 0.0
    for column in columns:
        values, step, count = column.values, column.step, len(column.values)
        root, spread = math.sqrt(count), float(values.std())
        if not 0 < spread < math.inf:
            continue
        # Sums of values on a grid are on a grid too, so they can be exact by chance. Subtracting
        # the mean moves a grid off the origin.
        floor = step / (spread * root)
        at_origin = step and abs(math.remainder(2 * np.abs(values).min() / step, 1)) < 1e-3
        own_floor = floor if at_origin else 0.0
        yield max(own_floor, root * abs(values.mean()) / spread)
        yield max(own_floor, root * min(abs(spread - 1), abs(values.std(ddof=1) - 1)))
        if len(column.levels) == count:  # with ties, a quartile can sit on a round value
            lower, median, upper = np.quantile(values, [0.25, 0.5, 0.75])
            yield max(floor * count, root * abs(median) / spread)
            yield max(floor * count, root * abs(upper - lower - 1))
        standard = (values - values.mean()) / spread
        if previous is not None:
            yield max(floor, previous_floor, abs(standard @ previous) / root)
        previous, previous_floor = standard, floor


def has_copies(table: Floats, classes: Indices) -> bool:
    """Tell whether rows were copied: those of some classes only, or all equally often."""
    from scipy.spatial import KDTree

    distinct, counts = np.unique(np.column_stack((classes, table)), axis=0, return_counts=True)
    owners, rows = distinct[:, 0].astype(np.intp), distinct[:, 1:]
    sizes, repeats = np.bincount(owners, counts), np.bincount(owners, counts - 1)
    all_copied = len(counts) > 20 and np.gcd.reduce(counts) > 1
    some_never_repeat = ((sizes >= 20) & (repeats < 0.02 * sizes)).any()
    if not all_copied and not (some_never_repeat and (repeats >= sizes / 5).any()):
        return False
    # A row of a discrete distribution repeats where its neighbours on the grid are likely too.
    steps = np.array([Column.of(values).step for values in table.T])
    isolated = counts > 1
    if steps.all() or (steps.any() and (np.ptp(table, axis=0)[steps == 0] == 0).all()):
        cells = np.unique(rows / np.where(steps, steps, 1), axis=0)
        nearest = KDTree(cells).query(rows[isolated] / np.where(steps, steps, 1), [2], p=1)[0]
        isolated[isolated] = nearest[:, 0] > 1.5
    originals = np.bincount(owners, isolated)
    copies = np.bincount(owners, isolated * (counts - 1))
    return bool(((originals >= 5) & (copies >= sizes / 5)).any())


def has_interpolated_rows(table: Floats, classes: Indices, first: int = 0) -> bool:
    """Tell whether a tenth of the rows from ``first`` on lie between two others of their class."""
    # Points of a grid are collinear by chance, and a few columns show a segment as well as all.
    columns = sorted((c for c in varied_columns(table) if not c.step), key=lambda c: -len(c.levels))
    columns = columns[:8]
    if len(columns) < 2:
        return False
    values = np.column_stack([column.values for column in columns])
    rounding = np.array([column.rounding for column in columns])
    # Clipped rows lie on an edge of their box, so a row needs two values of its own.
    own_values = sum(c.counts[np.searchsorted(c.levels, c.values)] == 1 for c in columns)
    # The rows may be stored in any pattern, so they are probed in a fixed random order.
    order = first + np.random.default_rng(0).permutation(len(table) - first)
    probes = order[evenly_spaced(len(order), 128)]
    found = 0
    for own in np.unique(classes[probes]):
        members = values[classes == own]
        if len(members) < 5:
            continue
        _, sizes, axes = np.linalg.svd((members - members.mean(axis=0)) / rounding, False)
        spreads = sizes / math.sqrt(len(members))  # in units of the rounding
        wide = spreads > 1e3
        if wide.sum() < 2:
            continue  # the whole class lies on a line
        whitening = axes[wide].T / spreads[wide] / rounding[:, None]
        tolerance, whitened = 3 / spreads[wide].min(), members @ whitening
        for probe in probes[(classes[probes] == own) & (np.asarray(own_values)[probes] >= 2)]:
            found += _on_a_segment(whitened - values[probe] @ whitening, tolerance)
    return found >= max(3, len(probes) / 10)


def _on_a_segment(offsets: Floats, tolerance: float) -> bool:
    """Tell whether the origin is within ``tolerance`` of the segment between two ``offsets``."""
    distances = np.linalg.norm(offsets, axis=1)
    # Any smooth curve looks straight between points that are close enough.
    apart = np.flatnonzero(distances > 10 * math.sqrt(tolerance))
    nearest = apart[np.argsort(distances[apart])[:128]]
    # In a plane, this many of the pairs up to each neighbour are collinear by chance.
    by_chance = np.arange(len(nearest)) * np.cumsum(tolerance / distances[nearest]) / math.pi
    nearest = nearest[by_chance < 0.01]
    if len(nearest) < 2:
        return False
    directions = offsets[nearest] / distances[nearest, None]
    one, other = divmod(int(np.argmin(directions @ directions.T)), len(nearest))
    angle = np.linalg.norm(directions[one] + directions[other])
    return bool(angle < tolerance / distances[nearest[[one, other]]].min())
