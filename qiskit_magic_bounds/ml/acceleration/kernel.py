"""An accelerated fidelity kernel: the methods that it replaces, and its entries.

``evaluate`` stays as it is, since machines hold it as a bound method and save it by its name.
"""

from __future__ import annotations

import copy
from typing import Any

import numpy as np
from qiskit.circuit import QuantumCircuit
from qiskit.exceptions import QiskitError
from qiskit.primitives import StatevectorSampler
from qiskit.quantum_info import Statevector
from qiskit_machine_learning.kernels import (
    BaseKernel,
    FidelityQuantumKernel,
    FidelityStatevectorKernel,
    TrainableKernel,
)
from qiskit_machine_learning.primitives import QMLSampler

from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.common.validation import real_array
from qiskit_magic_bounds.dependencies import machine_learning
from qiskit_magic_bounds.errors import MagicBoundsError, OverBudgetError
from qiskit_magic_bounds.ml.acceleration.refusals import (
    probe_rows,
    refusal,
    require_agreement,
    require_numbers,
    require_readable,
    require_standard,
    simulator_for,
    within_reach,
)
from qiskit_magic_bounds.ml.acceleration.shots import Draws
from qiskit_magic_bounds.ml.acceleration.subclass import Accelerated
from qiskit_magic_bounds.ml.reading.primitive_noise import read_primitive
from qiskit_magic_bounds.ml.reading.qnn import has_channels, read_in_order
from qiskit_magic_bounds.ml.reading.quantum_kernel import (
    MOST_ENTRIES,
    is_plain_fidelity,
    kernel_base,
    kernel_noise,
    kernel_sampler,
    measures_fidelities,
)
from qiskit_magic_bounds.ml.reading.sampler_readout import DROPPED, TABULATED_QUBITS, Readout
from qiskit_magic_bounds.ml.reading.user_model import sampling_of
from qiskit_magic_bounds.model.observable import final_positions
from qiskit_magic_bounds.model.reader import CircuitModel, read_circuit
from qiskit_magic_bounds.pauli.strings import IDENTITY, PauliSum
from qiskit_magic_bounds.simulate.encoded_states import Overlaps


class KernelMethods(Accelerated):
    """The steps of both kinds of ``evaluate``, on whole tables of rows and not on pairs."""

    feature_map: Any
    enforce_psd: bool
    _follows = machine_learning.KERNEL_SETTINGS

    @staticmethod
    def _serves(original: type) -> bool:
        return issubclass(original, FidelityQuantumKernel | FidelityStatevectorKernel)

    def _prepare(self) -> KernelEntries:
        self._prepared = KernelEntries(self)
        return self._prepared

    def _evaluate(self, x_vec: Floats, y_vec: Floats, is_symmetric: bool) -> Floats:
        left, right = self._bound(x_vec), self._bound(y_vec)
        if not (is_symmetric and self._sampling[0]):
            return self._matrix(left, None if is_symmetric else right)
        # The statevector kernel draws both triangles, and repairs the matrix in its own way.
        matrix = self._matrix(left, right)
        repairs = self._prepared.shots and self.enforce_psd
        return BaseKernel._make_psd(self, matrix) if repairs else matrix  # noqa: SLF001

    def _get_parameterization(self, x_vec: Floats, y_vec: Floats) -> tuple[Floats, Floats, None]:
        return self._bound(x_vec), self._bound(y_vec), None

    def _get_symmetric_parameterization(self, x_vec: Floats) -> tuple[Floats, None, None]:
        return self._bound(x_vec), None, None

    def _get_kernel_matrix(self, _: Any, left: Floats, right: Floats | None, __: None) -> Floats:
        return self._matrix(left, right)

    _get_symmetric_kernel_matrix = _get_kernel_matrix

    def _make_psd(self, matrix: Floats) -> Floats:
        if self._prepared.is_gram and not self._prepared.shots:
            return matrix
        try:
            np.linalg.cholesky(matrix)
        except np.linalg.LinAlgError:
            values, vectors = np.linalg.eigh(matrix)
            return (vectors * np.maximum(values, 0)) @ vectors.T
        return matrix

    def _bound(self, rows: Floats) -> Floats:
        """Give a value for each parameter of the feature map, the trainable ones included."""
        rows = real_array(rows, "The kernel's input")
        trains = isinstance(self, TrainableKernel)
        return machine_learning.with_training_values(self)(rows) if trains else rows

    def _matrix(self, left: Floats, right: Floats | None) -> Floats:
        entries = self._prepared
        if entries is None or not entries.describes(self.feature_map):
            entries = self._prepare()
        with within_reach(self):
            matrix = entries(left, right)
        duplicates = getattr(self, "evaluate_duplicates", "off_diagonal")
        if right is None and duplicates != "all":
            np.fill_diagonal(matrix, 1.0)
        if duplicates == "none" and not entries.is_gram:
            matrix[(left[:, None] == (left if right is None else right)).all(axis=2)] = 1.0
        return matrix


class KernelEntries:
    """One kernel's entries, on values for all parameters of its feature map.

    Attributes:
        is_gram: Whether the entries are fidelities of pure states, so that a matrix is positive.
        shots: The shots that are drawn for each entry, or 0.

    Raises:
        MagicBoundsError: If they would not be the kernel's own.
    """

    def __init__(self, kernel: Any) -> None:
        _require_readable(kernel)
        self._feature_map = kernel.feature_map.copy()
        self.is_gram, self.shots = measures_fidelities(kernel), 0
        self._model = read_in_order(self._feature_map, self._feature_map.parameters)
        if has_channels(self._model):
            reason = "its feature map holds a reset or a measurement, so it has no one state"
            raise refusal(kernel, f"{reason}. Remove it")
        rows = probe_rows(2, self._feature_map.num_parameters)
        with within_reach(kernel):
            if self.is_gram:
                self._overlaps = Overlaps(self._model, patient=True)
            else:
                circuit = _compute_uncompute(kernel)
                self._simulator = simulator_for(*circuit)
            self._compare(kernel, rows[:1], rows[1:])
            self.shots, self._rng = kernel_noise(kernel).shots, sampling_of(kernel)[1]
            if self.shots and not self.is_gram:
                self._draws = Draws(*circuit, self.shots, 0.0)

    def __call__(self, left: Floats, right: Floats | None = None) -> Floats:
        """Give the entries between the rows of ``left`` and those of ``right``, or of ``left``."""
        other = left if right is None else right
        if left.shape[1] != self._feature_map.num_parameters:
            raise MagicBoundsError(
                f"The kernel's input has {left.shape[1]} columns, but its feature map has "
                f"{self._feature_map.num_parameters} parameters. Pass a column for each."
            )
        if not (len(left) and len(other)):
            return np.zeros((len(left), len(other)))
        what = f"The kernel matrix between {len(left):,} and {len(other):,} rows"
        require_numbers(len(left) * len(other), MOST_ENTRIES, what)
        if self.is_gram:
            matrix = self._overlaps(left, right)
            if self.shots and self._rng:
                matrix = self._rng.binomial(self.shots, np.clip(matrix, 0.0, 1.0)) / self.shots
        elif self.shots:
            matrix = self._draws(left, other, self._rng)[:, :, 0].T
        else:
            matrix = self._simulator.on(left).values(other)[:, :, 0].T
        if right is None and (self.shots or not self.is_gram):
            # Noise breaks the symmetry, and the kernel runs one triangle.
            matrix = np.triu(matrix) + np.triu(matrix, 1).T
        return np.clip(matrix, 0.0, 1.0, out=matrix)

    def describes(self, feature_map: QuantumCircuit) -> bool:
        """Tell whether ``feature_map``, which may be edited in place, is still as it was read."""
        try:
            return bool(feature_map == self._feature_map)
        except QiskitError:  # raw_feature_vector has no definition to compare
            return _outline(feature_map) == _outline(self._feature_map)

    def _compare(self, kernel: Any, left: Floats, right: Floats) -> None:
        sampler, circuit = kernel_sampler(kernel), self._feature_map

        def own() -> Any:
            if sampler is None:
                states = [Statevector(circuit.assign_parameters(row[0])) for row in (left, right)]
                return abs(np.vdot(*(state.data for state in states))) ** 2
            fidelity = _scratch(kernel.fidelity)
            machine_learning.fidelity_sampler.set(fidelity, QMLSampler())
            return fidelity.run(circuit, circuit, left, right).result().fidelities[0]

        require_agreement(
            kernel,
            self._model,
            lambda: self(left, right),
            own if sampler is None or isinstance(sampler, StatevectorSampler) else None,
            "its own entries are not those of its feature map. A fidelity that served another "
            "feature map first still runs that one, so give each kernel a fidelity of its own",
        )


def _outline(circuit: QuantumCircuit) -> list[tuple[Any, ...]]:
    return [(i.name, i.qubits, [*map(str, i.params)]) for i in circuit.data]


def _require_readable(kernel: Any) -> None:
    base = kernel_base(kernel)
    require_standard(kernel, base, machine_learning.KERNEL_METHODS)
    if isinstance(kernel, FidelityStatevectorKernel):
        machine_learning.statevector_step(base)
        if machine_learning.statevector_type(kernel) is not Statevector:
            raise refusal(kernel, "it has its own statevector_type. Leave that option out")
        return
    for step in machine_learning.sampler_steps:
        step(base)
    fidelity = kernel.fidelity
    if not is_plain_fidelity(fidelity):
        reason = f"its fidelity, a {type(fidelity).__name__} with code of its own, may compute"
        raise refusal(kernel, f"{reason} anything. Use a plain ComputeUncompute")
    if options := set(vars(machine_learning.fidelity_options(fidelity))) - {"shots"}:
        raise refusal(kernel, f"its fidelity has the options {sorted(options)}. Leave them out")
    passes = machine_learning.fidelity_passes(fidelity)
    circuit = kernel.feature_map if passes is None else None
    require_readable(kernel, read_primitive(kernel_sampler(kernel), circuit=circuit))


def _scratch(fidelity: Any) -> Any:
    """Copy a fidelity, so that the circuits that it builds for us are not kept."""
    twin = copy.copy(fidelity)
    machine_learning.fidelity_circuits.set(twin, dict(machine_learning.fidelity_circuits(twin)))
    return twin


def _compute_uncompute(kernel: Any) -> tuple[CircuitModel, list[PauliSum] | Readout]:
    """Read the circuit that the fidelity runs: the left row as inputs, the right as weights."""
    feature_map, count = kernel.feature_map, kernel.feature_map.num_parameters
    circuit = machine_learning.build_circuits(_scratch(kernel.fidelity))(feature_map, feature_map)[
        0
    ]
    if circuit.num_parameters != 2 * count:
        raise refusal(
            kernel,
            "its pass manager removes a parameter, so its own evaluate() fails. Lower the "
            "optimization level",
        )
    noise = read_primitive(kernel_sampler(kernel), circuit=circuit)
    model = read_circuit(circuit, inputs=list(circuit.parameters[:count]), noise_model=noise.model)
    return model, _measured(kernel, circuit)


def _measured(kernel: Any, circuit: QuantumCircuit) -> list[PauliSum] | Readout:
    """Give the probability that all bits are 0, or for the local fidelity that a random one is."""
    wires = tuple(circuit.find_bit(i.qubits[0]).index for i in circuit.data if i.name == "measure")
    if machine_learning.fidelity_is_local(kernel.fidelity):
        width = len(final_positions(circuit.layout) or circuit.qubits)
        if not len(wires) == circuit.num_clbits == width:
            raise refusal(
                kernel,
                "its local fidelity measures ancillas as if they were qubits of the feature map. "
                "Pass the feature map untranspiled, and give ComputeUncompute the pass_manager",
            )
        return [{IDENTITY: 0.5} | {(0, 1 << wire): 0.5 / width for wire in wires}]
    if len(wires) > TABULATED_QUBITS:
        raise OverBudgetError
    table = np.full(2 ** len(wires), DROPPED, np.int64)
    table[0] = 0
    masks = tuple(1 << wire for wire in wires)
    return Readout(wires, wires, masks, table, 1, pooled=False, tabulated=True)
