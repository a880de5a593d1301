"""Pruned models, run on the user's own primitives and on ``qiskit.quantum_info``."""

import pickle

import dill
import numpy as np
import pytest
from qiskit import QuantumCircuit, transpile
from qiskit.circuit import Parameter, ParameterVector
from qiskit.circuit.library import RZGate, real_amplitudes, zz_feature_map
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.quantum_info import SparsePauliOp, Statevector
from qiskit.transpiler import CouplingMap, generate_preset_pass_manager
from qiskit_aer.noise import NoiseModel, coherent_unitary_error
from qiskit_aer.primitives import EstimatorV2
from qiskit_machine_learning.algorithms import (
    VQC,
    VQR,
    NeuralNetworkClassifier,
)
from qiskit_machine_learning.neural_networks import EstimatorQNN, SamplerQNN
from scipy.optimize import least_squares
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.svm import SVC

from qiskit_magic_bounds import MagicBoundsError, analyze
from qiskit_magic_bounds.ml import TrainingMonitor, accelerate, certify, prune, restore
from tests.ml import tutorials
from tests.ml.pruned_models import (
    NEW_X,
    NEW_Y,
    X,
    Y,
    draw,
    hybrid,
    network,
    parts,
    settings,
    unfitted_vqc,
    vqc,
)


@pytest.fixture(scope="module")
def small():
    return prune(restore(vqc()), X, Y)


def outputs(circuit, label, rows):
    states = (Statevector(circuit.assign_parameters(row)) for row in rows)
    return np.array([state.expectation_value(SparsePauliOp(label)).real for state in states])


def non_clifford(circuit):
    angles = [float(a) for gate in circuit.data if not gate.is_parameterized() for a in gate.params]
    return np.count_nonzero(np.abs(np.sin(2 * np.array(angles))) > 1e-9)


def chosen(pruning):
    [row] = [row for row in pruning.rows() if row["chosen"]]
    return row


def fitted(qnn, rows=X, labels=Y):
    return accelerate(NeuralNetworkClassifier(qnn, **settings(qnn.num_weights))).fit(rows, labels)


def test_a_classifier_loses_most_of_its_circuit_and_keeps_its_score(small):
    assert type(small.model) is VQC and type(small.model.neural_network) is SamplerQNN
    assert small.model.score(X, Y) >= vqc().score(X, Y) - 0.01
    assert small.model.score(NEW_X, NEW_Y) >= vqc().score(NEW_X, NEW_Y) - 0.04
    assert non_clifford(small.circuit) <= 4 and small.circuit.num_nonlocal_gates() < 4


def test_the_circuit_and_the_parts_of_the_vqc_are_the_model(small):
    model, rows = small.model, X[:5]
    own = model.neural_network.forward(rows, model.weights) @ [1, -1]
    assert list(small.circuit.parameters) == list(vqc().feature_map.parameters)
    assert np.array_equal(small.weights, model.weights)
    whole = model.feature_map.compose(model.ansatz.assign_parameters(model.weights))
    bound = dict(zip(model.ansatz.parameters, model.weights, strict=True))
    for circuit in (small.circuit, whole, model.circuit.assign_parameters(bound)):
        assert outputs(circuit, "IIZ", rows) == pytest.approx(own, abs=1e-8)


def test_the_path_is_counted_as_qiskit_counts(small):
    first, row = small.rows()[0], chosen(small)
    assert (first["non_clifford"], first["two_qubit_gates"]) == (18, 4)
    assert first["training_error"] == pytest.approx(1 - vqc().score(X, Y))
    assert row["non_clifford"] == non_clifford(small.circuit)
    assert row["two_qubit_gates"] == small.circuit.num_nonlocal_gates()
    assert row["training_error"] == pytest.approx(1 - small.model.score(X, Y))
    assert row["magic"] == pytest.approx(analyze(small.circuit).magic.value)
    assert (small.rows()[-1]["non_clifford"], small.rows()[-1]["magic"]) == (0, 1)


def test_it_prints_plots_and_saves(small):
    text = " ".join(str(small).split())
    assert f"kept {non_clifford(small.circuit)} of 18 non-Clifford angles" in text
    assert "Pauli terms" in text and "operations" in text and "<table>" in small._repr_html_()
    _, angles, _, _, gates, *_ = small.plot().axes[0].lines
    assert list(angles.get_xdata()) == [row["non_clifford"] for row in small.rows()]
    assert list(gates.get_xdata()) == [row["two_qubit_gates"] for row in small.rows()]
    assert dill.loads(dill.dumps(small)).rows() == small.rows()


def test_the_model_is_not_changed_and_one_seed_gives_one_result(small):
    model = restore(vqc())
    weights, circuit = model.weights.copy(), model.circuit.copy()
    again = prune(model, X, Y)
    assert np.array_equal(model.weights, weights) and model.neural_network.circuit == circuit
    assert again.circuit == small.circuit
    assert again.model.neural_network.sampler is model.neural_network.sampler


def test_the_result_trains_on_its_own_primitive(small):
    qnn, step = small.model.neural_network, 1e-4 * np.eye(len(small.weights))[0]
    slope = (qnn.forward(X[:2], small.weights + step) - qnn.forward(X[:2], small.weights)) / 1e-4
    assert qnn.backward(X[:2], small.weights)[1][..., 0] == pytest.approx(slope, abs=1e-3)
    assert accelerate(small.model).fit(NEW_X, NEW_Y).score(NEW_X, NEW_Y) > 0.85


def test_a_monitored_model_can_be_pruned_and_fitted_again():
    model = unfitted_vqc()
    TrainingMonitor(model, X, Y)
    pruned = prune(model.fit(X, Y), X, Y).model.fit(X, Y)
    assert TrainingMonitor.of(pruned).history[-1].certificate.value == 1


@pytest.mark.parametrize("tolerance", [0, 0.1])
def test_a_bare_network_keeps_to_the_tolerance(tolerance):
    weights = fitted(qnn := network()).weights
    result = prune(qnn, X, Y, weights=weights, tolerance=tolerance)
    before = np.mean(np.sign(qnn.forward(X, weights)[:, 0]) != Y)
    assert pickle.loads(pickle.dumps(result)).circuit == result.circuit
    after = np.mean(np.sign(result.model.forward(X, result.weights)[:, 0]) != Y)
    assert after <= before + tolerance and len(result.weights) < 9


def test_a_model_without_any_magic_left_still_works():
    result = prune(vqc(), X, Y, tolerance=1)
    assert non_clifford(result.circuit) == result.circuit.num_nonlocal_gates() == 0
    assert result.circuit.num_parameters == 3
    model = restore(result.model).fit(X[:10], Y[:10])
    assert certify(model, X, Y, holdout=(NEW_X, NEW_Y)).holdout_error == pytest.approx(
        1 - model.score(NEW_X, NEW_Y)
    )


def test_a_regressors_tolerance_is_a_share_of_the_variance():
    labels = 0.2 * np.cos(2 * X[:, 0]) * np.sin(2 * X[:, 1])
    encoding, ansatz = parts()
    model = accelerate(VQR(feature_map=encoding, ansatz=ansatz, **settings())).fit(X, labels)
    result = prune(model, X, labels, tolerance=0.05)
    pruned = restore(result.model)
    assert pruned.score(X, labels) >= model.score(X, labels) - 0.05 and len(pruned.weights) < 9
    error = np.mean((pruned.predict(X)[:, 0] - labels) ** 2)
    assert chosen(result)["training_error"] == pytest.approx(error)


def test_a_regressor_with_two_outputs_and_labels_beyond_their_range():
    labels = 1.2 * np.cos(2 * X[:, :2])
    qnn = network(observables=[SparsePauliOp("IIZ"), SparsePauliOp("IZI")])
    fast = accelerate(qnn)
    fit = least_squares(lambda w: (fast.forward(X, w) - labels).ravel(), np.ones(18), max_nfev=30)
    result = prune(qnn, X, labels, weights=fit.x)
    error = ((result.model.forward(X, result.weights) - labels) ** 2).sum(axis=1).mean()
    assert error <= 2 * fit.cost / len(X) + 0.01 * labels.var(axis=0).sum()
    assert len(result.weights) < 5


def test_three_named_classes_in_a_pipeline():
    rows = 100 * X
    labels = np.array(["a", "b", "c"])[(X[:, 0] > 0.8) * (1 + (X[:, 1] > 0.8))]
    encoding, ansatz = parts()
    last = VQC(feature_map=encoding, ansatz=ansatz, output_shape=3, **settings())
    model = accelerate(make_pipeline(MinMaxScaler((0, 1.5)), last)).fit(rows, labels)
    pruned = prune(model, rows, labels).model
    assert pruned.score(rows, labels) >= model.score(rows, labels) - 0.01
    assert len(pruned[-1].weights) < 12 and len(model[-1].weights) == 18


def test_many_rows_are_all_judged():
    rows, labels = draw(1500, 2)
    result = prune(vqc(), rows, labels)
    assert chosen(result)["training_error"] == pytest.approx(1 - result.model.score(rows, labels))
    assert result.model.score(rows, labels) >= vqc().score(rows, labels) - 0.01


def test_each_weight_is_fixed_where_its_own_gates_are_clifford():
    x, w = Parameter("x"), ParameterVector("w", 5)
    circuit = QuantumCircuit(2)
    circuit.ry(w[0] * x, 0)
    circuit.rx(2 * w[1] + 0.3, 0)
    circuit.h(1)
    circuit.cry(w[2], 1, 0)
    circuit.ry(w[3] * x + w[4], 0)
    qnn = EstimatorQNN(
        circuit=circuit, observables=SparsePauliOp("IZ"), input_params=[x], weight_params=w
    )
    rows, values = X[:, :1], [1.7, np.pi / 2 - 0.14, 0.02, 0.01, 1.58]
    labels = qnn.forward(rows, values)[:, 0]
    result = prune(qnn, rows, labels, weights=values)
    assert result.model.weight_params in ([w[0]], [w[3]])
    assert non_clifford(result.circuit) == result.circuit.num_nonlocal_gates() == 0
    assert np.mean((outputs(result.circuit, "IZ", rows) - labels) ** 2) <= 0.01 * labels.var()
    assert "Pauli terms" in str(result) or "re-uploads" in str(result)


def test_the_encoding_loses_gates_and_keeps_its_inputs():
    circuits = zz_feature_map(3, reps=1), real_amplitudes(3, reps=2)
    labels = np.where(X[:, 0] > 0.8, 1, -1)
    model = fitted(network(circuits=circuits), X, labels)
    result = prune(model, X, labels)
    assert result.circuit.num_nonlocal_gates() <= 2 and result.circuit.num_parameters == 3
    assert np.mean(np.sign(outputs(result.circuit, "ZZZ", X)) == labels) >= model.score(X, labels)


def test_on_a_device_gates_count_as_routed():
    line = GenericBackendV2(5, coupling_map=CouplingMap.from_line(5), seed=0)
    model = fitted(network(circuits=(zz_feature_map(3, reps=1), real_amplitudes(3, "full", 1))))
    result = prune(model, X, Y, backend=line, seed=3)
    routed = transpile(result.circuit, line, optimization_level=2, seed_transpiler=3)
    assert chosen(result)["two_qubit_gates"] == routed.num_nonlocal_gates() < 5
    assert result.rows()[0]["two_qubit_gates"] > model.neural_network.circuit.num_nonlocal_gates()


def test_a_transpiled_network_keeps_its_layout_and_its_basis():
    line = GenericBackendV2(5, coupling_map=CouplingMap.from_line(5), seed=0)
    encoding, ansatz = parts()
    manager = generate_preset_pass_manager(1, line, initial_layout=[4, 3, 2])
    circuit = manager.run(encoding.compose(ansatz))
    names = {"input_params": encoding.parameters, "weight_params": ansatz.parameters}
    model = fitted(SamplerQNN(circuit=circuit, interpret=lambda k: k & 1, output_shape=2, **names))
    result = prune(model, X, Y)
    assert result.circuit.layout.final_index_layout() == [4, 3, 2]
    assert set(result.circuit.count_ops()) <= {*line.operation_names, "barrier"}
    assert restore(result.model).score(X, Y) >= model.score(X, Y) - 0.01


def test_the_tolerance_holds_under_a_noise_model_that_training_made_up_for():
    noise = NoiseModel()
    noise.add_all_qubit_quantum_error(coherent_unitary_error(RZGate(1.2).to_matrix()), "p")
    estimator = EstimatorV2(options={"backend_options": {"noise_model": noise}})
    model = fitted(network(estimator=estimator, default_precision=0))
    assert prune(model, X, Y).model.score(X, Y) >= model.score(X, Y) - 0.01


def test_a_hybrid_module_keeps_its_classical_layers():
    torch = pytest.importorskip("torch")
    module, labels = restore(hybrid()), 1 * (Y > 0)
    result = prune(module, X, labels)
    rows = torch.tensor(X, dtype=torch.float32)
    errors = [np.mean(m(rows).argmax(1).numpy() != labels) for m in (module, result.model)]
    assert errors[1] <= errors[0] + 0.01
    assert chosen(result)["training_error"] == pytest.approx(errors[1])
    assert len(result.model[1].weight) < 9 and len(module[1].weight) == 18
    assert torch.equal(result.model[2].weight, module[2].weight)
    result.model(rows[:2]).sum().backward()
    assert result.model[0].weight.grad.any() and result.model[1].weight.grad.any()


@pytest.mark.parametrize(
    "name", ["02 sampler", "02 vqr", "05 sampler", "05 regressor", "10 sampler"]
)
def test_the_models_of_qiskits_tutorials(name):
    build, _, labels = tutorials.TUTORIALS[name]
    model, rng = build(), np.random.default_rng(0)
    qnn = tutorials.qnn_of(model)
    rows, weights = rng.random((30, qnn.num_inputs)), rng.random(qnn.num_weights)
    labels = np.resize(labels or range(qnn.output_shape[0]), 30)
    result = prune(model, rows, labels, weights=weights)
    assert type(result.model) is type(model) and len(result.weights) <= len(weights)
    certificate = certify(accelerate(result.model), rows, labels, weights=result.weights)
    assert certificate.training_error == pytest.approx(chosen(result)["training_error"], abs=1e-5)


def test_an_autoencoder_without_labels():
    qnn, rng = tutorials.autoencoder(digits=False), np.random.default_rng(0)
    rows, weights = np.zeros((1, 0)), rng.random(qnn.num_weights)
    result = prune(qnn, rows, None, weights=weights)
    loss = result.model.forward(None, result.weights)[0, 1]
    assert loss <= qnn.forward(None, weights)[0, 1] + 0.01
    assert result.circuit.count_ops().get("cx", 0) < 10


class OwnRule(NeuralNetworkClassifier):
    def predict(self, rows):
        return -super().predict(rows)


@pytest.mark.parametrize(
    ("model", "keywords", "message"),
    [
        (unfitted_vqc, {}, "is not fitted"),
        (network, {}, "as weights="),
        (network, {"weights": [1.0]}, "has 18 weights"),
        (SVC, {}, "no Qiskit network"),
        (lambda: OwnRule(network()), {}, "its own forward"),
        (vqc, {"tolerance": -1}, "at least 0"),
        (vqc, {"tolerance": np.nan}, "at least 0"),
        (vqc, {"seed": 0.5}, "seed"),
        (vqc, {"backend": "ibm_x"}, "Pass a BackendV2"),
        (vqc, {"backend": GenericBackendV2(2)}, "cannot be routed"),
        (vqc, {"X": X[:, :2]}, "has 3 inputs"),
        (vqc, {"y": Y[:5]}, "90 samples"),
        (vqc, {"y": None}, "90 samples"),
    ],
)
def test_bad_input_is_named(model, keywords, message):
    with pytest.raises(MagicBoundsError, match=message):
        prune(model(), **{"X": X, "y": Y} | keywords)
