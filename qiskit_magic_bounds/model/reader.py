"""``read_circuit``, through which every analysis reads a Qiskit circuit, and its result."""

from __future__ import annotations

import sys
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from qiskit.circuit import ParameterVector, QuantumCircuit

from qiskit_magic_bounds.common.validation import check_choice
from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.model.lowering.aer_noise import AerNoise, read_noise
from qiskit_magic_bounds.model.lowering.flatten import flatten
from qiskit_magic_bounds.model.parameters import Parameters, split_parameters
from qiskit_magic_bounds.model.pruned import read_marks
from qiskit_magic_bounds.model.representation.angles import Angle
from qiskit_magic_bounds.model.representation.gate_parts import (
    Evolution,
    GatePart,
    LoweredGate,
    Rotation,
)
from qiskit_magic_bounds.model.representation.generators import (
    GeneratorSequence,
    generator_sequence,
)
from qiskit_magic_bounds.model.representation.layers import (
    LAYER_MODES,
    Layer,
    LayerContents,
    arrange,
    contents,
    cut_layers,
    gate_levels,
)
from qiskit_magic_bounds.model.representation.normal_form import NormalForm, normal_form
from qiskit_magic_bounds.model.simplify import merge_fixed
from qiskit_magic_bounds.model.user_arrays import count_columns

#: Why a trained circuit has no Rademacher complexity.
TRAINED = (
    "a trained circuit does not show the class of models that it was trained in; pass the circuit "
    "with its weights unassigned, and their values in weights="
)
# The gates in which synthesis for a device leaves its angles.
_SYNTHESISED = {"rz", "u"}


@dataclass(frozen=True, eq=False)
class CircuitModel:
    """A lowered circuit. Its normal form, layers and generators are computed on first use.

    Attributes:
        num_qubits: The width.
        parameters: The inputs and the weights.
        gates: The flattened circuit as written, with its noise.
        layer_mode: ``"auto"``, ``"dag"`` or ``"barriers"``.
        noise: The noise model, as read.
    """

    num_qubits: int
    parameters: Parameters
    gates: list[LoweredGate]
    layer_mode: str
    noise: AerNoise | None

    @cached_property
    def form(self) -> NormalForm:
        """The normal form, with fixed rotations merged as far as they go."""
        return normal_form(self._merged[0], self.num_qubits, bool(self.parameters.inputs))

    @cached_property
    def layered_form(self) -> NormalForm:
        """The normal form from which the layers are cut.

        It keeps the gates as written, except that ``"auto"`` layers see through fixed rotations
        that merge into Clifford gates.
        """
        merged, blended = self._merged
        gates = merged if self.layer_mode == "auto" else self.gates
        if self.layer_mode == "auto" and blended:
            gates, _ = merge_fixed(self.gates, self.num_qubits, frozen=blended)
        if gates is merged:
            return self.form
        return normal_form(gates, self.num_qubits, bool(self.parameters.inputs))

    @property
    def layers(self) -> list[Layer]:
        """The layers, whose product in order is ``layered_form.body``.

        A gate that had to be moved to its layer stands there as rotations about other axes, which
        may act on many wires. Its Clifford parts stay behind, as a gate with the same index.
        """
        return self._arranged[0]

    @property
    def written_layers(self) -> list[Layer]:
        """The gates of each layer on the wires on which the circuit has them."""
        return self._arranged[1]

    @cached_property
    def layer_contents(self) -> list[LayerContents]:
        """The weights, qubits and gates of each layer, as the circuit has them."""
        encoding = {step.gate.index for step in self.layered_form.encoding if not step.gate.noise}
        return [contents(layer, encoding) for layer in self.written_layers]

    @cached_property
    def wire_layers(self) -> list[Layer]:
        """A cut that moves no gate. It differs from ``layers`` only for ``"auto"``."""
        return cut_layers(self.layered_form.body, self.num_qubits, self.layer_mode)

    @cached_property
    def _arranged(self) -> tuple[list[Layer], list[Layer]]:
        if self.layer_mode != "auto":
            return self.wire_layers, self.wire_layers
        clean = self.noiseless
        levels = gate_levels(clean.wire_layers, clean.layered_form.ansatz)
        if levels is None and len(self.wire_layers) == len(clean.wire_layers):
            return self.wire_layers, self.wire_layers
        if levels is None:
            by_depth = enumerate(clean.wire_layers)
            levels = {g.index: j for j, layer in by_depth for g in layer if not g.clifford}
        return arrange(self.layered_form, levels)

    @cached_property
    def generators(self) -> GeneratorSequence:
        """The ansatz's generators in the Clifford frame, without the noise of a noise model."""
        layer_of = {gate.index: j for j, layer in enumerate(self.written_layers) for gate in layer}
        return generator_sequence(self.noiseless.form.ansatz, layer_of, self.parameters.doubtful)

    @property
    def noiseless(self) -> CircuitModel:
        """The model without the noise of a noise model."""
        return self._without_noise or self

    @cached_property
    def _without_noise(self) -> CircuitModel | None:
        clean = [gate for gate in self.gates if not gate.noise]
        if len(clean) == len(self.gates):
            return None
        return CircuitModel(self.num_qubits, self.parameters, clean, self.layer_mode, None)

    @cached_property
    def _merged(self) -> tuple[list[LoweredGate], set[int]]:
        return merge_fixed(self.gates, self.num_qubits)


def refuse_qnode(thing: Any) -> None:
    """Tell the user of a PennyLane ``QNode`` how to convert it."""
    if isinstance(thing, getattr(sys.modules.get("pennylane"), "QNode", ())):
        raise MagicBoundsError(
            "Expected a QuantumCircuit, but got a PennyLane QNode. Convert it with "
            "circuit, observables = from_pennylane(qnode, x, weights), where x and weights are "
            "example arguments, and pass the circuit with observable=observables[0]."
        )


def read_circuit(
    circuit: QuantumCircuit,
    *,
    inputs: Any = None,
    layers: str = "auto",
    noise_model: Any = None,
    data: Any = None,
) -> CircuitModel:
    """Read a circuit, without changing it. One with inputs and no weights is a trained circuit.

    Args:
        circuit: The circuit.
        inputs: Its inputs, as parameters, a vector or names; by default those named ``x``.
        layers: How to cut the ansatz into layers.
        noise_model: An Aer ``NoiseModel``.
        data: The user's ``data=``, of which only the number of columns is read.
    """
    refuse_qnode(circuit)
    if not isinstance(circuit, QuantumCircuit):
        raise MagicBoundsError(
            f"Expected a QuantumCircuit, but got a {type(circuit).__name__}. Pass one circuit; "
            "sweep() takes many, and ml.check_qnn() takes a network."
        )
    check_choice("layers", layers, LAYER_MODES)
    parameters = split_parameters(circuit.parameters, inputs, count_columns(data))
    parameters = replace(parameters, pruned=bool(read_marks(circuit)))
    model = lowered(circuit, parameters, noise_model, layers)
    return _trained(model) if parameters.inputs and not parameters.weights else model


def lowered(
    circuit: QuantumCircuit, parameters: Parameters, noise_model: Any = None, layers: str = "auto"
) -> CircuitModel:
    """Read a circuit with its angles as they are. It may use only some of ``parameters``."""
    noise = None if noise_model is None else read_noise(noise_model)
    gates = flatten(circuit, parameters, noise)
    return CircuitModel(circuit.num_qubits, parameters, gates, layers, noise)


def _trained(model: CircuitModel) -> CircuitModel:
    """Read a trained circuit as one with free weights, whose values are known."""
    as_bound = replace(model, layer_mode="auto").noiseless
    written = _with_free_angles(model, as_bound.layered_form.gates)
    if model.layer_mode != "auto" or model.noiseless is not model:
        return written
    # Synthesis spreads a rotation over several gates, which leaves ragged layers. Merging undoes
    # that, but a layer's gates then no longer hold its angles, so other circuits stay as written.
    names = {step.gate.name for step in written.layered_form.ansatz if step.trainable}
    if not names <= _SYNTHESISED or len({len(c.weights) for c in written.layer_contents}) == 1:
        return written
    merged = _with_free_angles(replace(model, gates=as_bound.form.gates), as_bound.form.gates)
    return min(written, merged, key=lambda found: len(found.layers))


def _with_free_angles(model: CircuitModel, seen_as: list[LoweredGate]) -> CircuitModel:
    """Make a weight of each fixed angle, in the gates that are not Clifford in ``seen_as``.

    A transpiler writes some Clifford gates as runs of arbitrary angles, which are no weights.
    """
    non_clifford = {gate.index for gate in seen_as if not gate.clifford}
    values: list[float] = []

    def freed(part: GatePart) -> GatePart:
        if not (isinstance(part, Rotation | Evolution) and part.angle.fixed):
            return part
        values.append(part.angle.offset)
        return replace(part, angle=Angle(0.0, ((len(values) - 1, 1.0),)))

    gates = []
    for gate in model.gates:
        if gate.index in non_clifford and not gate.noise:
            gate = gate.with_parts(tuple(map(freed, gate.parts)))
        gates.append(gate)
    angles = tuple(ParameterVector("angle", len(values)))
    parameters = replace(model.parameters, weights=angles, trained=tuple(values))
    return replace(model, parameters=parameters, gates=gates)
