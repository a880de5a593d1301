"""Every function on every kind of model, judged by the model's own predictions."""

import pickle
from collections import namedtuple

import dill
import numpy as np
import pytest
from qiskit.circuit import Parameter
from qiskit.circuit.library import real_amplitudes, z_feature_map
from qiskit_machine_learning.algorithms import QSVC, VQC, VQR, PegasosQSVC
from qiskit_machine_learning.circuit.library import raw_feature_vector
from qiskit_machine_learning.kernels import (
    FidelityStatevectorKernel,
    TrainableFidelityStatevectorKernel,
)
from qiskit_machine_learning.neural_networks import EstimatorQNN
from qiskit_machine_learning.optimizers import COBYLA
from scipy import stats
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler
from sklearn.svm import SVC

from qiskit_magic_bounds import MagicBoundsError
from qiskit_magic_bounds.ml import (
    TrainingMonitor,
    accelerate,
    certify,
    check_qnn,
    compare,
    fit_certified,
    restore,
)


def blobs(count, seed=0):
    rng = np.random.default_rng(seed)
    labels = rng.integers(2, size=count)
    return np.array([[0.3, 1.1], [1.3, 0.4]])[labels] + rng.normal(0, 0.1, (count, 2)), labels


ROWS, LABELS = blobs(80)
HELD = blobs(60, seed=1)


def kernel():
    return FidelityStatevectorKernel(feature_map=z_feature_map(2, reps=1))


def vqc(kind=VQC):
    circuits = {"feature_map": z_feature_map(2, reps=1), "ansatz": real_amplitudes(2, reps=1)}
    return kind(**circuits, optimizer=COBYLA(30), initial_point=np.full(4, 0.5))


def connector(encoding=None):
    pytest.importorskip("torch")
    from qiskit_machine_learning.connectors import TorchConnector

    encoding, ansatz = encoding or z_feature_map(2, reps=1), real_amplitudes(2, reps=1)
    parameters = {"input_params": encoding.parameters, "weight_params": ansatz.parameters}
    qnn = EstimatorQNN(circuit=encoding.compose(ansatz), **parameters)
    return TorchConnector(qnn, np.full(4, 0.5))


def torch_layer(measure=None, encode=None):
    pytest.importorskip("torch")
    qml = pytest.importorskip("pennylane")

    def circuit(inputs, turns, bias):
        encode(qml, inputs) if encode else qml.AngleEmbedding(2 * inputs, range(2))
        qml.StronglyEntanglingLayers(turns, range(2))
        qml.RY(bias, 0)
        return measure(qml) if measure else [qml.expval(qml.Z(wire)) for wire in range(2)]

    qnode = qml.QNode(circuit, qml.device("default.qubit", wires=2))
    return qml.qnn.TorchLayer(qnode, {"bias": 1, "turns": (1, 2, 3)})


def sequence(*layers):
    """Build a module. A pair is a linear layer, and a string names a layer of torch."""
    torch = pytest.importorskip("torch")
    made = [torch.nn.Linear(*layer) if isinstance(layer, tuple) else layer for layer in layers]
    return torch.nn.Sequential(*(getattr(torch.nn, m)() if isinstance(m, str) else m for m in made))


def resampled(last):
    imblearn = pytest.importorskip("imblearn")
    sampler = imblearn.over_sampling.SMOTE(k_neighbors=2, random_state=0)
    return imblearn.pipeline.make_pipeline(MinMaxScaler((0, 1.5)), sampler, last)


# `cut` is where a module's one output changes class. `steps` says whether a monitor can watch.
Kind = namedtuple("Kind", "make quantum steps cut", defaults=(True, False, 0.0))
KINDS = {
    "VQC": Kind(vqc, steps=True),
    "QSVC": Kind(lambda: QSVC(quantum_kernel=kernel())),
    "Pegasos": Kind(lambda: PegasosQSVC(kernel(), C=100, num_steps=30)),
    "pipeline": Kind(lambda: make_pipeline(MinMaxScaler((0, 1.5)), vqc()), steps=True),
    "resampled VQC": Kind(lambda: resampled(vqc()), steps=True),
    "resampled QSVC": Kind(lambda: resampled(QSVC(quantum_kernel=kernel()))),
    "search": Kind(lambda: GridSearchCV(QSVC(quantum_kernel=kernel()), {"C": [1, 9]}, cv=2)),
    "SVC on a kernel": Kind(lambda: SVC(kernel=kernel().evaluate), quantum=False),
    "classical": Kind(lambda: LogisticRegression(C=100), quantum=False),
    "classical module": Kind(lambda: sequence((2, 2)), quantum=False),
    "connector": Kind(connector, steps=True),
    "logit": Kind(lambda: sequence(connector(), (1, 1)), steps=True),
    "probability": Kind(lambda: sequence(connector(), (1, 1), "Sigmoid"), steps=True, cut=0.5),
    "TorchLayer": Kind(torch_layer, steps=True),
    "dressed TorchLayer": Kind(lambda: sequence((2, 2), torch_layer(), (2, 2)), steps=True),
}


def predictions(model, rows, cut=0.0):
    if hasattr(model, "predict"):
        return np.ravel(model.predict(rows))
    import torch

    outputs = model(torch.tensor(rows).float()).detach().numpy()
    return outputs.argmax(axis=1) if outputs.shape[1] > 1 else 1 * (outputs[:, 0] > cut)


@pytest.mark.parametrize("name", KINDS)
def test_every_function_takes_every_kind(name):
    kind = KINDS[name]
    model = kind.make()
    if kind.quantum:
        assert all(
            finding.severity != "error" for finding in check_qnn(model, ROWS, LABELS).findings
        )
    else:
        with pytest.raises(MagicBoundsError, match="nothing to check"):
            check_qnn(model, ROWS, LABELS)

    found = fit_certified(model, ROWS, LABELS, budget=1e8)
    wrong = predictions(model, ROWS, kind.cut) != LABELS
    assert found.training_error == pytest.approx(wrong.mean()) and found.error_bound < 0.3

    errors = (predictions(model, HELD[0], kind.cut) != HELD[1]).sum()
    tested = certify(model, ROWS, LABELS, holdout=HELD, budget=1e7).guarantees["holdout"]
    limit = stats.beta.isf(tested.delta, errors + 1, 60 - errors)
    assert tested.error_bound == pytest.approx(limit) and tested.delta in (0.025, 0.05)

    if "classical" not in name:
        for twin in (accelerate(model), restore(accelerate(model))):
            assert np.array_equal(predictions(twin, ROWS[:9], kind.cut) != LABELS[:9], wrong[:9])

    if not kind.steps:
        with pytest.raises(MagicBoundsError, match="no steps"):
            TrainingMonitor(model, ROWS, LABELS)
    elif hasattr(model, "fit"):
        model = accelerate(kind.make())
        monitor = TrainingMonitor(model, ROWS, LABELS)
        model.fit(ROWS, LABELS)
        assert (monitor.history[-1].certificate < 1) == (name == "VQC")
    else:
        monitor = TrainingMonitor(model, ROWS, LABELS)
        monitor(0.25)
        assert monitor.history[0].weights == pytest.approx(found.weights)


def test_compare_takes_the_kinds_together():
    names = ["pipeline", "search", "classical", "SVC on a kernel", "dressed TorchLayer"]
    table = compare({name: KINDS[name].make() for name in names}, ROWS, LABELS, budget=1e8)
    assert not table.refused
    assert [row["weights"] for row in table.rows()] == [4, None, None, None, 6 + 7 + 6]


def test_amplitude_encodings_train_and_compare():
    rows = np.random.default_rng(0).normal(size=(60, 4))
    labels = 1 * (abs(rows[:, 0]) > abs(rows[:, 1]))
    models = {
        "VQC": VQC(feature_map=raw_feature_vector(4), ansatz=real_amplitudes(2)),
        "hybrid": sequence(connector(raw_feature_vector(4)), (1, 2)),
    }
    table = compare(models, rows, labels, budget=3e8)
    assert not table.refused and table.rows()[0]["two_qubit_gates"] is None


class Threshold:
    """A model of which only ``predict`` is known."""

    def __init__(self, rule):
        self.predict = rule


def test_anything_that_predicts_has_a_held_out_bound_and_no_other():
    model = Threshold(lambda rows: 1 * (rows[:, 0] > 1.2))
    errors = (model.predict(HELD[0]) != HELD[1]).sum()
    found = certify(model, ROWS, LABELS, holdout=HELD)
    assert errors and found.error_bound == pytest.approx(
        stats.beta.isf(0.05, errors + 1, 60 - errors)
    )
    assert certify(model, ROWS, LABELS).error_bound == 1
    with pytest.raises(MagicBoundsError, match="no fit"):
        fit_certified(model, ROWS, LABELS)
    with pytest.raises(MagicBoundsError, match="as predict"):
        certify(model, ROWS, LABELS.astype(str))


def test_a_rule_that_needs_its_batch_is_judged_on_single_rows():
    model = Threshold(lambda rows: 1 * (rows[:, 0] > rows[:, 0].mean()))
    assert certify(model, ROWS, LABELS, holdout=HELD).holdout_error == HELD[1].mean()


def test_a_classical_regressor():
    model, labels = LinearRegression(), np.sin(ROWS[:, 0])
    with pytest.raises(MagicBoundsError, match="label_range"):
        fit_certified(model, ROWS, labels)
    found = fit_certified(model, ROWS, labels, label_range=(-1, 1))
    assert found.training_error == pytest.approx(np.mean((model.predict(ROWS) - labels) ** 2))


def test_listed_folds_are_refused():
    folds = list(KFold(2).split(ROWS))
    with pytest.raises(MagicBoundsError, match="cv= as a number"):
        fit_certified(GridSearchCV(SVC(), {"C": [1, 2]}, cv=folds), ROWS, LABELS)


def test_a_resampler_sees_only_the_training_part():
    imblearn, seen = pytest.importorskip("imblearn"), []

    def doubled(rows, labels):
        seen.append(len(rows))
        return np.tile(rows, (2, 1)), np.tile(labels, 2)

    model = imblearn.pipeline.make_pipeline(imblearn.FunctionSampler(func=doubled), SVC())
    found = fit_certified(model, ROWS, LABELS)
    assert seen[0] == 24 == 80 - len(found.held_out) and model[-1].shape_fit_[0] == 48
    assert found.holdout_error == np.mean((model.predict(ROWS) != LABELS)[found.held_out])


def test_an_accelerated_model_is_an_estimator():
    fast, names = accelerate(vqc()), np.array(["no", "yes"])[LABELS]
    assert is_classifier(fast) and is_regressor(accelerate(vqc(VQR)))
    assert (
        cross_val_score(make_pipeline(MinMaxScaler((0, 1.5)), fast), ROWS, names, cv=2).min() > 0.9
    )
    assert not hasattr(fast, "classes_") and list(fast.fit(ROWS, names).classes_) == ["no", "yes"]
    assert not hasattr(clone(fast), "classes_") and type(restore(fast)) is VQC
    saved = dill.loads(dill.dumps(fast))
    assert is_classifier(saved) and np.array_equal(saved.predict(ROWS), fast.predict(ROWS))


def test_a_module_that_returns_a_tuple_is_read_by_its_first_entry():
    torch = pytest.importorskip("torch")

    class Both(torch.nn.Sequential):
        def forward(self, rows):
            scores = super().forward(rows)
            return scores, scores.sum()

    assert fit_certified(Both(connector(), torch.nn.Linear(1, 2)), ROWS, LABELS).error_bound < 0.3


LAYERS = {
    "a list": {},
    "one number": {"measure": lambda qml: qml.expval(qml.X(0) @ qml.Z(1))},
    "a tuple": {"measure": lambda qml: (qml.expval(qml.Z(0)), qml.expval(qml.Y(1)))},
    "probabilities": {"measure": lambda qml: qml.probs(wires=[1, 0])},
    "amplitudes": {"encode": lambda qml, x: qml.AmplitudeEmbedding(x, [0], normalize=True)},
    "an unused input": {"encode": lambda qml, x: qml.RX(x[..., 1], 0)},
}


@pytest.mark.parametrize("shape", [(2,), (1, 2), (5, 2), (3, 4, 2)], ids=str)
@pytest.mark.parametrize("name", LAYERS)
def test_an_accelerated_torch_layer_has_the_same_outputs_and_gradients(name, shape):
    torch = pytest.importorskip("torch")
    module = sequence((2, 2), torch_layer(**LAYERS[name])).double()
    fast, rows = accelerate(module), torch.rand(shape, dtype=torch.double)
    outputs = [each(rows) for each in (module, fast)]
    assert outputs[0].shape == outputs[1].shape and torch.allclose(*outputs, atol=1e-10)
    factors = torch.randn_like(outputs[0])
    for output in outputs:
        output.backward(factors)
    for own, ours in zip(module.parameters(), fast.parameters(), strict=True):
        assert torch.allclose(own.grad, ours.grad, atol=1e-10)
    assert list(fast.state_dict()) == list(module.state_dict())
    assert type(restore(fast)[1]) is type(module[1])


def test_an_accelerated_torch_layer_follows_its_parameters_and_is_saved():
    torch = pytest.importorskip("torch")
    layer, rows = torch_layer(), torch.rand(4, 2)
    fast = accelerate(torch_layer())
    fast(rows)
    fast.load_state_dict(layer.state_dict())
    assert torch.allclose(fast(rows), layer(rows), atol=1e-5)
    assert torch.allclose(pickle.loads(dill.dumps(fast))(rows), layer(rows), atol=1e-5)


def test_rows_that_stopped_the_last_step_of_a_pipeline_are_not_held_out():
    model = make_pipeline(FunctionTransformer(lambda rows: rows / 2), accelerate(vqc()))
    held = HELD[0] / 2, HELD[1]
    TrainingMonitor(model[-1], ROWS / 2, LABELS, holdout=held, stop_when=lambda s: s.index > 2)
    model.fit(ROWS, LABELS)
    with pytest.raises(MagicBoundsError, match="monitor stopped"):
        certify(model, ROWS, LABELS, holdout=HELD, budget=1e7)


def test_a_trained_kernel_inside_another_model_is_refused():
    angle, circuit = Parameter("a"), z_feature_map(2, reps=1)
    circuit.ry(angle, 0)
    trained = TrainableFidelityStatevectorKernel(feature_map=circuit, training_parameters=[angle])
    trained.assign_training_parameters([0.3])
    with pytest.raises(MagicBoundsError, match="may have seen any row"):
        fit_certified(SVC(kernel=trained.evaluate), ROWS, LABELS)
