"""The mark of a pruned circuit, whose gates were chosen by looking at some rows.

It is a barrier whose label holds hashes of those rows. Unlike metadata or an attribute, a barrier
goes wherever the gates go: through ``compose``, the transpiler and QPY, and into a new network.
"""

from __future__ import annotations

from collections.abc import Iterable

from qiskit.circuit import Barrier, CircuitInstruction, Instruction, QuantumCircuit

#: Why such a circuit has no Rademacher bound.
PRUNED = (
    "the circuit was pruned, so its few weights do not show the class that it was chosen from; "
    "certify the model on rows that pruning never saw"
)
# Qiskit draws the first 16 characters of a label, which this fills.
_PREFIX = "pruned on rows: "


def read_marks(circuit: QuantumCircuit) -> set[str]:
    """Give the text of each mark in a circuit and its subcircuits."""
    marks = set()
    for instruction in circuit.data:
        if instruction.is_standard_gate():
            continue
        operation = instruction.operation
        if isinstance(operation, Barrier) and (operation.label or "").startswith(_PREFIX):
            marks.add(operation.label.removeprefix(_PREFIX))
        elif type(operation) is Instruction and operation.definition is not None:
            marks |= read_marks(operation.definition)
        for block in getattr(operation, "blocks", ()):
            marks |= read_marks(block)
    return marks


def add_marks(circuit: QuantumCircuit, marks: Iterable[str]) -> None:
    """Put the marks that a circuit lacks at its start, where they hinder no optimisation."""
    # On an idle qubit, remove_final_measurements() would take it for a final barrier.
    busy = next((each.qubits for each in circuit.data if each.is_parameterized()), circuit.qubits)
    for mark in sorted(set(marks) - read_marks(circuit)):
        circuit.data.insert(0, CircuitInstruction(Barrier(1, label=_PREFIX + mark), busy[:1]))
