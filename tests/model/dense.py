"""Dense matrices for what the reader gives, built with Qiskit and SciPy alone."""

import numpy as np
from qiskit import QuantumCircuit, transpile
from qiskit.circuit import ParameterVector
from qiskit.quantum_info import Operator, Pauli
from qiskit.transpiler import CouplingMap
from scipy.linalg import expm


def pauli_matrix(string, num_qubits):
    x, z = ([bool(mask >> j & 1) for j in range(num_qubits)] for mask in string)
    return Pauli((z, x)).to_matrix()


def angle_value(angle, model, values):
    total = angle.offset + sum(s * values[model.parameters.weights[w]] for w, s in angle.slopes)
    if angle.rest is not None:
        total += angle.scale * float(angle.rest.bind({p: values[p] for p in angle.rest.parameters}))
    return total


def gates_operator(gates, model, values):
    n = model.num_qubits
    total = Operator(np.eye(2**n))
    for part in (part for gate in gates for part in gate.parts):
        if hasattr(part, "action"):
            total = total.compose(Operator(part.action.matrix), list(part.qubits))
            continue
        turns = getattr(part, "turns", None)
        angle = angle_value(part.angle, model, values) if turns is None else turns * np.pi / 2
        terms = part.terms if hasattr(part, "terms") else {part.axis: 1}
        generator = sum(value * pauli_matrix(string, n) for string, value in terms.items())
        total = total.compose(Operator(expm(-0.5j * angle * generator)))
    return total


def steps_matrix(steps, model, values):
    total = np.eye(2**model.num_qubits)
    for step in steps:
        axis = step.signs[0] * pauli_matrix(step.axes[0], model.num_qubits)
        total = expm(-0.5j * angle_value(step.part.angle, model, values) * axis) @ total
    return total


def random_values(circuit, seed=0):
    rng = np.random.default_rng(seed)
    return {parameter: rng.uniform(-3, 3) for parameter in circuit.parameters}


def same_up_to_phase(a, b):
    return Operator(a).equiv(Operator(b), atol=1e-9, rtol=0)


def on_a_line(circuit, gate, level, spare=1, **options):
    return transpile(
        circuit,
        coupling_map=CouplingMap.from_line(circuit.num_qubits + spare),
        basis_gates=["rz", "sx", "x", gate],
        optimization_level=level,
        seed_transpiler=level,
        **options,
    )


def random_model(seed, num_qubits=3, size=25, shared=False, inputs=0):
    """Mix Clifford gates, fixed rotations that often cancel, weights and inputs."""
    rng = np.random.default_rng(seed)
    circuit = QuantumCircuit(num_qubits)
    weights, features = ParameterVector("w", size), ParameterVector("x", max(inputs, 1))
    used = 0
    for _ in range(size):
        a, b = (int(q) for q in rng.choice(num_qubits, 2, replace=False))
        kind = rng.integers(7 if inputs else 6)
        rotate = getattr(circuit, rng.choice(["rx", "ry", "rz"]))
        if kind == 0:
            getattr(circuit, rng.choice(["h", "s", "sx", "y"]))(a)
        elif kind == 1:
            getattr(circuit, rng.choice(["cx", "cz", "swap", "ecr", "iswap"]))(a, b)
        elif kind in (2, 3):
            rotate(rng.choice([0.3, -0.3, np.pi / 4, -np.pi / 4, 1.1]), a)
        elif kind == 6:
            rotate(features[int(rng.integers(inputs))], a)
        else:
            weight = weights[int(rng.integers(2)) if shared else used]
            used += 1
            angle = rng.choice([1, 1, 2, -0.5]) * weight + rng.choice([0, 0, np.pi, 0.3])
            if kind == 4:
                rotate(angle, a)
            else:
                getattr(circuit, rng.choice(["rzz", "rxx", "crx", "cp"]))(angle, a, b)
    circuit.ry(weights[0 if shared else min(used, size - 1)], 0)
    return circuit
