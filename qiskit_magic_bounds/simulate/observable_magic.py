"""The magic that the observable sees: its Pauli coefficients, carried back layer by layer.

The proofs are in ``docs/proofs/observable-magic.md``.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from operator import or_

import numpy as np

from qiskit_magic_bounds.common.budget import Budget
from qiskit_magic_bounds.common.costs import CALL_WORK, PYTHON_STEP, REPORT
from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.errors import OverBudgetError
from qiskit_magic_bounds.model.observable import Observable
from qiskit_magic_bounds.model.parameters import Parameters
from qiskit_magic_bounds.model.reader import CircuitModel
from qiskit_magic_bounds.model.representation.angles import Angle
from qiskit_magic_bounds.model.representation.clifford_frame import CliffordFrame, Step
from qiskit_magic_bounds.model.representation.gate_parts import (
    Channel,
    GatePart,
    LoweredGate,
    Rotation,
    rotation_parts,
)
from qiskit_magic_bounds.model.representation.light_cones import string_cone
from qiskit_magic_bounds.model.representation.transfer_matrices import by_shift
from qiskit_magic_bounds.pauli.arrays import close_strings
from qiskit_magic_bounds.pauli.span import Span
from qiskit_magic_bounds.pauli.string_table import StringTable
from qiskit_magic_bounds.pauli.strings import (
    IDENTITY,
    PauliSum,
    bits,
    pack,
    place,
    products,
    restrict,
    support,
    unpack,
)
from qiskit_magic_bounds.quantity import Quantity
from qiskit_magic_bounds.simulate.backends.pauli_propagation import channel_map
from qiskit_magic_bounds.simulate.binding import Binding, Samples

#: A coefficient of at most this share of the observable's largest is rounding, and no term.
ROUNDING = 1e-12
# Every report lists paths, so that gets only this small share of the default work. If the user
# raises the budget, all the further work may go into it.
_LISTING = 1e-3
# Added to the mass of each path, so that none underflows to 0.
_LEAST_MASS = 1e-200
_MOST_LISTED = 2**20


def observable_magic(
    model: CircuitModel, observable: Observable, weights: Floats | None, work: float
) -> list[tuple[Quantity, Quantity]]:
    """Carry the observable back from the end, and measure it in front of each of ``model.layers``.

    Args:
        model: The circuit, as read.
        observable: The observable, on its wires.
        weights: A value for each of ``model.parameters.weights``, or ``None`` for all weights.
        work: The work allowed.

    Returns:
        For each layer, the sum of the sizes of the Pauli coefficients, and their number.
    """
    frame = CliffordFrame(model.num_qubits)
    layers = [frame.dress(at_weights(layer, model.parameters, weights)) for layer in model.layers]
    terms = frame.pull_sum(observable.normalised().terms)
    if not terms:
        return [(Quantity.of(0, "exact"), Quantity.of(0, "exact"))] * len(layers)
    span, cones = Span(terms), []
    for layer in reversed(layers):
        live, span = string_cone(layer, span)
        cones.append((live[::-1], len(span)))

    found: list[tuple[Quantity, Quantity]] = []
    carried = None
    if weights is not None or not model.parameters.weights:
        carried = Coefficients(terms, [step for live, _ in cones for step in live], work)
    listing = Budget(max(work * _LISTING, work - REPORT["observable_magic"]))
    paths = _Paths(np.array(list(terms.values())), terms, listing)
    by_wires = _wire_bounds(model, observable)
    for (live, rank), limits in zip(cones, by_wires, strict=True):
        for step in live:
            if carried and not carried.take(step):
                affordable = listing.affords(PYTHON_STEP * carried.size * model.num_qubits)
                listed = carried.terms() if affordable else None
                paths, carried = _Paths(carried.values, listed, listing), None
            if not carried:
                paths.take(step)
        if carried:
            sizes = np.abs(carried.values)
            magic = float(sizes.sum()) * observable.scale
            count = int(np.count_nonzero(sizes > carried.rounding))
            if model.layered_form.reupload:
                found.append((Quantity.upper(magic), Quantity.of(count, "upper")))
            else:
                found.append((Quantity.of(magic, "exact"), Quantity.of(count, "exact")))
        else:
            found.append(paths.bounds(rank, limits, observable))
    return found[::-1]


def _wire_bounds(model: CircuitModel, observable: Observable) -> Iterator[tuple[float, float]]:
    """Bound the logarithms of the magic and the count by each term's own cone of wires.

    The span of a sum of local terms is as large as if they were one wide term, and this is not.
    """
    terms = observable.normalised().terms
    if len(terms) == 1:
        yield from [(math.inf, math.inf)] * len(model.layers)
        return
    sizes = np.log2(np.abs(list(terms.values())))
    # For each wire, the mask of the terms whose cones hold it.
    reached = pack(unpack([x | z for x, z in terms], model.num_qubits).T)
    for layer in reversed(model.layers):
        for gate in reversed(layer):
            if len(gate.qubits) > 1 and gate.parts:
                joined = reduce(or_, [reached[wire] for wire in gate.qubits])
                for wire in gate.qubits:
                    reached[wire] = joined
        widths = unpack(reached, len(terms)).sum(axis=0)
        yield np.logaddexp2.reduce(sizes + widths), np.logaddexp2.reduce(2.0 * widths)


def angle_evaluator(parameters: Parameters, weights: Floats) -> Callable[[Angle], float]:
    """Give the function that evaluates an angle without inputs."""
    binding = Binding(Samples(parameters, np.empty((1, 0))), weights[None])
    values = weights.tolist()

    def value(angle: Angle) -> float:
        if angle.rest is not None:
            return float(binding.value(angle).item())
        total = angle.offset  # arrays would take several times as long
        for weight, slope in angle.slopes:
            total += slope * values[weight]
        return total

    return value


def at_weights(
    gates: Sequence[LoweredGate], parameters: Parameters, weights: Floats | None
) -> Sequence[LoweredGate]:
    """Fix each rotation that has no input. One by a Clifford angle then splits no string."""
    if weights is None:
        return gates
    value = angle_evaluator(parameters, weights)

    def fixed(parts: Iterable[GatePart]) -> Iterator[GatePart]:
        for part in parts:
            if isinstance(part, Rotation) and part.angle.trainable and not part.angle.inputs:
                yield from rotation_parts(part.qubits, part.axis, Angle(value(part.angle)))
            else:
                yield part

    return [gate if gate.clifford else gate.with_parts(tuple(fixed(gate.parts))) for gate in gates]


class Coefficients:
    """The exact coefficients of a Pauli sum, on its way back through ``steps``.

    Attributes:
        values: The coefficients, some of which may be 0.
        rounding: The size up to which a coefficient is no term.
    """

    def __init__(self, terms: PauliSum, steps: Sequence[Step], work: float) -> None:
        used = support(terms) | support(axis for step in steps for axis in step.axes)
        # A table on neighbouring wires is far faster, and a layout scatters them.
        self._wires = list(bits(used))
        strings = [restrict(string, self._wires) for string in terms]
        self._table = StringTable(strings, [(2 ** len(self._wires) - 1, 0)])
        self._work, self._steps_left = work, len(steps)
        self.values = np.array(list(terms.values()))
        self.rounding = ROUNDING * max(map(abs, terms.values()), default=0.0)

    @property
    def size(self) -> int:
        """The number of ``values``."""
        return len(self.values)

    def take(self, step: Step) -> bool:
        """Go back through a step, unless it is not one known map or the work cannot suffice."""
        table, angle = self._table, step.fixed_angle
        work = 4 * CALL_WORK + 2 * table.look_up_work * table.size
        # No string ever leaves the table, so each of the remaining steps costs at least as much.
        if work * self._steps_left > self._work:
            return False
        axes = tuple(restrict(axis, self._wires) for axis in step.axes)
        with suppress(OverBudgetError):
            if angle is not None:
                first, second = table.planes(axes[0])
                self.values = values = table.padded(self.values)
                a, b, cos, sin = values[first], values[second], math.cos(angle), math.sin(angle)
                values[first], values[second] = cos * a - sin * b, sin * a + cos * b
            elif isinstance(step.part, Channel):
                matrix = channel_map(replace(step, axes=axes), step.part, table).matrix
                work *= max(1, matrix.nnz / self.size)
                self.values = matrix @ self.values
            else:
                return False
            self._work -= work
            self._steps_left -= 1
            return True
        return False

    def terms(self, floor: float = 0.0) -> PauliSum:
        """Give the sum, without the terms of a size of at most ``floor``."""
        pairs = zip(self._table.strings(), self.values.tolist(), strict=False)
        return {place(string, self._wires): value for string, value in pairs if abs(value) > floor}


class _Paths:
    """Bounds, for all free angles, on what a sum with the coefficients ``values`` becomes.

    While the budget lasts, each string that can be reached has a *mass*, and the root of the total
    mass is the path bound. From then on, every step multiplies the bounds by the most that it can.
    """

    def __init__(self, values: Floats, terms: PauliSum | None, budget: Budget) -> None:
        total = float(np.abs(values).sum())
        self._budget = budget
        self._masses: PauliSum | None = None
        if terms is not None:
            self._masses = {s: total * abs(value) + _LEAST_MASS for s, value in terms.items()}
        self._identity = terms is None or IDENTITY in terms
        self._count = int(np.count_nonzero(values))
        self._log2_magic = _log2(total)
        self._length = math.hypot(*values.tolist())
        self._unital = True

    def take(self, step: Step) -> None:
        """Go back through a step."""
        if not self._count:  # noise has erased the observable
            return
        part, angle = step.part, step.fixed_angle
        if isinstance(part, Channel):
            self._unital &= part.unital
            growth, branches = part.fact(_widest_row)
        elif isinstance(part, Rotation):
            branches = 2
            growth = math.sqrt(2) if angle is None else abs(math.cos(angle)) + abs(math.sin(angle))
        else:
            growth, branches = math.inf, 2 ** len(step.axes)
        if self._masses:
            try:
                self._masses = _moved(self._masses, step, self._budget)
            except OverBudgetError:
                self._masses = None
        if self._masses is None:
            self._count *= branches
            self._log2_magic += math.log2(growth)
        else:
            self._count = len(self._masses)
            self._log2_magic = _log2(sum(self._masses.values())) / 2

    def bounds(
        self, rank: int, limits: tuple[float, float], observable: Observable
    ) -> tuple[Quantity, Quantity]:
        """Bound the magic and the count, given the rank of the span and the ``_wire_bounds``."""
        spanned = 2**rank if self._identity or not self._unital else 2**rank - 1
        self._count = min(self._count, spanned)
        count = Quantity.upper_from_log2(min(_log2(self._count), limits[1]))
        if count.value < 2**53:
            count = Quantity.of(min(self._count, math.floor(count.value)), "upper")
        length = self._length if self._unital else observable.norm / observable.scale
        self._log2_magic = min(self._log2_magic, limits[0], count.log2 / 2 + _log2(length))
        return Quantity.upper_from_log2(self._log2_magic + math.log2(observable.scale)), count


def _moved(masses: PauliSum, step: Step, budget: Budget) -> PauliSum:
    """Move the masses back through a step."""
    if len(masses) > _MOST_LISTED:
        raise OverBudgetError
    part, angle = step.part, step.fixed_angle
    if isinstance(part, Rotation):
        budget.spend(PYTHON_STEP * len(masses))
        ((a, b),) = step.axes
        stays = turns = 1.0
        if angle is not None:
            cos, sin = abs(math.cos(angle)), abs(math.sin(angle))
            stays, turns = cos * (cos + sin), sin * (cos + sin)
        moved = dict(masses)
        for (x, z), mass in masses.items():
            if (x & b ^ z & a).bit_count() & 1:
                if (partner := (x ^ a, z ^ b)) in masses:
                    moved[x, z] = stays * mass + turns * masses[partner]
                else:
                    moved[x, z], moved[partner] = stays * mass, turns * mass + _LEAST_MASS
        # Adding a string costs more than updating one, so new strings are charged extra.
        budget.spend(4 * PYTHON_STEP * (len(moved) - len(masses)))
        return moved
    if isinstance(part, Channel):
        work = PYTHON_STEP * (len(step.axes) + 2 * part.fact(_widest_row)[1])
        budget.spend(work * len(masses) + PYTHON_STEP * 2 ** len(step.axes))
        rows, shifts = part.fact(_mass_rows), products(step.axes)
        moved = {}
        for (x, z), mass in masses.items():
            code = 0
            for position, (a, b) in enumerate(step.axes):
                code |= ((x & b ^ z & a).bit_count() & 1) << (position ^ 1)
            for shift, factor in rows[code]:
                image = x ^ shifts[shift][0], z ^ shifts[shift][1]
                moved[image] = moved.get(image, _LEAST_MASS) + factor * mass
        return moved
    work = 2 * PYTHON_STEP * len(step.axes)
    limit = min(budget.left / work, _MOST_LISTED)
    closed = close_strings(masses, step.axes, limit)
    if len(closed) >= limit:  # the search was cut short
        raise OverBudgetError
    budget.spend(work * len(closed))
    return dict.fromkeys(closed, math.inf)


def _widest_row(matrix: Floats) -> tuple[float, int]:
    """Give the largest sum of the sizes in a row, and the most entries in one."""
    return float(np.abs(matrix).sum(axis=1).max()), int((matrix != 0).sum(axis=1).max())


def _mass_rows(matrix: Floats) -> list[list[tuple[int, float]]]:
    """List for each code the codes that multiply it, each with its factor on the mass."""
    used, table = by_shift(matrix)
    factors = np.abs(table) * np.abs(table).sum(axis=1, keepdims=True)
    shifts = used.tolist()
    return [[pair for pair in zip(shifts, row, strict=True) if pair[1]] for row in factors.tolist()]


def _log2(value: float) -> float:
    return math.log2(value) if value else -math.inf
