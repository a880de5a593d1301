"""``effective_observable``, against Qiskit's states and operators."""

import numpy as np
import pytest
from qiskit import QuantumCircuit, transpile
from qiskit.circuit import Parameter, ParameterVector
from qiskit.circuit.library import (
    PauliEvolutionGate,
    efficient_su2,
    pauli_feature_map,
    real_amplitudes,
    z_feature_map,
    zz_feature_map,
)
from qiskit.quantum_info import DensityMatrix, Operator, SparsePauliOp
from qiskit.transpiler import CouplingMap

from qiskit_magic_bounds import MagicBoundsError, effective_observable

OBSERVABLE = SparsePauliOp(["ZIX", "IYI", "III"], [1.5, -0.5, 0.25])


def own_map():
    """A feature map with fixed rotations of its own, which ends with its entanglers."""
    circuit, x = QuantumCircuit(3), ParameterVector("x", 3)
    circuit.ry(0.3, range(3))
    for qubit in range(3):
        circuit.rz(x[qubit], qubit)
    circuit.t(0)
    circuit.rzz(x[0] * x[1], 0, 1)
    circuit.cx(1, 2)
    return circuit


MAPS = {
    "z": z_feature_map(3),
    "zz": zz_feature_map(3, insert_barriers=True),
    "pauli": pauli_feature_map(3, paulis=["X", "YZ"]),
    "own": own_map(),
}


def draw(ansatz, seed=0):
    values = np.random.default_rng(seed).uniform(-3, 3, ansatz.num_parameters)
    return dict(zip(ansatz.parameters, values, strict=True))


def check_outputs(trained, observable, encoding, operator):
    assert encoding.parameters == trained.parameters
    for row in np.random.default_rng(1).uniform(-2, 2, (2, trained.num_parameters)):
        expected = DensityMatrix(trained.assign_parameters(row)).expectation_value(observable)
        found = DensityMatrix(encoding.assign_parameters(row)).expectation_value(operator)
        assert found == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize("name", MAPS)
@pytest.mark.parametrize("zero", [False, True])
def test_the_encoding_is_the_feature_map(name, zero):
    ansatz = efficient_su2(3, reps=2)
    weights = dict.fromkeys(ansatz.parameters, 0.0) if zero else draw(ansatz)
    unitary = Operator(ansatz.assign_parameters(weights))
    expected = SparsePauliOp.from_operator(unitary.adjoint() @ Operator(OBSERVABLE) @ unitary)
    circuit = MAPS[name].compose(ansatz)
    circuit.measure_all()
    for model, given in ((circuit, weights), (circuit.assign_parameters(weights), None)):
        encoding, operator = effective_observable(model, observable=OBSERVABLE, weights=given)
        assert encoding == MAPS[name] and encoding.data == MAPS[name].data
        assert Operator(operator) == unitary.adjoint() @ Operator(OBSERVABLE) @ unitary
        assert len(operator) == len(expected)


@pytest.mark.parametrize("name", MAPS)
@pytest.mark.parametrize("level", range(4))
def test_transpiled_circuits(name, level):
    ansatz = real_amplitudes(3, reps=2, entanglement="full")
    circuit, weights = MAPS[name].compose(ansatz), draw(ansatz, level)
    sizes = abs(effective_observable(circuit, observable=OBSERVABLE, weights=weights)[1].coeffs)
    for model, given in ((circuit, weights), (circuit.assign_parameters(weights), None)):
        routed = transpile(
            model,
            coupling_map=CouplingMap.from_line(5),
            basis_gates=["rz", "sx", "x", "cz"],
            initial_layout=[0, 4, 2],
            optimization_level=level,
            seed_transpiler=level,
        )
        encoding, operator = effective_observable(routed, observable=OBSERVABLE, weights=given)
        mapped = OBSERVABLE.apply_layout(routed.layout)
        check_outputs(routed.assign_parameters(given or {}), mapped, encoding, operator)
        if given and name != "own":  # no weight has stayed in the encoding
            assert abs(operator.coeffs).sum() == pytest.approx(sizes.sum())


def test_an_input_behind_a_weight_that_it_commutes_with():
    x, w, circuit = ParameterVector("x", 2), ParameterVector("w", 2), QuantumCircuit(2)
    circuit.rx(x[0], 0)
    circuit.ry(w[0], 0)
    circuit.swap(0, 1)
    circuit.x(0)
    circuit.ry(0.2 - 3 * x[1], 0)
    circuit.rzz(w[1], 0, 1)
    pairs = [effective_observable(circuit, observable="XY", weights=[v, 1]) for v in (0.4, 2)]
    assert pairs[0][0] == pairs[1][0]
    check_outputs(circuit.assign_parameters({w: [2, 1]}), SparsePauliOp("XY"), *pairs[1])


def test_wrapped_circuits_resets_and_inputs_that_do_nothing():
    ansatz = real_amplitudes(3, reps=1)
    inner, weights = zz_feature_map(3).compose(ansatz), draw(ansatz)
    circuit = QuantumCircuit(3)
    circuit.append(inner.to_gate(), range(3))
    circuit.reset(2)
    circuit.append(PauliEvolutionGate(SparsePauliOp("I"), Parameter("x[3]")), [0])
    trained = circuit.assign_parameters(weights)
    for model, given in ((circuit, weights), (trained, None)):
        pair = effective_observable(model, observable=OBSERVABLE, weights=given)
        check_outputs(trained, OBSERVABLE, *pair)


def test_without_inputs_the_encoding_is_empty():
    trained = real_amplitudes(3).assign_parameters(range(12))
    encoding, operator = effective_observable(trained, observable=OBSERVABLE)
    assert not encoding.data
    assert Operator(operator) == Operator(trained).adjoint() @ OBSERVABLE @ Operator(trained)


def test_a_wide_circuit_with_a_local_observable():
    ansatz = efficient_su2(80, reps=2, entanglement="pairwise")
    feature_map = z_feature_map(80)
    trained = feature_map.compose(ansatz).assign_parameters(draw(ansatz))
    encoding, operator = effective_observable(trained, observable="I" * 79 + "Z")
    assert encoding == feature_map
    assert np.linalg.norm(operator.coeffs) == pytest.approx(1)


@pytest.mark.parametrize("weights_first", [False, True])
def test_re_uploading_is_refused(weights_first):
    circuit = QuantumCircuit(2)
    feature_map = z_feature_map(2, reps=1)
    for prefix in "θφ":
        pair = [feature_map, real_amplitudes(2, reps=1, parameter_prefix=prefix)]
        for block in pair[::-1] if weights_first else pair:
            circuit.compose(block, inplace=True)
    weights = {p: 0.7 for p in circuit.parameters if p not in feature_map.parameters}
    for model, given in ((circuit, weights), (circuit.assign_parameters(weights), None)):
        with pytest.raises(MagicBoundsError, match="re-uploads: gate 'p'"):
            effective_observable(model, weights=given)


def test_other_refusals_name_the_fix():
    ansatz = efficient_su2(40)
    with pytest.raises(MagicBoundsError, match="weights="):
        effective_observable(ansatz)
    with pytest.raises(MagicBoundsError, match=r"too many Pauli terms.*budget="):
        effective_observable(ansatz, weights=draw(ansatz), budget=1e9)
    circuit = z_feature_map(2)
    circuit.append(PauliEvolutionGate(SparsePauliOp(["XX", "ZI"]), 0.3), [0, 1])
    with pytest.raises(MagicBoundsError, match="Transpile"):
        effective_observable(circuit, observable="ZI")
    fixed = transpile(circuit, basis_gates=["u", "cx"])
    check_outputs(fixed, SparsePauliOp("ZI"), *effective_observable(fixed, observable="ZI"))


def test_rotations_that_could_merge_across_an_input_count_once():
    circuit = QuantumCircuit(2)
    circuit.h(0)
    circuit.rz(0.5, 0)
    circuit.rz(Parameter("x"), 0)
    circuit.rz(0.3, 1)
    circuit.cx(0, 1)
    for angle in 0.2, 0.4:
        circuit.rz(angle, 0)
        circuit.cx(0, 1)
    observable = SparsePauliOp(["IX", "XX"], [1.0, 0.5])
    check_outputs(circuit, observable, *effective_observable(circuit, observable=observable))
