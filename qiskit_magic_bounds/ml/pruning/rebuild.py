"""Taking a network's circuit out of the user's model, and putting a smaller one into a copy."""

from __future__ import annotations

from typing import Any

from qiskit.circuit import CircuitInstruction, QuantumCircuit
from qiskit.circuit.library import RZGate

from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.dependencies import machine_learning
from qiskit_magic_bounds.ml.acceleration.copying import copy_model
from qiskit_magic_bounds.ml.models.adapter import QuantumPart
from qiskit_magic_bounds.ml.models.kinds import adapt
from qiskit_magic_bounds.ml.reading.fingerprint import MEMORY
from qiskit_magic_bounds.ml.reading.qnn import own_circuit
from qiskit_magic_bounds.ml.reading.user_model import UserModel


def _adds_measurements(qnn: Any) -> bool:
    return bool(machine_learning.circuit(qnn).num_clbits) and not qnn.circuit.num_clbits


def written_circuit(qnn: Any) -> QuantumCircuit:
    """Give what a network runs, without the barrier and the measurements that it has added."""
    own = own_circuit(qnn)
    if not _adds_measurements(qnn):
        return own
    circuit = qnn.circuit.copy_empty_like()
    for instruction in own.data[: -own.num_qubits - 1]:
        circuit.append(instruction)
    return circuit


def fitted_copy(model: Any, part: QuantumPart) -> tuple[Any, UserModel]:
    """Copy a model, on the same primitive, and give the copy with its innermost model."""
    assert isinstance(part.adapter, UserModel) and part.sample is not None
    twin, copies = copy_model(model, shared=[part.adapter.primitive])
    for copied in copies:  # the split that certified the original chose this model too
        if MEMORY in getattr(copied, "__dict__", ()):
            del vars(copied)[MEMORY]
    inner = adapt(twin).quantum_part(None).adapter
    assert isinstance(inner, UserModel)
    if inner.own_weights() is None:  # with weights=, it may not have read its labels yet
        vars(inner.model).update(vars(inner.ready_for(part.sample).model))
    return twin, inner


def install(inner: UserModel, circuit: QuantumCircuit, values: Floats) -> Floats:
    """Make a model run ``circuit``, at the ``values`` of the weights that remain. Give those."""
    qnn = inner.qnn
    inputs, before = list(qnn.input_params), list(qnn.weight_params)
    kept = [j for j, weight in enumerate(before) if circuit.has_parameter(weight)]
    if not kept:  # a network without weights cannot be fitted or certified
        kept = [0]
        end = max((j + 1 for j, g in enumerate(circuit.data) if g.is_standard_gate()), default=0)
        circuit.data.insert(end, CircuitInstruction(RZGate(0 * before[0]), circuit.qubits[:1]))
    weights = [before[j] for j in kept]
    run = circuit.measure_all(inplace=False) if _adds_measurements(qnn) else circuit
    machine_learning.written_circuit.set(qnn, circuit)
    machine_learning.weight_params.set(qnn, weights)
    machine_learning.num_weights.set(qnn, len(weights))
    machine_learning.circuit.set(qnn, machine_learning.rename(qnn)(run, inputs, weights))
    inner.follow_network(values[kept])
    return values[kept]
