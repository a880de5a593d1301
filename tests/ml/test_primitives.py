"""The noise of each primitive, against what the primitive itself returns."""

import numpy as np
import pytest
from qiskit import QuantumCircuit, transpile
from qiskit.circuit import Parameter, ParameterVector
from qiskit.primitives import BackendEstimatorV2, BackendSamplerV2, StatevectorSampler
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.quantum_info import SparsePauliOp, random_unitary
from qiskit_aer import AerSimulator, noise
from qiskit_aer.primitives import EstimatorV2, SamplerV2
from qiskit_machine_learning.neural_networks import EstimatorQNN, SamplerQNN

from qiskit_magic_bounds import MagicBoundsError
from qiskit_magic_bounds.ml import check_qnn
from qiskit_magic_bounds.ml.reading.live_weights import weight_code
from qiskit_magic_bounds.ml.reading.primitive_noise import read_primitive
from qiskit_magic_bounds.ml.reading.qnn import read_network
from tests.ml.tutorials import parity, ra

pytestmark = [
    pytest.mark.filterwarnings("ignore:.*no effect in local testing mode"),
    pytest.mark.filterwarnings("ignore::DeprecationWarning"),
]

X, W = Parameter("x"), ParameterVector("w", 2)
ROWS, WEIGHTS = np.array([[0.4], [2.0]]), np.array([0.9, -0.6])
MIXED = [SparsePauliOp(["XY", "ZI", "IX", "YZ"], [1, 0.5, -0.5, 0.5]), SparsePauliOp("YY")]


def circuit():
    built = QuantumCircuit(2)
    built.ry(X, 0)
    built.rx(W[0], 1)
    built.cx(0, 1)
    built.ry(W[1], 0)
    return built


def errors():
    model = noise.NoiseModel()
    for seed, gate in enumerate(["h", "sdg", "sx", "u2", "u", "measure"]):
        turn = noise.coherent_unitary_error(random_unitary(2, seed=seed).power(0.2).data)
        model.add_all_qubit_quantum_error(turn.compose(noise.amplitude_damping_error(0.1)), gate)
    model.add_all_qubit_quantum_error(noise.depolarizing_error(0.1, 2), "cx")
    model.add_readout_error([[0.95, 0.05], [0.25, 0.75]], [0])
    model.add_readout_error([[0.8, 0.2], [0.0, 1.0]], [1])
    return model


def estimating(estimator, observables=MIXED, built=None):
    options = {"input_params": [X], "weight_params": W, "default_precision": 0.005}
    built = circuit() if built is None else built
    return EstimatorQNN(circuit=built, observables=observables, estimator=estimator, **options)


def sampling(sampler, built=None):
    options = {"input_params": [X], "weight_params": W, "interpret": parity, "output_shape": 2}
    return SamplerQNN(circuit=circuit() if built is None else built, sampler=sampler, **options)


def assert_read_right(qnn, tolerance=0.025):
    network = read_network(qnn)
    noisy, ideal = (network.simulator(ROWS, 1e9, noiseless=flag) for flag in (False, True))
    own = qnn.forward(ROWS, WEIGHTS)
    assert noisy.values(WEIGHTS) == pytest.approx(own, abs=tolerance)
    assert ideal.values(WEIGHTS) != pytest.approx(own, abs=tolerance)
    return ideal.values(WEIGHTS)


def messages(qnn):
    return " ".join(f.message for f in check_qnn(qnn).findings if f.code == "unread_noise")


def runtime(kind):
    """Give Runtime's primitive that has ``options.simulator.noise_model``."""
    return getattr(pytest.importorskip(f"qiskit_ibm_runtime.{kind.lower()}"), f"{kind}V2")


@pytest.mark.parametrize("basis", [None, ["rz", "sx", "cx", "ry", "rx"]])
@pytest.mark.parametrize("observables", [MIXED, [SparsePauliOp(["XY", "IY"])], SparsePauliOp("ZZ")])
def test_an_estimator_that_measures(observables, basis):
    options = {"basis_gates": basis} if basis else {}
    backend = AerSimulator(noise_model=errors(), **options)
    estimator = BackendEstimatorV2(backend=backend, options={"seed_simulator": 1})
    ideal = assert_read_right(estimating(estimator, observables))
    assert ideal == pytest.approx(estimating(None, observables).forward(ROWS, WEIGHTS))


@pytest.mark.parametrize("measures", [False, True])
def test_an_estimator_on_a_circuit_with_measurements(measures):
    built, backend = circuit(), AerSimulator(noise_model=errors(), method="density_matrix")
    built.measure_all()
    if measures:
        estimator = BackendEstimatorV2(backend=backend, options={"seed_simulator": 1})
    else:
        options = {"run_options": {"shots": 4000, "seed_simulator": 1}}
        estimator = EstimatorV2.from_backend(backend, options=options)
    qnn = estimating(estimator, [SparsePauliOp(["ZZ", "IX"])], built)
    qnn._default_precision = 0.015
    assert_read_right(qnn, 0.06)


def test_a_wide_observable_keeps_its_readout_errors_or_names_them():
    model = noise.NoiseModel()
    model.add_all_qubit_readout_error([[0.99, 0.01], [0.1, 0.9]])
    estimator, ansatz = BackendEstimatorV2(backend=AerSimulator(noise_model=model)), ra(16, 0)

    def network(*labels):
        options = {"input_params": [], "weight_params": ansatz.parameters, "estimator": estimator}
        return read_network(
            EstimatorQNN(circuit=ansatz, observables=SparsePauliOp(labels), **options)
        )

    assert network("Z" * 16).noise.model is model
    both = network("Z" * 16, "X" * 16)
    assert both.noise.unread and both.simulator(np.zeros((1, 0)), 1e9) is None


def test_a_weight_that_only_readout_errors_reveal_is_coded():
    built = QuantumCircuit(2)
    built.ry(X + W[1], 1)
    built.ry(W[0], 0)
    built.cx(0, 1)
    model = noise.NoiseModel()
    model.add_all_qubit_readout_error([[1, 0], [0.3, 0.7]])
    noisy = SamplerV2(options={"backend_options": {"noise_model": model}})
    assert check_qnn(sampling(None, built)).dead_weights == [0]
    assert check_qnn(sampling(noisy, built)).dead_weights == []
    assert weight_code(read_network(sampling(noisy, built))).live.tolist() == [0, 1]


def test_a_noisy_circuit_out_of_reach_is_not_replaced():
    model, ansatz = noise.NoiseModel(), ra(12, 6)
    model.add_all_qubit_quantum_error(noise.amplitude_damping_error(0.1), "ry")
    estimator = EstimatorV2(options={"backend_options": {"noise_model": model}})
    options = {"input_params": [], "weight_params": ansatz.parameters, "estimator": estimator}
    network, rows = read_network(EstimatorQNN(circuit=ansatz, **options)), np.zeros((1, 0))
    assert network.simulator(rows, 1e8) is None
    assert network.simulator(rows, 1e8, noiseless=True) is not None


def test_a_fake_device_is_read_before_and_after_its_first_run():
    backend = GenericBackendV2(2, seed=0)
    for properties in backend.target["measure"].values():
        properties.error = 0.1
    built = transpile(circuit(), backend, initial_layout=[0, 1], seed_transpiler=0)
    qnn = estimating(
        BackendEstimatorV2(backend=backend, options={"seed_simulator": 1}), built=built
    )
    assert not messages(qnn) and backend.options.noise_model is None
    assert_read_right(qnn)
    backend.set_options(noise_model=errors())
    assert_read_right(qnn)
    assert "lacks the gates ['rx', 'ry']" in messages(estimating(qnn.estimator))


def test_noise_in_the_options_of_runtime():
    simulator = {"noise_model": errors(), "seed_simulator": 1}
    options = {"simulator": simulator, "default_shots": 20_000}
    sampler = runtime("Sampler")(mode=AerSimulator(), options=options)
    assert_read_right(sampling(sampler), 0.012)
    assert read_primitive(sampler).repeats and read_primitive(sampler).shots == 20_000
    qnn = estimating(runtime("Estimator")(mode=AerSimulator(), options={"simulator": simulator}))
    assert "ignores options.simulator.noise_model" in messages(qnn)
    outputs = read_network(qnn).simulator(ROWS, 1e9).values(WEIGHTS)
    assert outputs == pytest.approx(qnn.forward(ROWS, WEIGHTS), abs=0.025)


def test_runtime_on_a_fake_device():
    module = pytest.importorskip("qiskit_ibm_runtime")
    backend = pytest.importorskip("qiskit_ibm_runtime.fake_provider").FakeManilaV2()
    built = transpile(circuit(), backend, initial_layout=[1, 2], seed_transpiler=0)
    seeded = {"simulator": {"seed_simulator": 1}}
    observables = [observable.apply_layout(built.layout) for observable in MIXED]
    estimator = runtime("Estimator")(mode=backend, options=seeded)
    assert_read_right(estimating(estimator, observables, built))
    for kind in {runtime("Sampler"), module.SamplerV2}:
        sampler = kind(mode=backend, options=seeded | {"default_shots": 20_000})
        assert_read_right(sampling(sampler, built), 0.012)
    if module.EstimatorV2 is not runtime("Estimator"):
        assert "mitigate" in messages(estimating(module.EstimatorV2(backend), observables, built))


@pytest.mark.parametrize("seed", [None, 0, 7])
def test_every_fixed_seed_is_found(seed):
    option = {"seed_simulator": seed}
    for primitive in (
        StatevectorSampler(seed=seed),
        SamplerV2(seed=seed),
        SamplerV2(options={"run_options": option}),
        SamplerV2(options={"backend_options": option}),
        EstimatorV2(options={"run_options": option}),
        EstimatorV2.from_backend(AerSimulator(**option)),
        BackendSamplerV2(backend=AerSimulator(), options=option),
        BackendSamplerV2(backend=AerSimulator(**option)),
        BackendEstimatorV2(backend=GenericBackendV2(2), options=option),
    ):
        assert read_primitive(primitive).repeats == (seed is not None), primitive


def test_the_deviation_covers_the_scatter_of_the_outputs():
    large = [10 * MIXED[0]]
    options = {"backend_options": {"noise_model": errors(), "method": "statevector", "shots": 64}}
    for estimator in (BackendEstimatorV2(backend=AerSimulator()), EstimatorV2(options=options)):
        qnn = estimating(estimator, large)
        scatter = np.std([qnn.forward(ROWS[1], WEIGHTS) for _ in range(20)])
        assert 2 * qnn.default_precision < scatter < read_network(qnn).noise.deviation


def test_an_angle_that_aer_does_not_bind_is_refused():
    built = circuit()
    built.cry(W[0], 0, 1, ctrl_state=0)
    qnn = estimating(EstimatorV2(), built=built)
    exact = estimating(None, built=built).forward(ROWS, WEIGHTS)
    assert qnn.forward(ROWS, WEIGHTS) != pytest.approx(exact, abs=0.05)
    with pytest.raises(MagicBoundsError, match="open control"):
        check_qnn(qnn)
