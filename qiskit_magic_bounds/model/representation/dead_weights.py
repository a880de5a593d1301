"""The weights and gates that provably cannot affect an observable, at any inputs and weights.

Only the circuit's structure is used, and nothing is simulated. The proofs are in
``docs/proofs/dead-weights.md``.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from fractions import Fraction
from functools import cache

import numpy as np
from qiskit.quantum_info import SparsePauliOp

from qiskit_magic_bounds.common.types import Indices
from qiskit_magic_bounds.errors import OverBudgetError
from qiskit_magic_bounds.model.representation.clifford_frame import CliffordFrame, Step
from qiskit_magic_bounds.model.representation.gate_parts import (
    Channel,
    CliffordAction,
    CliffordPart,
    Evolution,
    LoweredGate,
    QuarterTurn,
    Rotation,
)
from qiskit_magic_bounds.model.representation.light_cones import string_cone
from qiskit_magic_bounds.model.representation.normal_form import NormalForm
from qiskit_magic_bounds.pauli.span import Span
from qiskit_magic_bounds.pauli.string_table import Numbers, StringTable
from qiskit_magic_bounds.pauli.strings import IDENTITY, PauliString, anticommute, from_label, place

#: The most moves of one string through one step. It does not depend on ``budget=``, so that every
#: call finds the same weights.
_MOVES = 100_000
# A Clifford gate is in the frame already, so in a cone it acts as a Pauli channel does: it may
# change a string, and adds none.
_IN_FRAME = Channel((), np.eye(1))


def dead_weights(
    form: NormalForm, strings: Iterable[PauliString], num_weights: int
) -> tuple[int, ...]:
    """Give the positions of the weights on which no expectation of ``strings`` depends.

    A weight that is left out may still be dead, by a cancellation that the structure does not show.

    Args:
        form: The circuit. If it has no inputs, it may act on any state.
        strings: The Pauli strings that are measured, on the circuit's wires.
        num_weights: The number of its weights.
    """
    acting: dict[int, list[Step]] = defaultdict(list)
    for step in acting_steps(form, strings):
        if isinstance(step.part, Rotation | Evolution):
            for weight in step.part.angle.weights:
                acting[weight].append(step)
    return tuple(
        weight
        for weight in range(num_weights)
        if weight not in acting or _cancels(weight, acting[weight], form.ansatz)
    )


def _cancels(weight: int, acting: Sequence[Step], steps: Sequence[Step]) -> bool:
    """Tell whether a weight's acting steps can be brought together, and then undo each other."""
    slopes: dict[Step, float] = {}
    for step in acting:
        if not isinstance(step.part, Rotation) or weight in step.part.angle.nonlinear:
            return False
        slopes[step] = step.signs[0] * dict(step.part.angle.slopes)[weight]
    if math.fsum(slopes.values()):  # the usual case, which needs no pass over the circuit
        return False
    pending: dict[PauliString, Fraction] = {}
    for step in steps:
        if any(anticommute(axis, other) for axis in pending for other in step.axes):
            return False
        if step in slopes and (net := pending.pop(step.axes[0], 0) + Fraction(slopes[step])):
            pending[step.axes[0]] = net
    return not pending


def acting_steps(form: NormalForm, strings: Iterable[PauliString]) -> list[Step]:
    """Give some steps, such that the expectations of ``strings`` depend on no other's angle."""
    measured = [form.frame.pull(string)[0] for string in strings]
    ansatz, span = form.cone(measured)
    steps = string_cone(form.encoding, span)[0] + ansatz
    if not form.has_inputs:
        return steps
    try:
        return _on_paths(steps, measured)
    except OverBudgetError:
        return steps


def _on_paths(steps: Sequence[Step], measured: Iterable[PauliString]) -> list[Step]:
    """Give the steps that turn a string on a path from ``measured`` to a diagonal string.

    Raises:
        OverBudgetError: If there are too many strings to follow.
    """
    steps = [step for step in steps if not (isinstance(step.part, Channel) and step.part.pauli)]
    table = StringTable(list(dict.fromkeys(measured)), (a for step in steps for a in step.axes))
    turns: list[tuple[Step, tuple[PauliString, ...], tuple[Indices, Numbers] | None]] = []
    moves = 0
    for index in reversed(range(len(steps))):
        step = steps[index]
        basis = step.axes if not isinstance(step.part, Evolution) else tuple(Span(step.axes).basis)
        size = 1 << max(len(basis) - 1, 0)
        # No string ever leaves the table, so each of the remaining steps costs at least as much.
        if moves + table.size * (size + index) > _MOVES:
            raise OverBudgetError
        moves += table.size * size
        # A full table turns under every step, and its moves can wait until they are needed.
        found = None if table.full else table.moves(basis)
        if found is None or len(found[0]):
            turns.append((step, basis, found))
    table.number(table.pack([IDENTITY]))  # which damping can still add
    ending = table.diagonal()
    acting: list[Step] = []
    while turns and np.count_nonzero(ending) < len(ending):
        step, basis, found = turns.pop()
        turned, images = found or table.moves(basis)
        useful = turned[ending[turned] | np.logical_or.reduce(ending[images])]
        if len(useful):
            acting.append(step)
            ending[useful] = True
    return acting + [step for step, _, _ in reversed(turns)]


def instructions_in_cone(
    gates: Sequence[LoweredGate], num_qubits: int, strings: Sequence[PauliString]
) -> set[int]:
    """Give the positions of the instructions with a part, Clifford or not, in the strings' cone."""
    frame, steps = CliffordFrame(num_qubits), []
    for gate in gates:
        for part in gate.parts:
            if not isinstance(part, CliffordPart):
                steps.append(frame.step(part, gate))
                continue
            if isinstance(part, QuarterTurn):
                terms = [part.axis]
            else:
                terms = [place(term, part.qubits) for term in _expansion(part.action)]
            axes, signs = zip(*map(frame.pull, terms), strict=True)
            steps.append(Step(_IN_FRAME, gate, axes, signs))
            frame.apply(part)
    measured = [frame.pull(string)[0] for string in strings]
    return {step.gate.instruction for step in string_cone(steps, measured)[0]}


@cache
def _expansion(action: CliffordAction) -> list[PauliString]:
    return list(map(from_label, SparsePauliOp.from_operator(action.matrix).paulis.to_labels()))
