"""Engines that run a whole circuit in one compiled call, on all cores."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from qiskit.circuit import ParameterExpression

from qiskit_magic_bounds.common import costs
from qiskit_magic_bounds.common.costs import LANES
from qiskit_magic_bounds.common.jit import even_shares, on_all_cores
from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.errors import NotApplicableError
from qiskit_magic_bounds.model.array_expressions import Formula, affine_in
from qiskit_magic_bounds.model.parameters import Parameters
from qiskit_magic_bounds.model.representation.angles import Angle
from qiskit_magic_bounds.simulate.backends.engines import Engine, Start
from qiskit_magic_bounds.simulate.backends.program import PlaneRotations, Program, loops
from qiskit_magic_bounds.simulate.backends.readout import FEW_ENTRIES, Forms
from qiskit_magic_bounds.simulate.binding import Binding, Samples

_NO_TABLE, _NO_STARTS = np.zeros((0, 0, 0)), np.zeros(0)
# Less work than this runs faster on one thread.
_WORTH_THREADS = 1.5e5
# Ctrl-C cannot interrupt a compiled call, so none gets more work than this.
_LONGEST_CALL = 2e8
# The most components of a state: each thread holds three states of eight runs.
_LARGEST_STATE = 2**20

#: One term of an angle: the row of its weight, the row of its feature, and its scale. The rows
#: are those of a table that holds the number 1, then the weights, then the features.
Term = tuple[int, int, float]


class AngleTable:
    """The distinct angles of a circuit, numbered as they are added, for the compiled loops.

    Each is a sum of ``scale·weight·feature``, as is every angle that is affine in the weights, such
    as ``w·x + b``. A *feature* depends on the inputs alone, so it is computed once for a data set.
    """

    def __init__(self, parameters: Parameters) -> None:
        self._parameters = parameters
        self._columns = {symbol.name: j for j, symbol in enumerate(parameters.inputs)}
        self._numbers: dict[tuple[Term, ...], int] = {((0, 0, 0.0),): 0}
        # The features other than the inputs themselves, which come first.
        self._formulas: list[tuple[ParameterExpression, Formula]] = []
        self._rows: dict[object, int] = {}

    def number(self, angle: Angle, rate: float = 1.0) -> int:
        """Give the number of ``rate·angle``, or raise as :meth:`terms` does."""
        return self._numbers.setdefault(self.terms(angle, rate), len(self._numbers))

    def terms(self, angle: Angle, rate: float) -> tuple[Term, ...]:
        """Give the terms of ``rate·angle``, at least one.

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
        return tuple((w, f, rate * scale) for w, f, scale in terms if scale) or ((0, 0, 0.0),)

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


class CompiledEngine(Engine):
    """What the engines that take eight runs at a time share.

    Attributes:
        angles: The circuit's angles.
        run_work: The cost of the values of one run.
    """

    angles: AngleTable
    run_work: float

    def work(self, vectors: int, samples: int, outputs: int = 0) -> float:
        """Give the cost of the values of some runs, with the derivatives of some ``outputs``."""
        work = costs.CALL_WORK / 4 + LANES * min(_blocks(vectors, samples)) * self.run_work
        return work * self._passes(outputs) if outputs else work

    def run(
        self, binding: Binding, outputs: int = 0, coefficients: Floats | None = None
    ) -> tuple[Floats, Floats]:
        """Give the values, and the derivatives of the first ``outputs``."""
        samples, weights = binding.samples, binding.weights
        features = samples.cached(self.angles.features)
        vectors, rows, count = len(weights), len(features), weights.shape[1]
        table = _NO_TABLE if coefficients is None else np.require(coefficients, float, ["C", "W"])
        if binding.inputs:
            count += features.shape[1]
        summed = coefficients is not None and not binding.inputs
        values = np.zeros((vectors, rows, 1, self.num_outputs))
        slopes = np.zeros((vectors, 1 if summed else rows, outputs, count))
        along, across = _blocks(vectors, rows)
        blocks, given = min(along, across), (across < along, weights, features, table, values)
        loop, circuit = self._loop(samples, outputs)

        def run(some: slice) -> Floats:
            own = np.zeros_like(slopes) if summed else slopes  # threads must not add to one entry
            loop(some.start, some.stop, *given, own, *circuit)
            return own

        work = LANES * blocks * self.run_work * (self._passes(outputs) if outputs else 1)
        if work < _WORTH_THREADS:
            loop(0, blocks, *given, slopes, *circuit)
        else:
            parts = list(on_all_cores(run, even_shares(blocks, work, _LONGEST_CALL)))
            slopes = np.sum(parts, axis=0) if summed else slopes
        if binding.inputs:
            slopes = self.angles.to_inputs(slopes, samples)
        return values[:, :, 0], slopes

    def _passes(self, outputs: int) -> float:
        """Give the cost of the values with the derivatives of some outputs, in that of values."""
        return 3.0

    def _loop(self, samples: Samples, outputs: int) -> tuple[Callable[..., None], tuple[Any, ...]]:
        """Give the compiled loop, and the arguments that describe the circuit."""
        raise NotImplementedError


def _blocks(vectors: int, samples: int) -> tuple[int, int]:
    """Count the blocks of runs, with the lanes along the samples and along the weight vectors."""
    return vectors * -(-samples // LANES), samples * -(-vectors // LANES)


class RotationEngine(CompiledEngine):
    """Plane rotations of a real vector, and then a symmetric quadratic form for each output.

    Args:
        parameters: The circuit's inputs and weights.
        program: The rotations.
        forms: The outputs. With ``None``, they are the components of the final vector.
        start: Gives the first vector of each sample. By default it is ``(1, 0, …)``, and then the
            components that are still 0 are skipped.
        inputs: Whether derivatives in the inputs will be asked for.

    Raises:
        NotApplicableError: If some operation or angle has no compiled form, or the state is huge.
    """

    def __init__(
        self,
        parameters: Parameters,
        program: Program,
        forms: Forms | None,
        start: Start | None = None,
        *,
        inputs: bool = False,
    ) -> None:
        turns = [op for op in program.operations if isinstance(op, PlaneRotations)]
        size = program.size
        if len(turns) < len(program.operations) or size > _LARGEST_STATE:
            raise NotApplicableError("the circuit holds more than rotations, or is too wide")
        self.angles, self._start = AngleTable(parameters), start
        self.kept = size if start else 0
        numbers = [self.angles.number(turn.angle, turn.rate) for turn in turns]
        live = np.arange(size) < (size if start else 1)
        spans, pairs = _pair_tables(turns, live)
        steps = np.array([(n, *span) for n, span in zip(numbers, spans, strict=True)], np.int32)
        steps = steps.reshape(-1, 3)
        varied = [t.angle.trainable or (inputs and bool(t.angle.inputs)) for t in turns]
        first = varied.index(True) if any(varied) else len(turns)
        entries, heights = np.zeros((0, 3), np.int32), np.zeros(0)
        if forms is not None:
            used = live[forms.entries[:, 1]] & live[forms.entries[:, 2]]
            entries, heights = forms.entries[used], forms.heights[used]
        self.num_outputs = size if forms is None else forms.count
        self._terms = self.angles.tables()
        self._tables = size, first, steps, pairs, forms is not None, entries, heights
        lengths = steps[:, 2] - steps[:, 1]
        pair_work = costs.rotation_work(int(live.sum()))
        self.run_work = pair_work * (lengths.sum() + size + len(entries)) + 2 * len(self._terms[1])
        # The forms of a dense observable are far larger than the state, and overflow the caches.
        if len(entries) > FEW_ENTRIES * size:
            self.run_work += len(entries) * (costs.rotation_work(len(entries)) - pair_work)
        self._reverse = pair_work * (2 * lengths[first:].sum() + 2 * size) / self.run_work
        tails = np.cumsum(lengths[first:][::-1]) + size + len(entries)
        self._forward = pair_work * float(tails.sum()) / self.run_work

    def _passes(self, outputs: int) -> float:
        return float(1 + min(outputs * self._reverse, self._forward))

    def _loop(self, samples: Samples, outputs: int) -> tuple[Callable[..., None], tuple[Any, ...]]:
        starts = samples.cached(self._blocked) if self._start else _NO_STARTS
        forward_mode = outputs > 1 and bool(self._forward < outputs * self._reverse)
        circuit = *self._terms, starts, forward_mode, *self._tables
        return loops("whole_circuit_jit").run_rotations, circuit

    def _blocked(self, samples: Samples) -> Floats:
        """Give the first vectors, with the axes block, component and lane, flattened."""
        assert self._start is not None
        rows = np.pad(self._start(samples), ((0, -len(samples) % LANES), (0, 0)))
        return rows.reshape(-1, LANES, rows.shape[1]).swapaxes(1, 2).ravel()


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
