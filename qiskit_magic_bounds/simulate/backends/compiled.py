"""Engines that run a whole circuit in one compiled call, on all cores."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from qiskit.circuit import ParameterExpression

from qiskit_magic_bounds.common import costs
from qiskit_magic_bounds.common.costs import LANES, MAX_NUMBERS
from qiskit_magic_bounds.common.jit import even_shares, on_all_cores
from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.errors import NotApplicableError
from qiskit_magic_bounds.model.array_expressions import Formula, affine_in
from qiskit_magic_bounds.model.parameters import Parameters
from qiskit_magic_bounds.model.representation.angles import Angle
from qiskit_magic_bounds.simulate.backends.program import LinearMap, PlaneRotations, Program
from qiskit_magic_bounds.simulate.binding import Samples

_NO_TABLE, _NO_STARTS = np.zeros((0, 0, 0, 0)), np.zeros(0)
# Less work than this runs faster on one thread.
_WORTH_THREADS = 1.5e5
# Ctrl-C cannot interrupt a compiled call, so none gets more work than this.
_LONGEST_CALL = 2e8
# The most components of a state: each thread holds three states of eight runs.
_LARGEST_STATE = 2**20
#: An observable is dense if its form has more entries than this for each component of the state.
FEW_ENTRIES = 16

# One term of an angle: the row of its weight, the row of its feature, and its scale. The rows
# are those of a table that holds the number 1, then the weights, then the features.
_Term = tuple[int, int, float]


class AngleTable:
    """The distinct angles of a circuit, numbered as they are added, for the compiled loops.

    Each is a sum of ``scale·weight·feature``, as is every angle that is affine in the weights, such
    as ``w·x + b``. A *feature* depends on the inputs alone, so it is computed once for a data set.
    """

    def __init__(self, parameters: Parameters) -> None:
        self._parameters = parameters
        self._columns = {symbol.name: j for j, symbol in enumerate(parameters.inputs)}
        self._numbers: dict[tuple[_Term, ...], int] = {((0, 0, 0.0),): 0}
        # The features other than the inputs themselves, which come first.
        self._formulas: list[tuple[ParameterExpression, Formula]] = []
        self._rows: dict[object, int] = {}

    def number(self, angle: Angle, rate: float = 1.0) -> int:
        """Give the number of ``rate·angle``.

        Raises:
            NotApplicableError: If the angle is not affine in its weights.
        """
        terms = [(0, 0, angle.offset), *((1 + j, 0, slope) for j, slope in angle.slopes)]
        if angle.rest is not None:
            weights = [self._parameters.weights[j] for j in angle.nonlinear]
            parts = affine_in(angle.rest, weights)
            if parts is None:
                raise NotApplicableError("an angle is not affine in its weights")
            for row, part in zip((0, *(1 + j for j in angle.nonlinear)), parts, strict=True):
                feature, factor = (0, part) if isinstance(part, float) else (self._feature(part), 1)
                terms.append((row, feature, angle.scale * factor))
        key = tuple((w, f, rate * scale) for w, f, scale in terms if scale) or ((0, 0, 0.0),)
        return self._numbers.setdefault(key, len(self._numbers))

    def _feature(self, expression: ParameterExpression) -> int:
        first = 1 + len(self._parameters.weights)
        # Qiskit calls x + 0*y a symbol too, and lists both parameters.
        if expression.is_symbol() and len(expression.parameters) == 1:
            return first + self._columns[next(iter(expression.parameters)).name]
        formula = Formula(expression)
        key = frozenset(formula.terms().items())
        if key not in self._rows:
            self._rows[key] = first + len(self._columns) + len(self._formulas)
            self._formulas.append((expression, formula))
        return self._rows[key]

    def tables(self) -> tuple[np.ndarray, Floats]:
        """Give a row ``(angle, weight, feature)`` for each term, in order, and the scales."""
        terms = [(number, *term) for key, number in self._numbers.items() for term in key]
        return np.array([t[:3] for t in terms], np.int32), np.array([t[3] for t in terms])

    def features(self, samples: Samples) -> Floats:
        """Give the features, with a row for each sample."""
        if not self._formulas:
            return np.require(samples.data, float, ["C", "W"])
        columns = dict(zip(self._columns, samples.data.T, strict=True))
        return np.column_stack([samples.data, *(f(columns) for _, f in self._formulas)])

    def to_inputs(self, slopes: Floats, samples: Samples) -> Floats:
        """Turn derivatives in the weights and features into those in the weights and inputs.

        The axes are the weight vector, the sample, the output and the variable.
        """
        first, columns = len(self._parameters.weights), self._columns
        values = dict(zip(columns, samples.data.T, strict=True))
        for j, (expression, formula) in enumerate(self._formulas, first + len(columns)):
            for name in (symbol.name for symbol in expression.parameters):
                rate = np.reshape(formula.slope(name, values), (-1, 1))
                slopes[..., first + columns[name]] += slopes[..., j] * rate
        return slopes[..., : first + len(columns)]


class CompiledEngine:
    """What the two compiled engines share. Each sets ``run_work`` and defines :meth:`_loop`.

    Attributes:
        angles: The circuit's angles.
        num_outputs: The number of outputs.
        run_work: The cost of the values of one run.
    """

    angles: AngleTable
    num_outputs: int
    run_work: float

    def work(self, vectors: int, samples: int, by_sample: bool) -> float:
        """Give the cost of the values for some weight vectors on some samples."""
        return costs.CALL_WORK / 4 + LANES * min(_blocks(vectors, samples)) * self.run_work

    def jacobian_passes(self, outputs: int) -> float:
        """Give the cost of the derivatives of some outputs, in units of that of the values."""
        return 3.0

    def most_samples(self) -> int | None:
        """Give the number of samples whose encoded states fit in memory, if any are kept."""
        return None

    def values(self, samples: Samples, weights: Floats, strict: bool) -> Floats:
        """Give the outputs, by weight vector, sample and output."""
        return self._call(self._jit.VALUES, samples, weights, 0, 0, 1)[0]

    def jacobian(
        self, samples: Samples, weights: Floats, outputs: int, inputs: bool
    ) -> tuple[Floats, Floats]:
        """Give the values, and the first ``outputs``' derivatives in the weights and ``inputs``."""
        features = samples.cached(self.angles, self.angles.features)
        count = weights.shape[1] + (features.shape[1] if inputs else 0)
        mode, passes = self._jacobian_mode(outputs), self.jacobian_passes(outputs)
        values, slopes = self._call(mode, samples, weights, outputs, count, passes)
        return values, self.angles.to_inputs(slopes, samples) if inputs else slopes

    def weighted(
        self, samples: Samples, weights: Floats, coefficients: Floats, strict: bool
    ) -> tuple[Floats, Floats]:
        """Give the sum of the values times ``coefficients``, and its gradient, by weight vector."""
        given = np.require(coefficients, float, ["C", "W"])[:, :, None]
        values, slopes = self._call(
            self._jit.WEIGHTED, samples, weights, 1, weights.shape[1], 3, given
        )
        return np.einsum("wsk,wsk->w", values, coefficients), slopes[:, 0, 0]

    def _jacobian_mode(self, outputs: int) -> int:
        return self._jit.REVERSE

    def _loop(self, samples: Samples) -> tuple[Callable[..., None], tuple[Any, ...]]:
        """Give the compiled loop, and the arguments that describe the circuit."""
        raise NotImplementedError

    @cached_property
    def _jit(self) -> Any:
        from qiskit_magic_bounds.simulate.backends import whole_circuit_jit

        return whole_circuit_jit

    def _call(
        self,
        mode: int,
        samples: Samples,
        weights: Floats,
        outputs: int,
        count: int,
        passes: float,
        coefficients: Floats = _NO_TABLE,
    ) -> tuple[Floats, Floats]:
        features = samples.cached(self.angles, self.angles.features)
        loop, circuit = self._loop(samples)
        vectors, rows = len(weights), len(features)
        along, across = _blocks(vectors, rows)
        blocks, summed = min(along, across), coefficients is not _NO_TABLE
        values = np.zeros((vectors, rows, 1, self.num_outputs))
        slopes = np.zeros((vectors, 1 if summed else rows, outputs, count))
        given = across < along, weights, features, coefficients, values
        work = passes * LANES * blocks * self.run_work
        if work < _WORTH_THREADS:
            loop(mode, 0, blocks, *given, slopes, *circuit)
            return values[:, :, 0], slopes

        def run(some: slice) -> Floats:
            own = np.zeros_like(slopes) if summed else slopes  # threads must not add to one entry
            loop(mode, some.start, some.stop, *given, own, *circuit)
            return own

        parts = list(on_all_cores(run, even_shares(blocks, work, _LONGEST_CALL)))
        return values[:, :, 0], np.sum(parts, axis=0) if summed else slopes


def _blocks(vectors: int, samples: int) -> tuple[int, int]:
    """Count the blocks of runs, with the lanes along the samples and along the weight vectors."""
    return vectors * -(-samples // LANES), samples * -(-vectors // LANES)


class RotationEngine(CompiledEngine):
    """Plane rotations of a real vector, and then a symmetric quadratic form for each output.

    Args:
        parameters: The circuit's inputs and weights.
        operations: The rotations.
        size: The number of components.
        forms: A sparse matrix for each output. With ``None``, the outputs are the components.
        start: Gives the first vector of each sample, as columns. By default it is ``(1, 0, …)``,
            and then the components that are still 0 are skipped.
        inputs: Whether derivatives in the inputs will be asked for.

    Raises:
        NotApplicableError: If some operation or angle has no compiled form, or the state is huge.
    """

    def __init__(
        self,
        parameters: Parameters,
        operations: Sequence[LinearMap],
        size: int,
        forms: Any,
        start: Callable[[Samples], Floats] | None = None,
        *,
        inputs: bool = False,
    ) -> None:
        turns = [op for op in operations if isinstance(op, PlaneRotations)]
        if len(turns) < len(operations) or size > _LARGEST_STATE:
            raise NotApplicableError("the circuit holds more than rotations, or is too wide")
        self.angles, self._start, self._size = AngleTable(parameters), start, size
        numbers = [self.angles.number(turn.angle, turn.rate) for turn in turns]
        live = np.arange(size) < (size if start else 1)
        spans, pairs = _pair_tables(turns, live)
        steps = np.array([(n, *span) for n, span in zip(numbers, spans, strict=True)], np.int32)
        steps = steps.reshape(-1, 3)
        varied = [t.angle.trainable or (inputs and bool(t.angle.inputs)) for t in turns]
        first = varied.index(True) if any(varied) else len(turns)
        entries, heights = _entries(forms, live)
        self.num_outputs = size if forms is None else forms.shape[0] // size
        self._terms = self.angles.tables()
        self._tables = size, first, steps, pairs, entries, heights
        lengths = steps[:, 2] - steps[:, 1]
        pair_work = costs.rotation_work(int(live.sum()))
        self.run_work = pair_work * (lengths.sum() + size + len(entries)) + 2 * len(self._terms[1])
        # The forms of a dense observable are far larger than the state, and overflow the caches.
        if len(entries) > FEW_ENTRIES * size:
            self.run_work += len(entries) * (costs.rotation_work(len(entries)) - pair_work)
        self._reverse = pair_work * (2 * lengths[first:].sum() + 2 * size) / self.run_work
        tails = np.cumsum(lengths[first:][::-1]) + size + len(entries)
        self._forward = pair_work * float(tails.sum()) / self.run_work

    def jacobian_passes(self, outputs: int) -> float:
        """Give the cost of the derivatives of some outputs, in units of that of the values."""
        return 1 + min(outputs * self._reverse, self._forward)

    def _jacobian_mode(self, outputs: int) -> int:
        return self._jit.FORWARD if self._forward < outputs * self._reverse else self._jit.REVERSE

    def states(self, samples: Samples, weights: Floats) -> Floats:
        """Give the final vectors by weight vector and sample, if there are no ``forms``."""
        return self._call(self._jit.STATES, samples, weights, 0, 0, 1)[0]

    def most_samples(self) -> int | None:
        """Give the number of samples whose first vectors fit in memory, if they are kept."""
        return max(LANES, MAX_NUMBERS // 2 // self._size) if self._start else None

    def _loop(self, samples: Samples) -> tuple[Callable[..., None], tuple[Any, ...]]:
        starts = samples.cached(self, self._blocked) if self._start else _NO_STARTS
        return self._jit.run_rotations, (*self._terms, starts, *self._tables)

    def _blocked(self, samples: Samples) -> Floats:
        """Give the first vectors, with the axes block, component and lane, flattened."""
        assert self._start is not None
        columns = self._start(samples)
        blocked = np.zeros((-(-len(samples) // LANES), self._size, LANES))
        for block, rows in zip(blocked, range(0, len(samples), LANES), strict=True):
            some = columns[:, rows : rows + LANES]
            block[:, : some.shape[1]] = some
        return blocked.ravel()


def state_engine(
    parameters: Parameters, program: Program, start: Callable[[Samples], Floats] | None = None
) -> RotationEngine | None:
    """Give the engine for the final vectors of a program, or ``None`` if it cannot be compiled."""
    try:
        return RotationEngine(parameters, program.operations, program.size, None, start)
    except NotApplicableError:
        return None


def _pair_tables(
    turns: Sequence[PlaneRotations], live: NDArray[np.bool_]
) -> tuple[list[tuple[int, int]], NDArray[np.int32]]:
    """List each rotation's pairs of components that can be other than 0, and update ``live``.

    Returns:
        The start and the end of each rotation's pairs in one table, and that table.
    """
    spans: dict[tuple[int, int], tuple[int, int]] = {}
    found, tables, total, count = [], [np.zeros((0, 2), np.int32)], 0, int(live.sum())
    for turn in turns:
        key = id(turn.first), count
        if key not in spans:
            pairs = np.column_stack((turn.first, turn.second))
            if count < len(live):
                pairs = pairs[live[turn.first] | live[turn.second]]
                live[pairs] = True
                count = int(live.sum())
            spans[key] = total, total + len(pairs)
            tables.append(pairs)
            total += len(pairs)
        found.append(spans[key])
    return found, np.concatenate(tables, dtype=np.int32)


def _entries(forms: Any, live: NDArray[np.bool_]) -> tuple[NDArray[np.int32], Floats]:
    """Give a row ``(output, row, column)`` for each entry that matters, and the entries' values.

    ``forms`` holds the outputs' matrices one below the other.
    """
    if forms is None:
        return np.zeros((0, 3), np.int32), np.zeros(0)
    outputs, rows = np.divmod(forms.row, len(live))
    kept = np.flatnonzero(live[rows] & live[forms.col])
    kept = kept[np.argsort(forms.row[kept], kind="stable")]
    table = np.column_stack((outputs[kept], rows[kept], forms.col[kept])).astype(np.int32)
    return table, forms.data[kept].astype(float)
