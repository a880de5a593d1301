"""Accelerated networks, and the models on them, against Qiskit Machine Learning and Aer."""

import copy
import io
import pickle
import re

import dill
import numpy as np
import pytest
from qiskit import ClassicalRegister, QuantumCircuit, transpile
from qiskit.circuit import ParameterVector
from qiskit.circuit.library import PauliEvolutionGate, real_amplitudes, zz_feature_map
from qiskit.primitives import StatevectorEstimator, StatevectorSampler
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.quantum_info import SparsePauliOp
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, ReadoutError, amplitude_damping_error, depolarizing_error
from qiskit_aer.primitives import EstimatorV2, SamplerV2
from qiskit_machine_learning.algorithms import VQC, VQR, NeuralNetworkClassifier
from qiskit_machine_learning.circuit.library import raw_feature_vector
from qiskit_machine_learning.neural_networks import EffectiveDimension, EstimatorQNN, SamplerQNN
from qiskit_machine_learning.optimizers import L_BFGS_B
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

from qiskit_magic_bounds import MagicBoundsError
from qiskit_magic_bounds.ml import (
    Accelerated,
    TrainingMonitor,
    accelerate,
    certify,
    check_qnn,
    restore,
)
from qiskit_magic_bounds.ml.reading.tables import to_numpy
from qiskit_magic_bounds.simulate.simulator import Simulator

X = np.random.default_rng(0).uniform(0, 1, (12, 2))
Y = (X[:, 0] > 0.5).astype(int)
W = np.array([0.3, -1.1, 2.0, 0.7])
MAP, ANSATZ = zz_feature_map(2, reps=1), real_amplitudes(2, reps=1)
CIRCUIT = MAP.compose(ANSATZ)
OBSERVABLES = [SparsePauliOp(["ZZ", "XI"], [1, 0.5]), SparsePauliOp("IX")]


def parity(outcome):
    return outcome.bit_count() % 2


def network(kind=EstimatorQNN, circuit=CIRCUIT, **options):
    """Inputs and weights are in another order than the circuit's."""
    order = {
        "input_params": list(MAP.parameters)[::-1],
        "weight_params": [ANSATZ.parameters[j] for j in (1, 2, 3, 0)],
    }
    return kind(circuit=circuit, **order | options)


def vqc(**options):
    defaults = {"optimizer": L_BFGS_B(maxiter=3), "initial_point": W}
    return VQC(feature_map=MAP, ansatz=ANSATZ, **defaults | options)


def assert_same(ours, theirs):
    assert type(ours) is type(theirs)
    if theirs is not None:
        assert ours.shape == theirs.shape
        np.testing.assert_allclose(to_numpy(ours), to_numpy(theirs), atol=1e-8, rtol=0)


def assert_agree(fast, qnn, rows=X[:2], weights=W):
    assert_same(fast.forward(rows, weights), qnn.forward(rows, weights))
    for pair in zip(fast.backward(rows, weights), qnn.backward(rows, weights), strict=True):
        assert_same(*pair)


def differences(function, point):
    steps = 1e-5 * np.eye(len(point))
    return np.stack([(function(point + h) - function(point - h)) / 2e-5 for h in steps], axis=-1)


@pytest.mark.parametrize("input_gradients", [False, True])
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (EstimatorQNN, {"observables": OBSERVABLES}),
        (SamplerQNN, {}),
        (SamplerQNN, {"interpret": parity, "output_shape": 3}),
        (SamplerQNN, {"interpret": lambda k: (k & 1, k >> 1), "output_shape": (2, 2)}),
        (SamplerQNN, {"interpret": parity, "output_shape": 2, "sparse": True}),
    ],
)
def test_values_and_gradients_are_the_originals(kind, options, input_gradients):
    qnn = network(kind, input_gradients=input_gradients, **options)
    fast = accelerate(qnn)
    assert isinstance(fast, kind)
    assert type(qnn) is kind
    for rows in (X[:2], X[0], X[:2].reshape(2, 1, 2)):
        assert_agree(fast, qnn, rows)


@pytest.mark.parametrize("kind", [EstimatorQNN, SamplerQNN])
def test_networks_without_inputs_or_weights(kind):
    qnn = kind(circuit=ANSATZ, weight_params=ANSATZ.parameters)
    assert_agree(accelerate(qnn), qnn, None)
    assert_agree(accelerate(qnn), qnn, np.zeros((3, 0)))
    for input_gradients in (False, True):
        circuit = MAP.compose(ANSATZ.assign_parameters(W))
        qnn = kind(circuit=circuit, input_params=MAP.parameters, input_gradients=input_gradients)
        assert_agree(accelerate(qnn), qnn, weights=None)


def test_a_transpiled_sampler_reads_its_layout():
    device = GenericBackendV2(4, seed=0)
    circuit = transpile(CIRCUIT, device, initial_layout=[3, 1], optimization_level=1)
    qnn = network(SamplerQNN, circuit)
    assert_same(accelerate(qnn).forward(X, W), qnn.forward(X, W))
    assert_agree(accelerate(qnn), network(SamplerQNN))


def test_raw_feature_vector_has_weight_gradients():
    encoding = raw_feature_vector(4)
    options = {"circuit": encoding.compose(ANSATZ), "input_params": encoding.parameters}
    qnn, rows = EstimatorQNN(**options, weight_params=ANSATZ.parameters), X.reshape(-1, 4)[:2]
    slopes = differences(lambda weights: qnn.forward(rows, weights), W)
    np.testing.assert_allclose(accelerate(qnn).backward(rows, W)[1], slopes, atol=1e-8)
    qnn.input_gradients = True
    with pytest.raises(MagicBoundsError, match="input_gradients=False"):
        accelerate(qnn)


def test_an_evolution_runs_as_on_the_originals_primitive():
    circuit = CIRCUIT.copy()
    circuit.append(PauliEvolutionGate(SparsePauliOp(["XI", "ZZ"]), ANSATZ.parameters[0]), [0, 1])
    exact, formula = network(SamplerQNN, circuit), network(SamplerQNN, circuit.decompose())
    assert abs(exact.forward(X, W) - formula.forward(X, W)).max() > 1e-3
    for qnn in (exact, formula):
        assert_same(accelerate(qnn).forward(X, W), qnn.forward(X, W))
    with pytest.raises(MagicBoundsError, match="Decompose"):
        accelerate(network(SamplerQNN, circuit, sampler=SamplerV2()))


def noise_model():
    model = NoiseModel()
    model.add_all_qubit_quantum_error(depolarizing_error(0.1, 2), "cx")
    model.add_all_qubit_quantum_error(amplitude_damping_error(0.2), "ry")
    model.add_readout_error(ReadoutError([[0.9, 0.1], [0.3, 0.7]]), [0])
    return model


def aer_options():
    return {"backend_options": {"noise_model": noise_model(), "method": "density_matrix"}}


def test_an_estimators_noise_is_exact():
    estimator = EstimatorV2(options=aer_options())
    qnn = network(estimator=estimator, observables=OBSERVABLES, default_precision=0)
    fast = accelerate(qnn)
    assert_same(fast.forward(X, W), qnn.forward(X, W))
    assert abs(fast.forward(X, W) - network(observables=OBSERVABLES).forward(X, W)).max() > 0.05
    slopes = differences(lambda weights: qnn.forward(X[:2], weights), W)
    np.testing.assert_allclose(fast.backward(X[:2], W)[1], slopes, atol=1e-8)


def test_a_samplers_noise_includes_its_readout_errors():
    qnn = network(SamplerQNN, sampler=SamplerV2(options=aer_options()))
    values = dict(zip([*qnn.input_params, *qnn.weight_params], [*X[0], *W], strict=True))
    circuit = CIRCUIT.assign_parameters(values)
    circuit.save_probabilities()
    result = AerSimulator(**aer_options()["backend_options"]).run(circuit).result()
    expected = result.data()["probabilities"] @ np.kron(np.eye(2), [[0.9, 0.1], [0.3, 0.7]])
    np.testing.assert_allclose(accelerate(qnn).forward(X[0], W)[0], expected, atol=1e-8)


def test_shots_are_not_drawn_and_the_results_say_so():
    fast = accelerate(vqc(sampler=StatevectorSampler(default_shots=64, seed=1))).fit(X, Y)
    assert_same(fast.predict_proba(X), vqc().neural_network.forward(X, fast.weights))
    assert any("64 shots" in line for line in certify(fast, X, Y).assumptions)
    codes = {finding.code for finding in check_qnn(fast, X, Y).findings}
    assert "accelerated" in codes
    assert not codes & {"custom_forward", "noisy_outputs"}
    shots = restore(fast).predict_proba(X) * 64
    np.testing.assert_allclose(shots, shots.round())
    qnn = network(estimator=StatevectorEstimator())
    assert_same(accelerate(qnn).forward(X, W), network().forward(X, W))


def test_probabilities_are_never_negative():
    rows = np.random.default_rng(0).integers(0, 4, (200, 2)) * np.pi / 2
    fast = accelerate(network(SamplerQNN))
    assert fast.forward(rows, np.array([1, 0, 0, 0]) * np.pi / 2).min() == 0


def test_fit_and_restore():
    class Log:
        def __init__(self):
            self.losses = []

        def record(self, weights, loss):
            self.losses.append(loss)

    log = Log()
    model = vqc(callback=log.record)
    fast = accelerate(model).fit(X[:6], Y[:6])
    losses, log.losses = log.losses, []
    with pytest.raises(Exception, match="not been fitted"):
        model.predict(X)
    np.testing.assert_allclose(model.fit(X[:6], Y[:6]).weights, fast.weights, atol=1e-6)
    np.testing.assert_allclose(losses, log.losses, atol=1e-6)
    trained = restore(accelerate(fast))
    assert type(trained.neural_network) is SamplerQNN
    assert isinstance(fast.neural_network, Accelerated)
    assert_same(trained.predict_proba(X), fast.predict_proba(X))


def test_later_changes_are_followed_and_stay_in_the_copy():
    qnn = network(SamplerQNN)
    fast = accelerate(qnn)
    shallow = copy.copy(fast)
    fast.set_interpret(parity, 2)
    fast.input_gradients = True
    assert_agree(fast, network(SamplerQNN, interpret=parity, output_shape=2, input_gradients=True))
    assert_agree(shallow, qnn)
    fast.sampler = SamplerV2(options=aer_options())
    assert (
        abs(fast.forward(X, W) - restore(shallow).forward(X, W) @ np.eye(2)[[0, 1, 1, 0]]).max()
        > 0.01
    )


def test_rows_are_found_by_value_and_large_sets_stay_warm(monkeypatch):
    qnn = network()
    fast, rows = accelerate(qnn), X.copy()
    fast.forward(rows, W)
    rows[3] += 1
    assert_same(fast.forward(rows, W), qnn.forward(rows, W))
    built, on = [], Simulator.on
    monkeypatch.setattr(
        Simulator, "on", lambda self, data: built.append(len(data)) or on(self, data)
    )
    rng = np.random.default_rng(1)
    training, validation = rng.random((100, 2)), rng.random((60, 2))
    for _ in range(5):
        for some in (training, validation, *rng.random((10, 4, 2))):
            fast.forward(some, W)
    assert (built.count(100), built.count(60)) == (1, 1)
    for some in rng.random((8, 200, 2)):
        fast.forward(some, W)
    fast.forward(training, W)
    assert built.count(100) == 2


@pytest.mark.parametrize(
    ("rows", "weights", "message"),
    [(X * np.nan, W, "NaN"), (X, W * np.inf, "NaN"), (None, W, "2 inputs"), (X, None, "4 weights")],
)
def test_bad_arguments_are_refused(rows, weights, message):
    with pytest.raises(MagicBoundsError, match=message):
        accelerate(network()).forward(rows, weights)


class Named(EstimatorQNN):
    def describe(self):
        return f"{self.num_weights} weights"


def test_a_subclass_is_kept_through_every_way_of_saving():
    fast = accelerate(network(Named))
    size = len(pickle.dumps(fast))
    expected = fast.forward(X, W)
    assert len(pickle.dumps(fast)) == size
    for library in (pickle, dill):
        saved = library.dumps(fast)
        assert set(re.findall(rb"qiskit_magic_bounds[\w.]*", saved)) == {b"qiskit_magic_bounds.ml"}
        for twin in (library.loads(saved), copy.deepcopy(fast), clone(fast, safe=False)):
            assert isinstance(twin, Accelerated)
            assert twin.describe() == "4 weights"
            assert_same(twin.forward(X, W), expected)
    assert type(restore(fast)) is Named
    assert vars(restore(fast)).keys() == vars(network(Named)).keys()


def test_the_monitor_and_a_saved_model(tmp_path):
    fast = accelerate(vqc())
    monitor = TrainingMonitor(fast, X, Y)
    fast.fit(X, Y).to_dill(tmp_path / "model")
    assert monitor.history[-1].loss < monitor.history[0].loss
    loaded = VQC.from_dill(tmp_path / "model")
    assert_same(loaded.predict_proba(X), restore(fast).predict_proba(X))
    assert certify(loaded, X, Y).error_bound == certify(restore(fast), X, Y).error_bound


def test_regressors_pipelines_and_the_effective_dimension():
    model = VQR(feature_map=MAP, ansatz=ANSATZ, optimizer=L_BFGS_B(maxiter=3), initial_point=W)
    fast = accelerate(model).fit(X, X[:, 0])
    assert_same(fast.predict(X), restore(fast).predict(X))
    classifier = NeuralNetworkClassifier(network(), optimizer=L_BFGS_B(maxiter=3), initial_point=W)
    pipeline = accelerate(make_pipeline(MinMaxScaler(), classifier)).fit(X, 2 * Y - 1)
    assert isinstance(pipeline[-1].neural_network, Accelerated)
    assert_same(restore(pipeline)[-1].predict_proba(X), pipeline[-1].predict_proba(X))
    qnn = network(SamplerQNN)
    ours, theirs = (
        EffectiveDimension(each, np.array([W, -W]), X[:2]).get_effective_dimension(1000)
        for each in (accelerate(qnn), qnn)
    )
    assert ours == pytest.approx(theirs)


def test_a_hybrid_module_trains_as_the_original():
    torch = pytest.importorskip("torch")
    from qiskit_machine_learning.connectors import TorchConnector

    torch.manual_seed(0)
    first = TorchConnector(network(observables=OBSERVABLES, input_gradients=True))
    second = TorchConnector(
        network(SamplerQNN, interpret=parity, output_shape=2, input_gradients=True)
    )
    module = torch.nn.Sequential(torch.nn.Linear(2, 2), first, second)
    torch.save(accelerate(module), file := io.BytesIO())
    fast = torch.load(io.BytesIO(file.getvalue()), weights_only=False)
    assert all(isinstance(layer.neural_network, Accelerated) for layer in fast[1:])
    for each in (module, fast):
        optimizer = torch.optim.SGD(each.parameters(), lr=1)
        each(torch.tensor(X[:2], dtype=torch.float))[:, 0].sum().backward()
        optimizer.step()
    for ours, theirs in zip(restore(fast).parameters(), module.parameters(), strict=True):
        torch.testing.assert_close(ours, theirs)


@pytest.mark.parametrize(
    "rows", [X[:3], X[0], X[:3].round().astype(int)], ids=["table", "row", "int"]
)
@pytest.mark.parametrize(
    "make",
    [
        lambda: network(observables=OBSERVABLES, input_gradients=True),
        lambda: network(observables=OBSERVABLES),
        lambda: network(SamplerQNN, input_gradients=True),
        lambda: network(SamplerQNN, interpret=lambda k: (k % 2, k // 2), output_shape=(2, 2)),
    ],
)
def test_a_connector_takes_one_backward_pass(make, rows, monkeypatch):
    torch = pytest.importorskip("torch")
    from qiskit_machine_learning.connectors import TorchConnector

    slow = TorchConnector(make(), W)
    fast, found = accelerate(slow), []
    monkeypatch.setattr(Simulator, "jacobian", None)
    for module in (fast, slow):
        x = torch.tensor(rows, requires_grad=rows.dtype == float)
        # The original has no derivatives for one row with a table of outputs.
        outputs = module(x if module is fast else torch.atleast_2d(x))
        assert outputs.dtype == torch.float
        (outputs.ravel() * torch.arange(outputs.numel()).cos()).sum().backward()
        found.append((outputs.ravel(), module.weight.grad, x.grad))
    torch.testing.assert_close(*found)
    assert fast(torch.tensor(rows)).shape == slow(torch.tensor(rows)).shape
    assert type(restore(fast)) is TorchConnector


def test_a_connector_keeps_its_own_forward_and_its_shots():
    torch = pytest.importorskip("torch")
    from qiskit_machine_learning.connectors import TorchConnector

    class Doubled(TorchConnector):
        def forward(self, input_data=None):
            return 2 * super().forward(input_data)

    rows, doubled = torch.tensor(X[:1].repeat(8, axis=0)), Doubled(network(), W)
    torch.testing.assert_close(accelerate(doubled)(rows), doubled(rows))
    drawn, gradients = accelerate(TorchConnector(network(), W), shots=4, seed=0), []
    for _ in range(2):
        outputs = drawn(rows)
        gradients += torch.autograd.grad(outputs.sum(), drawn.weight)
    assert outputs.std() > 0.1 and not torch.allclose(*gradients)


def test_rows_with_the_same_bytes_are_told_apart():
    fast = accelerate(network())
    assert len(fast.forward(np.zeros((1, 2)), W)) == 1
    assert len(fast.forward(np.zeros((2, 2), np.float32), W)) == 2


class Scaled(EstimatorQNN):
    def forward(self, input_data, weights):
        return 2 * super().forward(input_data, weights)


class Clipped(EstimatorQNN):
    def backward(self, input_data, weights):
        return None, super().backward(input_data, weights)[1].clip(-0.1, 0.1)


class OwnEstimator(StatevectorEstimator):
    pass


def pooled():
    circuit = CIRCUIT.copy()
    circuit.add_register(ClassicalRegister(2, "c"))
    circuit.measure([0, 1], [0, 1])
    return network(SamplerQNN, circuit)


def misread():
    measured = CIRCUIT.measure_all(inplace=False)
    device = GenericBackendV2(4, seed=0)
    return network(SamplerQNN, transpile(measured, device, initial_layout=[2, 3]))


def wide(kind, width, reps, **options):
    circuit, x = QuantumCircuit(width), ParameterVector("x", width)
    for qubit in range(width):
        circuit.ry(x[qubit], qubit)
    ansatz = real_amplitudes(width, reps=reps, entanglement="full" if reps > 1 else "linear")
    circuit.compose(ansatz, inplace=True)
    return kind(circuit=circuit, input_params=x, weight_params=ansatz.parameters, **options)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: network(Scaled), r"its own forward\(\)"),
        (lambda: network(Clipped), r"its own backward\(\)"),
        (lambda: network(estimator=OwnEstimator()), "cannot read the noise"),
        (lambda: network(circuit=CIRCUIT.measure_all(inplace=False)), "holds measurements"),
        (lambda: network(SamplerQNN, interpret=int, output_shape=3), "outside output_shape"),
        (pooled, "average over the batch"),
        (misread, "wrong qubits"),
        (lambda: wide(SamplerQNN, 18, 1, interpret=parity, output_shape=2), "every outcome"),
        (lambda: wide(EstimatorQNN, 32, 8), "reach"),
        (MinMaxScaler, "no quantum network or kernel"),
    ],
)
def test_what_cannot_be_reproduced_is_refused(build, message):
    with pytest.raises(MagicBoundsError, match=message):
        accelerate(build())


def test_a_wide_vqc_with_the_default_interpret():
    interpret = VQC(2).interpret
    fast = accelerate(wide(SamplerQNN, 30, 1, interpret=interpret, output_shape=2))
    rows, weights = np.full((1, 30), 0.4), np.zeros(60)
    np.testing.assert_allclose(fast.forward(rows, weights), [[np.cos(0.2) ** 2, np.sin(0.2) ** 2]])
