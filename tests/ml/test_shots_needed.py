"""The shots that a model needs, confirmed by drawing them on Qiskit's and Aer's own primitives."""

import numpy as np
import pytest
from qiskit import QuantumCircuit, transpile
from qiskit.circuit.library import real_amplitudes, z_feature_map
from qiskit.primitives import StatevectorSampler
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.quantum_info import SparsePauliOp, Statevector
from qiskit_aer import AerSimulator
from qiskit_machine_learning.algorithms import QSVC, QSVR, VQC, VQR
from qiskit_machine_learning.kernels import FidelityStatevectorKernel
from qiskit_machine_learning.neural_networks import EstimatorQNN, SamplerQNN
from qiskit_machine_learning.optimizers import COBYLA
from scipy import stats
from sklearn.compose import TransformedTargetRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

from qiskit_magic_bounds import MagicBoundsError
from qiskit_magic_bounds.ml import accelerate, fit_certified, restore, shots_needed
from tests.ml.formulas import COIN, COUNTER, SIGN, ry_encoding
from tests.ml.tutorials import network

RNG = np.random.default_rng(0)
LABELS = RNG.integers(2, size=60)
ROWS = np.array([[0.4, 0.9], [1.0, 0.5]])[LABELS] + RNG.normal(0, 0.15, (60, 2))
VALUES = 0.8 * np.cos(2 * ROWS[:, 0])


def variational(kind):
    circuits = {"feature_map": z_feature_map(2, reps=1), "ansatz": real_amplitudes(2, reps=1)}
    return kind(**circuits, optimizer=COBYLA(60), initial_point=np.full(4, 0.5))


def kernel():
    return FidelityStatevectorKernel(feature_map=z_feature_map(2, reps=1))


def vote_error(chances, labels, shots, *, first_wins_ties):
    """Sum over every count of the shots that show the second class."""
    counts = np.arange(shots + 1)
    ties = (2 * counts == shots) & ((labels[:, None] > 0) | (not first_wins_ties))
    wrong = np.where(labels[:, None] > 0, 2 * counts < shots, 2 * counts > shots) | ties
    return (stats.binom.pmf(counts, shots, chances[:, None]) * wrong).sum(axis=1).mean()


@pytest.mark.parametrize("model", [COIN, SIGN], ids=["sampler", "estimator"])
def test_two_classes_get_the_fewest_shots_and_exact_errors(model):
    rows, labels = model.draw(80, spread=0.8)
    outputs = model.outputs(rows, [0.7])
    chances = outputs[:, 1] if model.sampler else (1 + outputs[:, 0]) / 2
    errors = [vote_error(chances, labels, n, first_wins_ties=model.sampler) for n in range(1, 300)]
    limit = np.mean((chances > 0.5) != (labels > 0))
    plan = shots_needed(model.qnn(), rows, labels, weights=[0.7])
    assert plan.without_shot_noise == pytest.approx(limit) and plan.seconds is None
    assert plan.shots == 1 + np.argmax(np.array(errors) <= limit + 0.01) > 5
    for row in plan.rows()[:9]:
        assert row["kind"] == "exact" and row["error"] == pytest.approx(errors[row["shots"] - 1])


def test_three_classes_are_confirmed_on_qiskits_sampler():
    (rows, labels), rng = COUNTER.draw(40), np.random.default_rng(3)
    plan = shots_needed(COUNTER.qnn(), rows, labels, weights=[0.7], tolerance=0.05)

    def error(shots):
        qnn = COUNTER.qnn()
        qnn.sampler = StatevectorSampler(default_shots=shots, seed=rng)
        outputs = qnn.forward(np.tile(rows, (30, 1)), [0.7])
        return np.mean(outputs.argmax(axis=1) != np.tile(labels, 30))

    assert plan.errors[plan.shots].kind == "estimate"
    assert error(plan.shots) == pytest.approx(plan.errors[plan.shots].value, abs=0.02)
    assert error(1) > plan.allowed >= plan.errors[plan.shots].value


def test_a_regressor_needs_the_variance_of_a_shot_over_the_tolerance():
    model = restore(accelerate(variational(VQR)).fit(ROWS, VALUES))
    variance = np.mean(1 - accelerate(model).predict(ROWS) ** 2)
    plan = shots_needed(model, ROWS, VALUES)
    assert plan.shots == pytest.approx(variance / (0.01 * VALUES.var()), rel=0.25)
    assert plan.without_shot_noise == pytest.approx(
        np.mean((accelerate(model).predict(ROWS).ravel() - VALUES) ** 2)
    )


def hybrid():
    torch = pytest.importorskip("torch")
    from qiskit_machine_learning.connectors import TorchConnector

    qnn = network(EstimatorQNN, z_feature_map(2, reps=1), real_amplitudes(2, reps=1))
    model = torch.nn.Sequential(TorchConnector(qnn), torch.nn.Linear(1, 2))
    fit_certified(model, ROWS, LABELS)
    return model


def predicted(model):
    if hasattr(model, "predict"):
        return np.ravel(model.predict(ROWS))
    import torch

    return model(torch.tensor(ROWS).float()).argmax(dim=1).numpy()


FITTED = {
    "pipeline": lambda: accelerate(make_pipeline(MinMaxScaler(), variational(VQC))),
    "QSVC": lambda: QSVC(quantum_kernel=kernel(), C=30),
    "QSVR": lambda: QSVR(quantum_kernel=kernel()),
    "hybrid": hybrid,
}


@pytest.mark.parametrize("name", FITTED)
def test_the_count_is_confirmed_by_drawing_it(name):
    model, labels = FITTED[name](), VALUES if name == "QSVR" else LABELS
    if hasattr(model, "fit"):
        model.fit(ROWS, labels)
    plan = shots_needed(model, ROWS, labels)

    def error(shots):
        drawn = accelerate(model, shots=shots, seed=1)
        runs = [np.mean((predicted(drawn) - labels) ** 2) for _ in range(150)]
        return np.mean(runs), 3 * stats.sem(runs)

    (enough, spread), (too_few, _) = error(plan.shots), error(max(1, plan.shots // 6))
    assert enough - spread <= plan.allowed < too_few


def noisy_backend():
    backend = GenericBackendV2(4, coupling_map=[[0, 1], [1, 0], [1, 2], [2, 1], [2, 3]], seed=1)
    for qubit in range(4):
        backend.target["measure"][qubit,].error = 0.05 + 0.05 * qubit
    for properties in backend.target["cx"].values():
        properties.error = 0.04
    return backend


@pytest.mark.parametrize("kind", [SamplerQNN, EstimatorQNN])
def test_a_backend_adds_the_noise_that_aer_gives_it(kind):
    backend, encoding = noisy_backend(), ry_encoding(3)
    ansatz = real_amplitudes(3, reps=1, entanglement="full")
    weights, rows = np.linspace(0.1, 0.6, 6), np.random.default_rng(1).uniform(0, 1, (3, 3))
    options = {"interpret": lambda key: key & 1, "output_shape": 2}
    if kind is EstimatorQNN:
        options = {"observables": SparsePauliOp("IIZ")}
    qnn = network(kind, encoding, ansatz, **options)
    labels = np.zeros(3, int) if kind is SamplerQNN else np.ones(3, int)
    plan = shots_needed(qnn, rows, labels, weights=weights, backend=backend)

    circuit = encoding.compose(ansatz.assign_parameters(weights))
    ideal = np.mean([Statevector(circuit.assign_parameters(r)).probabilities([0])[1] for r in rows])
    unbound = encoding.compose(ansatz)
    if kind is SamplerQNN:
        unbound.measure_all()
    routed = transpile(unbound, backend, optimization_level=2, seed_transpiler=0)
    wire = routed.layout.final_index_layout()[0]
    measured = QuantumCircuit(4, 1).compose(routed.remove_final_measurements(inplace=False))
    measured.measure(wire, 0)
    named = [
        dict(zip([*encoding.parameters, *ansatz.parameters], [*row, *weights], strict=True))
        for row in rows
    ]
    job = AerSimulator.from_backend(backend).run(
        [measured.assign_parameters(values) for values in named], shots=20000, seed_simulator=1
    )
    wrong = np.mean([counts["1"] / 20000 for counts in job.result().get_counts()])
    assert plan.errors[1].value == pytest.approx(wrong, abs=0.006) and wrong > ideal + 0.03
    each = measured.estimate_duration(backend.target) + 250e-6
    assert plan.seconds == pytest.approx(3 * plan.shots * each, rel=0.01)
    assert f"{plan.seconds:.3g} seconds" in " ".join(str(plan).split())


def test_a_kernel_on_a_device_runs_a_circuit_for_each_pair_of_rows():
    model = QSVC(quantum_kernel=kernel(), C=30).fit(ROWS, LABELS)
    ideal, noisy = (shots_needed(model, ROWS, LABELS, backend=b) for b in (None, noisy_backend()))
    assert noisy.circuits == 60 * 60 and noisy.shots > ideal.shots
    assert noisy.seconds == pytest.approx(3600 * noisy.shots * 250e-6, rel=0.05)


def test_the_plot_marks_the_count():
    rows, labels = COIN.draw(40)
    plan = shots_needed(COIN.qnn(), rows, labels, weights=[0.7])
    curve, ring = plan.plot().axes[0].lines
    assert list(curve.get_xdata()) == [row["shots"] for row in plan.rows()]
    assert list(ring.get_xdata()) == [plan.shots]


@pytest.mark.parametrize(
    ("make", "options", "message"),
    [
        (lambda: variational(VQC), {}, "not fitted"),
        (lambda: QSVC(quantum_kernel=kernel()), {}, "not fitted"),
        (lambda: LogisticRegression().fit(ROWS, LABELS), {}, "takes no shots"),
        (lambda: variational(VQC), {"tolerance": 0}, "above 0"),
        (lambda: variational(VQC), {"backend": "ibm_sherbrooke"}, "BackendV2"),
        (lambda: variational(VQC), {"backend": AerSimulator(), "weights": [1] * 4}, "how long"),
    ],
)
def test_refusals_name_the_cause(make, options, message):
    with pytest.raises(MagicBoundsError, match=message):
        shots_needed(make(), ROWS, LABELS, **options)


def test_scaled_labels_are_refused():
    model = TransformedTargetRegressor(QSVR(quantum_kernel=kernel()), transformer=MinMaxScaler())
    with pytest.raises(MagicBoundsError, match="other units"):
        shots_needed(model.fit(ROWS, VALUES), ROWS, VALUES)


def test_a_class_is_not_taken_for_one_whose_name_it_starts_with():
    model = QSVC(quantum_kernel=kernel()).fit(ROWS, np.array(["a", "ab"])[LABELS])
    plan = shots_needed(model, ROWS, ["a"] * len(ROWS))
    assert plan.without_shot_noise == pytest.approx(np.mean(model.predict(ROWS) != "a"))
    assert plan.without_shot_noise > 0.3
