"""What stands for a huge circuit or operator is refused before it is built."""

import numpy as np
import pytest
from qiskit import QuantumCircuit, qasm2
from qiskit.circuit import ForLoopOp, Gate, Parameter, library
from qiskit.quantum_info import Operator, SparsePauliOp, random_hermitian

from qiskit_magic_bounds import MagicBoundsError
from qiskit_magic_bounds.model import limits
from qiskit_magic_bounds.model.array_expressions import meets
from qiskit_magic_bounds.model.limits import synthesised_gates
from qiskit_magic_bounds.model.lowering.custom_gates import alone, definition
from qiskit_magic_bounds.model.reader import read_circuit
from qiskit_magic_bounds.pauli.operators import read_operator


def block():
    circuit = QuantumCircuit(2)
    circuit.rx(0.3, 0)
    circuit.cx(0, 1)
    return circuit


def wrapped(operation):
    gate = Gate("wrapper", operation.num_qubits, [])
    gate.definition = alone(operation)
    return gate


HUGE = {
    "power": lambda: block().to_gate().power(10**7, annotated=True),
    "negative power": lambda: block().to_gate().power(-(10**30), annotated=True),
    "power of a power": lambda: (
        block().to_gate().power(1000, annotated=True).power(1000, annotated=True)
    ),
    "root": lambda: library.QFTGate(14).power(0.5, annotated=True),
    "controls": lambda: library.QFTGate(50).control(50, annotated=True),
    "loop": lambda: ForLoopOp(range(10**6), None, block()),
    "qft": lambda: library.QFTGate(500),
    "qft in a gate": lambda: wrapped(library.QFTGate(500)),
    "multiplier": lambda: library.MultiplierGate(30),
    "comparator": lambda: library.IntegerComparatorGate(40, 2**38),
    "mcx": lambda: library.MCXGate(1000),
    "reciprocal": lambda: library.ExactReciprocalGate(40, 0.1),
    "polynomial": lambda: library.PolynomialPauliRotationsGate(40, [0.1] * 9),
    "oracle": lambda: library.PhaseOracleGate("&".join(f"a{j}" for j in range(30))),
}


@pytest.mark.parametrize("name", HUGE)
def test_one_instruction_may_not_stand_for_a_huge_circuit(name):
    with pytest.raises(MagicBoundsError, match="more than 100,000 gates"):
        read_circuit(alone(HUGE[name]()))


def test_a_definition_that_is_built_on_demand_is_checked_too():
    class Lazy(Gate):
        def _define(self):
            self.definition = alone(library.QFTGate(460))

    with pytest.raises(MagicBoundsError, match="'qft' on 460 qubits"):
        read_circuit(alone(Lazy("lazy", 460, [])))


def test_gates_inside_definitions_count_towards_the_total(monkeypatch):
    monkeypatch.setattr(limits, "MAX_GATES", 1000)
    levels = "".join(f"gate g{j + 1} a {{ g{j} a; g{j} a; }}" for j in range(40))
    program = f"gate g0 a {{ U(1,2,3) a; }} {levels} qreg q[1];"
    assert len(read_circuit(qasm2.loads(program + "g8 q[0];")).gates) == 256
    with pytest.raises(MagicBoundsError, match="more than 1,000 gates"):
        read_circuit(qasm2.loads(program + "g40 q[0];"))


def opened(operation):
    if operation.num_qubits <= 2:
        return 1
    return sum(opened(item.operation) for item in definition(operation).data)


@pytest.mark.parametrize(
    "gate",
    [
        library.QFTGate(20),
        library.MultiplierGate(3),
        library.MCXGate(12),
        library.ExactReciprocalGate(6, 0.1),
        library.PolynomialPauliRotationsGate(6, [0.1, 0.2, 0.3]),
    ],
    ids=lambda gate: gate.name,
)
def test_estimates_are_near_qiskits_counts(gate):
    assert 1 / 10 < synthesised_gates(gate) / opened(gate) < 5


def test_matrix_observables():
    with pytest.raises(MagicBoundsError, match="262,144 Pauli strings"):
        read_operator(random_hermitian(2**9, seed=0), "The observable")
    with pytest.raises(MagicBoundsError, match="more than 11 qubits"):
        read_operator(np.broadcast_to(1.0, (2**20, 2**20)), "The observable")
    assert read_operator(Operator(SparsePauliOp("Z" * 10)), "It") == ({(0, 1023): 1.0}, 10)


def test_a_nested_angle_is_read_without_multiplying_it_out():
    x, a, w = map(Parameter, "xaw")
    nested = (x + a + 1) * (x * x + a + 2) * (x + a * a)
    assert not meets(nested + 3 * w, w, {"x"})
    assert meets(nested * w, w, {"x"}) and meets(nested, a, {"x"})
