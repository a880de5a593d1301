"""The magic that the observable sees, against operators that Qiskit carries back."""

import itertools
import math

import numpy as np
import pytest
from qiskit import QuantumCircuit, transpile
from qiskit.circuit import Parameter, ParameterVector
from qiskit.circuit.library import (
    PauliEvolutionGate,
    efficient_su2,
    real_amplitudes,
    z_feature_map,
    zz_feature_map,
)
from qiskit.quantum_info import PTM, Kraus, Operator, SparsePauliOp, SuperOp, pauli_basis
from qiskit.transpiler import CouplingMap
from qiskit_aer.noise import NoiseModel, amplitude_damping_error, depolarizing_error

from qiskit_magic_bounds.common.costs import REPORT
from qiskit_magic_bounds.model.observable import final_positions, read_observable
from qiskit_magic_bounds.model.reader import read_circuit
from qiskit_magic_bounds.model.user_arrays import known_weights
from qiskit_magic_bounds.simulate.observable_magic import observable_magic
from tests.magic.oracle import joined

DEFAULT = REPORT["observable_magic"]
DAMPING = Kraus(amplitude_damping_error(0.3)).to_instruction()


def seen(circuit, observable=None, weights=None, work=DEFAULT, **options):
    model = read_circuit(circuit, **options)
    measured = read_observable(observable, circuit.num_qubits, final_positions(circuit.layout))
    return observable_magic(model, measured, known_weights(weights, model.parameters), work)


def values(found):
    return np.array([[magic.value, count.value] for magic, count in found])


def kinds(found):
    return {quantity.kind for pair in found for quantity in pair}


def truth(layers, observable, binding):
    labels = pauli_basis(observable.num_qubits).to_labels()
    terms = dict(observable.simplify().to_list())
    row, found = np.array([terms.get(label, 0).real for label in labels]), []
    for layer in reversed(layers):
        row = row @ PTM(SuperOp(layer.assign_parameters(binding, strict=False))).data.real
        found.append([abs(row).sum(), (abs(row) > 1e-12).sum()])
    return np.array(found[::-1])


def random_model(seed):
    """Three layers on three qubits, with shared weights, and with channels for odd seeds."""
    rng, w, layers = np.random.default_rng(seed), ParameterVector("w", 4), []
    for index in range(3):
        layer = QuantumCircuit(3)
        layer.ry(w[index], index)
        for _ in range(4):
            a, b = rng.permutation(3)[:2].tolist()
            name, *arguments = [
                ("cx", a, b),
                ("h", a),
                ("t", a),
                ("rx", rng.normal(), a),
                ("rzz", 2 * w[rng.integers(4)], a, b),
                ("cry", w[3] * w[0], a, b),
                ("reset", a),
                ("append", DAMPING, [a]),
                ("append", Kraus(depolarizing_error(0.2, 2)).to_instruction(), [a, b]),
            ][rng.integers(9 if seed % 2 else 6)]
            getattr(layer, name)(*arguments)
        layers.append(layer)
    labels = rng.choice(pauli_basis(3).to_labels(), 1 + seed % 3, replace=False)
    return layers, SparsePauliOp(labels.tolist(), 3 * rng.normal(size=len(labels)))


@pytest.mark.parametrize("seed", range(24))
def test_exact_at_weights_and_bounded_at_any_budget(seed):
    layers, observable = random_model(seed)
    circuit, rng = joined(layers), np.random.default_rng(seed)
    options = {"layers": "barriers", "inputs": ()}
    free = [seen(circuit, observable, None, work, **options) for work in (0, 2e7, DEFAULT, 1e11)]
    assert all(kinds(found) == {"upper"} for found in free)
    count = circuit.num_parameters
    quarters = rng.integers(4, size=count) * np.pi / 2
    for weights in (rng.uniform(-4, 4, count), [0] * count, [np.pi / 4] * count, quarters):
        true = truth(layers, observable, dict(zip(circuit.parameters, weights, strict=True)))
        found = seen(circuit, observable, weights, **options)
        assert kinds(found) == {"exact"}
        assert values(found) == pytest.approx(true, abs=1e-9)
        short = [seen(circuit, observable, weights, work, **options) for work in (0, 5e5, 1e6)]
        for bounds in free + short:
            assert (values(bounds) >= true - 1e-13).all()


def test_eight_qubits_are_exact_by_default_on_any_wires():
    ansatz = efficient_su2(8)
    weights = np.random.default_rng(0).uniform(0, 6, ansatz.num_parameters)
    unitary = Operator(ansatz.assign_parameters(weights))
    carried = unitary.adjoint() @ Operator.from_label("Z" * 8) @ unitary
    sizes = abs(SparsePauliOp.from_operator(carried, atol=1e-14, rtol=1e-14).coeffs)
    routed = transpile(
        ansatz,
        coupling_map=CouplingMap.from_line(70),
        initial_layout=list(range(3, 70, 9)),
        seed_transpiler=0,
        optimization_level=1,
    )
    for circuit in (ansatz, routed):
        found = seen(circuit, None, weights)
        assert kinds(found) == {"exact"}
        assert values(found)[0] == pytest.approx([sizes.sum(), (sizes > 1e-12).sum()])


def test_paths_that_cancel_leave_no_term():
    half = efficient_su2(3, reps=1)
    circuit = half.compose(half.inverse())
    assert values(seen(circuit, "ZIX", np.arange(1, 13)))[0] == pytest.approx([1, 1])


def test_clifford_angles_are_exact_at_any_width():
    ansatz = efficient_su2(100, reps=2)
    weights = np.random.default_rng(0).integers(4, size=ansatz.num_parameters) * np.pi / 2
    found = seen(ansatz, None, weights)
    assert kinds(found) == {"exact"} and (values(found) == 1).all()


def test_a_trained_circuit_and_one_without_parameters():
    ansatz = real_amplitudes(3, reps=1).assign_parameters(np.arange(1, 7))
    true = truth([ansatz], SparsePauliOp("ZZZ"), {})[0]
    for circuit in (ansatz, zz_feature_map(3).compose(ansatz)):
        found = seen(circuit)
        assert kinds(found) == {"exact"} and values(found)[0] == pytest.approx(true)


def test_a_noise_model_counts_as_its_channels():
    ansatz, noise, written = real_amplitudes(2), NoiseModel(), QuantumCircuit(2)
    noise.add_all_qubit_quantum_error(amplitude_damping_error(0.3), ["ry"])
    for instruction in ansatz.data:
        written.append(instruction)
        if instruction.name == "ry":
            written.append(DAMPING, instruction.qubits)
    binding = dict(zip(ansatz.parameters, range(1, 9), strict=True))
    found = seen(ansatz, "ZX", binding, noise_model=noise)
    assert values(found)[0] == pytest.approx(truth([written], SparsePauliOp("ZX"), binding)[0])


def test_re_uploading_is_bounded_over_the_inputs():
    x, w, layers = Parameter("x"), ParameterVector("w", 3), [QuantumCircuit(2) for _ in range(3)]
    for index, layer in enumerate(layers):
        if index:
            layer.rx(x, 0)
        layer.ry(w[index], 0)
        layer.cx(0, 1)
    weights = dict(zip(w, (0.3, 0.2, 0.1), strict=True))
    found = seen(joined(layers), "IZ", weights, layers="barriers")
    assert kinds(found) == {"upper"}
    for value in np.linspace(0, np.pi, 9):
        assert (values(found) >= truth(layers, SparsePauliOp("IZ"), weights | {x: value})).all()


@pytest.mark.parametrize("work", [0, DEFAULT])
def test_an_evolution_is_bounded_exact_or_as_a_formula(work):
    time, circuit = Parameter("t"), QuantumCircuit(3)
    circuit.append(PauliEvolutionGate(SparsePauliOp(["XXI", "IZZ", "IIX", "ZII"]), time), range(3))
    found = seen(circuit, "ZII", [0.9], work)
    assert kinds(found) == {"upper"}
    formula = circuit.decompose()
    for form, value in itertools.product((circuit, formula), (0.4, 0.9, 2)):
        unitary = Operator(form.assign_parameters([value]))
        carried = unitary.adjoint() @ Operator.from_label("ZII") @ unitary
        sizes = abs(SparsePauliOp.from_operator(carried).coeffs)
        assert (values(found)[0] >= [sizes.sum(), len(sizes)]).all()
    assert found[0][0].value == pytest.approx(math.sqrt(found[0][1].value))


def test_the_formula_of_each_bound():
    w, circuit = ParameterVector("w", 4), QuantumCircuit(3)
    for qubit in range(3):
        circuit.ry(w[qubit], qubit)
    # Three rotations by π/4 reach the path bound, with or without the list of strings.
    for work in (0, DEFAULT):
        assert values(seen(circuit, "ZZZ", None, work))[0] == pytest.approx([math.sqrt(8), 8])
    # The path bound: the root of ‖α‖₁ times the sum of each coefficient's size times its paths.
    uneven = SparsePauliOp(["YYY", "ZZZ"], [10, 1])
    assert values(seen(circuit, uneven))[0] == pytest.approx([math.sqrt(11 * 18), 9])
    # Noise shrinks every path.
    noise = NoiseModel()
    noise.add_all_qubit_quantum_error(depolarizing_error(0.5, 1), ["ry"])
    assert seen(circuit, "ZZZ", noise_model=noise)[0][0].value == pytest.approx(math.sqrt(8) / 8)
    # Many paths end in few strings, so √terms·‖α‖₂ is less.
    deep = efficient_su2(2, reps=6)
    assert values(seen(deep, SparsePauliOp(["ZZ", "XI"], [3, 4])))[0] == pytest.approx(
        [5 * math.sqrt(15), 15]
    )
    # A reset lengthens α, up to the operator norm.
    deep.reset(0)
    projected = SparsePauliOp(["ZZ", "ZI"], [1, 2])
    assert seen(deep, projected)[0][0].value == pytest.approx(3 * math.sqrt(15))
    erased = seen(deep, "IX")[0]
    assert erased[0].value == erased[1].value == 0


def test_it_tells_entanglers_apart():
    for work in (0, DEFAULT):
        linear, full = (
            seen(efficient_su2(6, reps=2, entanglement=kind), "IIIIIZ", None, work)[0][0].value
            for kind in ("linear", "full")
        )
        assert full > 3 * linear


def test_a_sum_of_local_terms_stays_small_past_the_budget():
    circuit = z_feature_map(100).compose(efficient_su2(100, reps=1, entanglement="pairwise"))
    total = SparsePauliOp.from_sparse_list([("Z", [j], 1) for j in range(100)], 100)
    # The cones of the two qubits at each end hold 2 wires, and the others hold 4.
    widths = np.array([2, 2] + [4] * 98)
    cones = [(2.0**widths).sum(), (4.0**widths).sum()]
    found = values(seen(circuit, total, None, 0))[0]
    assert found == pytest.approx([min(cones[0], 10 * math.sqrt(cones[1])), cones[1]])
    weights = np.random.default_rng(0).uniform(0, 6, 400)
    exact = seen(circuit, total, weights)
    assert kinds(exact) == {"exact"} and (values(exact)[0] <= found).all()


def test_numbers_past_the_range_of_a_float():
    magic, count = seen(real_amplitudes(1100, reps=0), SparsePauliOp("Z" * 1100, 2.0**600))[0]
    assert (magic.log2, count.log2) == pytest.approx((1150, 1100))
