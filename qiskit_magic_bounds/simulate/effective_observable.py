"""``effective_observable``: a model at given weights, as its encoding and one operator."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from qiskit.circuit import QuantumCircuit, Qubit
from qiskit.circuit.library import PauliEvolutionGate
from qiskit.quantum_info import SparsePauliOp

from qiskit_magic_bounds.common.budget import Budget
from qiskit_magic_bounds.common.costs import SIMULATION
from qiskit_magic_bounds.common.types import (
    InputsLike,
    ObservableLike,
    QubitConvention,
    WeightsLike,
)
from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.model.observable import Observable, final_positions, read_observable
from qiskit_magic_bounds.model.parameters import describe
from qiskit_magic_bounds.model.reader import CircuitModel, read_circuit
from qiskit_magic_bounds.model.representation.angles import CLIFFORD_TOLERANCE
from qiskit_magic_bounds.model.representation.clifford_frame import CliffordFrame, Step
from qiskit_magic_bounds.model.representation.gate_parts import Evolution, Rotation
from qiskit_magic_bounds.model.representation.light_cones import string_cone
from qiskit_magic_bounds.model.user_arrays import known_weights
from qiskit_magic_bounds.pauli.strings import (
    PauliString,
    PauliSum,
    anticommute,
    bits,
    conjugate,
    restrict_sum,
    support,
    to_sparse,
)
from qiskit_magic_bounds.simulate.binding import with_weights
from qiskit_magic_bounds.simulate.observable_magic import Coefficients, at_weights

# An input's axis that has spread over more strings is not expected to become one again.
_MOST_SPREAD = 256


def effective_observable(
    circuit: QuantumCircuit,
    *,
    observable: ObservableLike | None = None,
    weights: WeightsLike | None = None,
    inputs: InputsLike | None = None,
    observable_qubits: QubitConvention | None = None,
    budget: float | None = None,
) -> tuple[QuantumCircuit, SparsePauliOp]:
    """Write a trained model as its encoding, and the one operator that it measures there.

    For ``feature_map.compose(ansatz)`` these are the feature map and ``U†·observable·U``, where
    ``U`` is the ansatz at its weights.

    Args:
        circuit: A trained circuit, or one with free weights. It may have been transpiled.
        observable: As for :func:`analyze`; by default Z on every qubit as written.
        weights: The values of the free weights, as a mapping or a sequence.
        inputs: The inputs, as parameters, a vector or names; by default those named ``x``.
        observable_qubits: ``"virtual"`` or ``"physical"``, as for :func:`analyze`.
        budget: The work allowed; ``1e9`` is about a second.

    Returns:
        A circuit whose parameters are the inputs, and an operator on its wires whose expectation
        in that circuit is the model's output. It is exact, except that coefficients of at most
        ``1e-12`` times the observable's largest are left out.

    Raises:
        MagicBoundsError: If the circuit re-uploads, or the operator has too many terms.

    >>> from qiskit.circuit import Parameter, QuantumCircuit
    >>> circuit = QuantumCircuit(1)
    >>> _ = circuit.rx(Parameter("x"), 0), circuit.ry(0.5, 0)
    >>> encoding, operator = effective_observable(circuit)
    >>> len(encoding), operator.paulis.to_labels(), operator.coeffs.real.round(3).tolist()
    (1, ['Z', 'X'], [0.878, -0.479])
    """
    # The encoding is copied from the circuit, and the automatic layers may move its angles.
    model = read_circuit(circuit, inputs=inputs, layers="dag")
    parameters, width = model.parameters, model.num_qubits
    work = Budget.from_option(budget, SIMULATION).left
    positions = final_positions(circuit.layout, observable)
    measured = read_observable(observable, width, positions, observable_qubits)
    values = known_weights(weights, parameters)
    if values is None and parameters.weights:
        raise MagicBoundsError(
            f"The operator depends on the weights {describe(w.name for w in parameters.weights)}. "
            "Pass their values in weights=, and name any that are inputs with inputs=."
        )
    gates = at_weights(model.gates, parameters, values)
    if step := model.form.reupload:
        if parameters.trained is not None:
            step = _loaded_again(CliffordFrame(width).dress(gates))
        if step:
            raise MagicBoundsError(
                f"The circuit re-uploads: gate '{step.gate.name}' on qubits "
                f"{list(step.gate.qubits)} loads an input that cannot be moved in front of the "
                "weights, so no one operator gives the output. Put all input gates first. If a "
                "fixed rotation of the feature map was taken for a weight, pass the circuit with "
                "its weights unassigned, and their values in weights=."
            )

    for kept in _encodings(circuit, model):
        rest = replace(model, gates=[gate for gate in gates if gate.instruction not in kept])
        frame = CliffordFrame(width)
        steps = frame.dress(rest.form.gates)
        late = [(s, _in_front(s.axes[0], steps[:j])) for j, s in enumerate(steps) if s.uploads]
        if all(axis and isinstance(step.part, Rotation) for step, axis in late):
            break
    if values is not None:
        circuit = with_weights(circuit, parameters, values)
    encoding = _write_encoding(circuit, kept, late)
    ansatz = [step for step in steps if not step.uploads]
    return encoding, to_sparse(_carried_back(measured, frame, ansatz, work), width)


def _encodings(circuit: QuantumCircuit, model: CircuitModel) -> Iterator[set[int]]:
    """Yield the positions of the instructions that may stay as the encoding, the best first.

    Routing can put weights in front of an input on its wires. The first choice then leaves that
    input to be moved. The last choice holds every input, with whatever precedes it.
    """
    steps = CliffordFrame(model.num_qubits).dress(model.gates)
    loading = {step.gate.instruction for step in steps if step.uploads}
    weighted = {step.gate.instruction for step in steps if step.trainable}
    idle = {*range(len(circuit))} - {gate.instruction for gate in model.gates if gate.parts}
    readout = {j for j in idle if circuit.data[j].clbits}
    trained = model.parameters.trained is not None
    # A feature map may end with fixed gates. A bound weight may be a Clifford angle.
    end = max(loading, default=-1) + 1
    while 0 < end < len(circuit):
        if end in weighted or end in idle or (trained and circuit.data[end].params):
            break
        end += 1
    forwards = range(end)
    outside = weighted - _cone(circuit, forwards[::-1], loading)
    # Without routing, a fixed rotation in front of an input is the feature map's own.
    choices = [outside] if trained and circuit.layout is None else [weighted, outside]
    for starts in choices:
        yield {*forwards} - _cone(circuit, forwards, starts) - readout


def _cone(circuit: QuantumCircuit, order: Sequence[int], starts: Collection[int]) -> set[int]:
    """Give the positions of the instructions that wires lead to from ``starts``, in this order."""
    cone: set[int] = set()
    wires: set[Qubit] = set()
    for position in order:
        qubits = circuit.data[position].qubits
        if position in starts or not wires.isdisjoint(qubits):
            cone.add(position)
            wires.update(qubits)
    return cone


def _in_front(string: PauliString, earlier: Sequence[Step]) -> PauliSum:
    """Give an input's axis in front of the fixed steps, or nothing unless that is one string.

    The steps are taken together, since a transpiler writes rotations that cancel only later.
    """
    axis = {string: 1.0}
    for other in reversed(earlier):
        if other.fixed_angle is not None:
            axis = conjugate(axis, other.axes[0], other.fixed_angle, CLIFFORD_TOLERANCE)
        elif not other.uploads and any(anticommute(a, b) for a in axis for b in other.axes):
            return {}
        if len(axis) > _MOST_SPREAD:
            return {}
    return axis if len(axis) == 1 else {}


def _loaded_again(steps: Sequence[Step]) -> Step | None:
    """Find a step of a trained circuit that loads an input again, behind a fixed rotation."""
    loaded: set[int] = set()
    start = 0
    for position, step in enumerate(steps):
        if step.uploads and isinstance(step.part, Rotation | Evolution):
            if not all(_in_front(axis, steps[start:position]) for axis in step.axes):
                if loaded.issuperset(step.part.angle.inputs):
                    return step
                start = position  # what precedes a new input can stay in the encoding
            loaded.update(step.part.angle.inputs)
    return None


def _write_encoding(
    circuit: QuantumCircuit, kept: Collection[int], late: Sequence[tuple[Step, PauliSum]]
) -> QuantumCircuit:
    """Copy the instructions that are kept, and add each late input as a rotation about its axis."""
    instructions = [circuit.data[position] for position in sorted(kept)]
    clbits = dict.fromkeys(bit for instruction in instructions for bit in instruction.clbits)
    encoding = QuantumCircuit(
        circuit.qubits, list(clbits), *circuit.qregs, global_phase=circuit.global_phase
    )
    for instruction in instructions:
        encoding.append(instruction)
    for step, axis in late:
        assert isinstance(step.part, Rotation) and step.part.angle.rest is not None
        angle = step.part.angle.offset + step.part.angle.scale * step.part.angle.rest
        wires = list(bits(support(axis)))
        generator = to_sparse(restrict_sum(axis, wires), len(wires))
        rotation = PauliEvolutionGate(generator, step.signs[0] * angle / 2)
        encoding.compose(rotation.definition, wires, inplace=True)
    # An input that only gives a phase stays a parameter, so that the user's columns still fit.
    encoding.global_phase += sum(set(circuit.parameters) - set(encoding.parameters))
    return encoding


def _carried_back(
    observable: Observable, frame: CliffordFrame, steps: Sequence[Step], work: float
) -> PauliSum:
    """Carry the observable back through the frame and then the steps, or refuse."""
    terms = frame.pull_sum(observable.terms)
    live = string_cone(steps, terms)[0]
    if step := next((step for step in live if isinstance(step.part, Evolution)), None):
        raise MagicBoundsError(
            f"Gate '{step.gate.name}' is an evolution whose terms do not commute, so simulators "
            "and hardware measure different operators. Transpile the circuit first, which fixes "
            "a product formula."
        )
    carried = Coefficients(terms, live, work)
    if not all(map(carried.take, reversed(live))):
        raise MagicBoundsError(
            f"The operator has too many Pauli terms: {carried.size:,} strings were reached before "
            "the work or the memory ran out. Up to about a million, pass a larger budget=. Past "
            "that, measure fewer qubits, or remove rotations with RoundToClifford."
        )
    return carried.terms(carried.rounding)
