"""A primitive, a fidelity or a gradient that computes something else is not the plain one."""

import numpy as np
import pytest
from qiskit.circuit.library import real_amplitudes, zz_feature_map
from qiskit.primitives import BackendEstimatorV2, BackendSamplerV2, StatevectorEstimator
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.quantum_info import Statevector
from qiskit_aer import AerSimulator
from qiskit_aer.primitives import EstimatorV2, SamplerV2
from qiskit_machine_learning.algorithms import QSVC, NeuralNetworkClassifier
from qiskit_machine_learning.gradients import (
    DerivativeType,
    LinCombEstimatorGradient,
    ParamShiftEstimatorGradient,
)
from qiskit_machine_learning.kernels import FidelityQuantumKernel, FidelityStatevectorKernel
from qiskit_machine_learning.neural_networks import EstimatorQNN, SamplerQNN
from qiskit_machine_learning.optimizers import COBYLA
from qiskit_machine_learning.primitives import QMLEstimator, QMLSampler
from qiskit_machine_learning.state_fidelities import ComputeUncompute

from qiskit_magic_bounds import MagicBoundsError
from qiskit_magic_bounds.ml import TrainingMonitor, accelerate, certify, check_qnn, fit_certified

MAP, ANSATZ = zz_feature_map(2, reps=1), real_amplitudes(2, reps=1)
X = np.random.default_rng(0).uniform(0, 2, (24, 2))
Y = np.where(X[:, 0] > 1, 1, -1)
W = np.array([0.3, -1.1, 2.0, 0.7])
MPS = {"method": "matrix_product_state"}
TRUNCATING = MPS | {"matrix_product_state_max_bond_dimension": 1}


def network(kind=EstimatorQNN, **options):
    if kind is EstimatorQNN:
        options["default_precision"] = 0.0
    parameters = {"input_params": MAP.parameters, "weight_params": ANSATZ.parameters}
    return kind(circuit=MAP.compose(ANSATZ), **parameters, **options)


def kernel(sampler=None, fidelity=None):
    return FidelityQuantumKernel(feature_map=MAP, fidelity=fidelity or ComputeUncompute(sampler))


def wrapped(thing, name="run"):
    method = getattr(thing, name)
    setattr(thing, name, lambda *args, **options: method(*args, **options))
    return thing


def subclass(base, name="run"):
    method = getattr(base, name)
    return type("Own", (base,), {name: lambda *args, **options: method(*args, **options)})


class Negated(EstimatorV2):
    def _run_pub(self, pub):
        result = super()._run_pub(pub)
        result.data.evs[...] *= -1
        return result


def aer(kind=EstimatorV2, where="backend_options", **options):
    return kind(options={where: options})


def fake_device(**options):
    device = GenericBackendV2(2, seed=0)
    device.set_options(**options)
    return device


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (Negated, "own _run_pub"),
        (lambda: wrapped(QMLEstimator()), "own run"),
        (lambda: wrapped(StatevectorEstimator(), "_run_pub"), "own _run_pub"),
        (lambda: subclass(BackendEstimatorV2)(backend=AerSimulator()), "own run"),
        (lambda: BackendEstimatorV2(backend=wrapped(AerSimulator())), "backend has its own run"),
        (
            lambda: EstimatorV2.from_backend(subclass(AerSimulator, "_execute_circuits")()),
            "backend has its own _execute_circuits",
        ),
        (lambda: aer(**TRUNCATING), "max_bond_dimension=1"),
        (lambda: aer(where="run_options", **TRUNCATING), "max_bond_dimension=1"),
        (lambda: aer(**MPS, matrix_product_state_truncation_threshold=0.1), "threshold=0.1"),
        (lambda: aer(method="extended_stabilizer"), "extended_stabilizer"),
        (lambda: aer(precision="single"), "precision='single'"),
        (lambda: aer(where="run_options", a_new_option=0), "a_new_option=0"),
        (lambda: BackendEstimatorV2(backend=AerSimulator(**TRUNCATING)), "bond"),
        (lambda: BackendEstimatorV2(backend=fake_device(**TRUNCATING)), "bond"),
    ],
)
def test_estimators(build, cause):
    qnn = network(estimator=build())
    with pytest.raises(MagicBoundsError, match=cause):
        accelerate(qnn)


def runtime_sampler(backend, **simulator):
    runtime = pytest.importorskip("qiskit_ibm_runtime")
    if simulator and not hasattr(runtime.SamplerV2, "finalize_options"):
        pytest.skip("this release has no such option")
    return runtime.SamplerV2(mode=backend, options={"simulator": simulator})


@pytest.mark.parametrize("model", [kernel, lambda sampler: network(SamplerQNN, sampler=sampler)])
@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (subclass(SamplerV2), "own run"),
        (lambda: wrapped(QMLSampler()), "own run"),
        (lambda: aer(SamplerV2, **TRUNCATING), "bond"),
        (
            lambda: BackendSamplerV2(backend=AerSimulator(), options={"run_options": TRUNCATING}),
            "bond",
        ),
        (lambda: runtime_sampler(AerSimulator(**TRUNCATING)), "bond"),
        (lambda: runtime_sampler(AerSimulator(), angle_decimals=0), "angle_decimals"),
    ],
)
def test_samplers(model, build, cause):
    with pytest.raises(MagicBoundsError, match=cause):
        accelerate(model(build()))


class Configured(EstimatorV2):
    def __init__(self):
        super().__init__(options={"backend_options": {"max_parallel_threads": 1}})


@pytest.mark.parametrize(
    "build",
    [
        Configured,
        lambda: aer(**MPS, matrix_product_state_truncation_threshold=0.0),
        lambda: aer(method="density_matrix", fusion_threshold=1, seed_simulator=3),
        lambda: aer(runtime_parameter_bind_enable=True, shot_branching_enable=True),
        lambda: EstimatorV2(
            options={
                "backend_options": {"precision": "single"},
                "run_options": {"precision": "double"},
            }
        ),
    ],
)
def test_what_changes_nothing_is_accelerated(build):
    qnn = network(estimator=build())
    np.testing.assert_allclose(accelerate(qnn).forward(X, W), qnn.forward(X, W), atol=1e-10)


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: subclass(ParamShiftEstimatorGradient, "_run")(QMLEstimator()), "own _run"),
        (lambda: wrapped(ParamShiftEstimatorGradient(QMLEstimator())), "own run"),
        (lambda: ParamShiftEstimatorGradient(Negated()), "gradient's primitive"),
        (
            lambda: LinCombEstimatorGradient(QMLEstimator(), derivative_type=DerivativeType.IMAG),
            "IMAG",
        ),
    ],
)
def test_gradients(build, cause):
    with pytest.raises(MagicBoundsError, match=cause):
        accelerate(network(gradient=build()))
    fast = accelerate(network())
    fast.gradient = build()
    with pytest.raises(MagicBoundsError, match=cause):
        fast.backward(X, W)


@pytest.mark.parametrize(
    "build",
    [
        lambda: kernel(wrapped(QMLSampler())),
        lambda: kernel(fidelity=wrapped(ComputeUncompute(QMLSampler()), "_run")),
        lambda: wrapped(FidelityStatevectorKernel(feature_map=MAP), "_compute_fidelity"),
        lambda: FidelityStatevectorKernel(
            feature_map=MAP, statevector_type=type("Own", (Statevector,), {})
        ),
    ],
)
def test_such_a_kernel_has_no_bound_from_a_simulation(build):
    machine = QSVC(quantum_kernel=build()).fit(X[:8], Y[:8])
    with pytest.raises(MagicBoundsError, match="own"):
        accelerate(machine)
    assert "may differ from a simulation" in certify(machine, X[:8], Y[:8]).skipped["kernel_margin"]


def negating_instance():
    estimator = EstimatorV2()
    estimator.run = Negated().run
    return estimator


@pytest.mark.filterwarnings("ignore:The model is no better")
@pytest.mark.parametrize("build", [Negated, negating_instance, lambda: aer(**TRUNCATING)])
def test_such_a_network_is_run_on_the_rows(build):
    qnn = network(estimator=build())
    assert not np.allclose(qnn.forward(X, W), network().forward(X, W), atol=0.01)
    model = NeuralNetworkClassifier(qnn, optimizer=COBYLA(8), initial_point=W)
    assert "unread_noise" in [finding.code for finding in check_qnn(model, X, Y).findings]
    monitor = TrainingMonitor(model, X, Y)
    model.fit(X, Y)
    assert monitor.history[-1].certificate is None
    monitor.detach()
    assert certify(model, X, Y).training_error == pytest.approx(1 - model.score(X, Y))
    certificate = fit_certified(model, X, Y, budget=1e8)
    assert certificate.error_bound >= 1 - model.score(X, Y)
