"""A network's circuit, with some of its gates removed and some of its weights fixed."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from qiskit.circuit import QuantumCircuit

from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.ml.reading.qnn import Network
from qiskit_magic_bounds.model.pruned import add_marks
from qiskit_magic_bounds.model.reader import lowered
from qiskit_magic_bounds.model.representation.angles import common_period, slopes_by_weight
from qiskit_magic_bounds.model.representation.dead_weights import instructions_in_cone
from qiskit_magic_bounds.model.representation.gate_parts import Evolution, Rotation
from qiskit_magic_bounds.passes.editing import Leaves, keep_parameters, without_dead_gates
from qiskit_magic_bounds.passes.transformations import holds_angles
from qiskit_magic_bounds.simulate.simulator import Simulator

#: The positions of some gates in the flattened circuit.
Gates = frozenset[int]
# The spacing of the Clifford values of a weight that has only one.
_FAR = 1e9


class Template:
    """The flattened ``circuit`` of a ``network``, from which all its smaller versions are made."""

    def __init__(self, network: Network, circuit: QuantumCircuit, marks: set[str]) -> None:
        self.network, self._marks = network, marks
        self._flat = flat = Leaves(circuit, holds_angles).flat({})
        flat.global_phase, flat.metadata = 0, {}  # the metadata may hold the original's report
        self._leaves = Leaves(flat, holds_angles)
        self._parameters, self._blocks = network.ideal.parameters, _blocks(flat)
        self._origins, self._spacings = self._clifford_values()

    def prepared(
        self, removed: Gates, values: Floats, free: Collection[int], rows: Floats
    ) -> tuple[Simulator, list[Gates], NDArray[np.bool_]]:
        """Give the noiseless outputs of what is left, and the blocks and weights that affect them.

        The simulator takes all weights, and ignores those that are not ``free``.
        """
        model = lowered(self._bound(self._flat, values, free), self._parameters)
        gates = [gate for gate in model.gates if gate.instruction not in removed]
        outputs = self.network.ideal_outputs or self.network.outputs
        simulator = Simulator(replace(model, gates=gates), outputs, rows, runs=1)
        live = instructions_in_cone(gates, model.num_qubits, self.network.strings)
        weights = np.zeros(len(values), bool)
        for part in (part for gate in gates if gate.instruction in live for part in gate.parts):
            if isinstance(part, Rotation | Evolution):
                weights[list(part.angle.weights)] = True
        return simulator, [block for block in self._blocks if block & live], weights

    def nearest_clifford(self, values: Floats) -> Floats:
        """Give the nearest value of each weight at which its rotations are Clifford gates."""
        return self._origins + self._spacings * np.round((values - self._origins) / self._spacings)

    def circuit(self, removed: Gates, values: Floats, free: Collection[int] = ()) -> QuantumCircuit:
        """Bind all weights but those ``free``, drop the gates that then do nothing, and mark it."""
        bound = self._bound(self._leaves.edited(dict.fromkeys(removed)), values, free)
        leaves = Leaves(bound, holds_angles)
        smaller = without_dead_gates(leaves, self._parameters, self.network.strings)
        smaller = keep_parameters(smaller, self.network.inputs, from_zero=True)
        add_marks(smaller, self._marks)
        return smaller

    def _bound(
        self, circuit: QuantumCircuit, values: Floats, free: Collection[int]
    ) -> QuantumCircuit:
        fixed = {w: values[j] for j, w in enumerate(self.network.weights) if j not in free}
        return circuit.assign_parameters(fixed, strict=False)

    def _clifford_values(self) -> tuple[Floats, Floats]:
        """Give one such value of each weight, and their spacing. In ``w·x`` there is only 0."""
        origins = np.zeros(len(self.network.weights))
        spacings = np.full(len(origins), _FAR)
        parts = [part for gate in self.network.ideal.gates for part in gate.parts]
        angles = [part.angle for part in parts if isinstance(part, Rotation)]
        for weight, slopes in slopes_by_weight(angles).items():
            spacings[weight] = min(common_period(slopes) / 4, _FAR)
        for angle in angles:
            if len(angle.slopes) == 1:
                origins[angle.slopes[0][0]] = -angle.offset / angle.slopes[0][1]
        irregular = [weight for angle in angles for weight in angle.nonlinear]
        irregular += [
            w for part in parts if isinstance(part, Evolution) for w in part.angle.weights
        ]
        origins[irregular], spacings[irregular] = 0.0, _FAR
        return origins, spacings


def _blocks(circuit: QuantumCircuit) -> list[Gates]:
    """List the gates on several qubits. ``cx p cx`` is one rotation, so it goes as a whole."""
    data, blocks, taken = list(circuit.data), [], set[int]()
    for first, gate in enumerate(data):
        if len(gate.qubits) < 2 or gate.is_directive() or first in taken:
            continue
        qubits = set(gate.qubits)
        later = (j for j in range(first + 1, len(data)) if not qubits.isdisjoint(data[j].qubits))
        middle, last = next(later, first), next(later, first)
        is_rotation = data[middle].name in ("p", "rz") and data[middle].qubits == gate.qubits[1:]
        if gate.name == "cx" and is_rotation and last > middle and data[last] == gate:
            blocks.append(frozenset((first, middle, last)))
            taken.add(last)
        else:
            blocks.append(frozenset([first]))
    return blocks
