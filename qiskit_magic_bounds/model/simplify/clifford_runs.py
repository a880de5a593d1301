"""Find runs of fixed rotations whose product is Clifford, and replace them with Clifford gates.

This catches what merging neighbouring rotations misses. A run is Clifford if it conjugates each
single-qubit X and Z into one Pauli string.
"""

from __future__ import annotations

from dataclasses import dataclass

from qiskit.quantum_info import Clifford

from qiskit_magic_bounds.common.budget import Budget
from qiskit_magic_bounds.errors import OverBudgetError
from qiskit_magic_bounds.model.representation.angles import CLIFFORD_TOLERANCE
from qiskit_magic_bounds.model.representation.clifford_frame import CliffordFrame, Step
from qiskit_magic_bounds.model.representation.gate_parts import (
    CliffordGate,
    CliffordPart,
    GatePart,
    LoweredGate,
    clifford_action,
)
from qiskit_magic_bounds.pauli.effective_qubits import signed_product
from qiskit_magic_bounds.pauli.span import Span
from qiskit_magic_bounds.pauli.strings import (
    PauliString,
    PauliSum,
    bits,
    conjugate,
    restrict,
    support,
    to_label,
)

# The search counts the terms that it rotates. A run that it misses only makes the measures larger.
_SEARCH_TERMS = 60_000
_MAX_TERMS = 256
# Synthesis leaves runs on two qubits, which end where the fixed gates do. Wider runs, and long ones
# that end elsewhere, are rare and slow to rule out, so they get a small share.
_NARROW_TERMS, _SHORT_RUN, _RARE_SEARCH = 16, 12, 1000
_FEW_STEPS = 64
_NOISE = 1e-14


@dataclass(frozen=True)
class _Run:
    steps: list[Step]  # from the last to the first
    start: int
    images: dict[PauliString, tuple[PauliString, int]]  # of each X and Z on which it acts

    def image(self, string: PauliString) -> tuple[PauliString, int]:
        factors = {2 * j: (1 << j, 0) for j in bits(string[0])}
        factors |= {2 * j + 1: (0, 1 << j) for j in bits(string[1])}
        return signed_product({k: self.images.get(f, (f, 1)) for k, f in factors.items()}, string)


def collapse_clifford_runs(
    gates: list[LoweredGate], steps: list[Step], num_qubits: int
) -> list[LoweredGate]:
    """Replace each Clifford run of rotations. ``steps`` are those of ``gates``."""
    runs = {run.steps[0].part: run for run in _find_runs(steps)}
    if not runs:
        return gates
    members = {step.part for run in runs.values() for step in run.steps}
    frame = CliffordFrame(num_qubits)
    result = []
    for gate in gates:
        parts: list[GatePart] = []
        for part in gate.parts:
            if isinstance(part, CliffordPart):
                frame.apply(part)
            if part in runs:
                parts += _as_cliffords(runs[part], frame)
            elif part not in members:
                parts.append(part)
        result.append(gate.with_parts(tuple(parts)))
    return result


def _find_runs(steps: list[Step]) -> list[_Run]:
    """Find runs that do not overlap in time."""
    fixed = [step.fixed_angle is not None for step in steps] + [False]
    anywhere = sum(fixed) <= _FEW_STEPS
    budget, rare = Budget(_SEARCH_TERMS), Budget(_RARE_SEARCH + 4 * len(steps))
    runs: list[_Run] = []
    end = len(steps) - 1
    try:
        while end > 0:
            may_end = fixed[end] and (anywhere or not fixed[end + 1])
            if may_end and (run := _run_ending_at(steps, end, budget, rare, inner=fixed[end + 1])):
                runs.append(run)
                end = run.start
                fixed[end] = False
            end -= 1
    except OverBudgetError:
        pass
    return runs


def _run_ending_at(
    steps: list[Step], end: int, budget: Budget, rare: Budget, *, inner: bool
) -> _Run | None:
    x, z = steps[end].axes[0]
    # The last step rotates this string. A Clifford run has to map it to a string again.
    probe: PauliSum = {(0, x & -x) if x else (z & -z, 0): 1.0}
    run: list[Step] = []
    passed, own = Span(), Span()
    for position in range(end, -1, -1):
        step, angle = steps[position], steps[position].fixed_angle
        budget.spend(len(probe) + 4)
        if angle is None:
            if not all(map(own.commutes, step.axes)):
                break
            for axis in step.axes:
                passed.add(axis)
            continue
        if not passed.commutes(step.axes[0]) or len(probe) > _MAX_TERMS:
            break
        if len(probe) > _NARROW_TERMS or (inner and len(run) >= _SHORT_RUN):
            if not rare.affords(len(probe)):
                break
            rare.spend(len(probe))
        run.append(step)
        own.add(step.axes[0])
        probe = conjugate(probe, step.axes[0], angle, _NOISE)
        if len(own) < len(run) and _single(probe):
            budget.spend(len(run) * len(own))
            if images := _images(run, support(own.basis)):
                return _Run(run, position, images)
    return None


def _generators(mask: int) -> list[PauliString]:
    return [(1 << j, 0) for j in bits(mask)] + [(0, 1 << j) for j in bits(mask)]


def _single(terms: PauliSum) -> tuple[PauliString, int] | None:
    large = [string for string, value in terms.items() if abs(value) > CLIFFORD_TOLERANCE]
    return (large[0], round(terms[large[0]])) if len(large) == 1 else None


def _images(run: list[Step], mask: int) -> dict[PauliString, tuple[PauliString, int]] | None:
    """Conjugate each X and Z through the run; give ``None`` unless all stay strings."""
    images = {}
    for generator in _generators(mask):
        terms = {generator: 1.0}
        for step in run:
            terms = conjugate(terms, step.axes[0], step.fixed_angle or 0.0, _NOISE)
            if len(terms) > _MAX_TERMS:
                return None
        if (image := _single(terms)) is None:
            return None
        images[generator] = image
    return images


def _as_cliffords(run: _Run, frame: CliffordFrame) -> list[GatePart]:
    """Write the run as Clifford gates on the wires, at the point where the frame stands."""
    mask = support(frame.push(axis)[0] for axis in Span(step.axes[0] for step in run.steps).basis)
    wires = list(bits(mask))
    labels = []
    for generator in _generators(mask):
        pulled, first = frame.pull(generator)
        turned, second = run.image(pulled)
        image, third = frame.push(turned)
        sign = "+" if first * second * third > 0 else "-"
        labels.append(sign + to_label(restrict(image, wires), len(wires)))
    inverse = {"destabilizer": labels[: len(wires)], "stabilizer": labels[len(wires) :]}
    circuit = Clifford.from_dict(inverse).adjoint().to_circuit()
    return [
        CliffordGate(
            tuple(wires[circuit.find_bit(qubit).index] for qubit in instruction.qubits),
            clifford_action(instruction.name),
        )
        for instruction in circuit.data
    ]
