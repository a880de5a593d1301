"""The verdict of ``check_qnn``, against what ``fit`` or a torch step really does."""

import itertools
import random
from functools import cache, partial, wraps

import dill
import numpy as np
import pandas as pd
import pytest
import scipy.optimize
import scipy.sparse
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.circuit.library import efficient_su2, z_feature_map, zz_feature_map
from qiskit.primitives import StatevectorSampler
from qiskit.quantum_info import Operator
from qiskit_aer.primitives import EstimatorV2
from qiskit_machine_learning import optimizers as opt
from qiskit_machine_learning.algorithms import (
    QSVC,
    QSVR,
    NeuralNetworkClassifier,
    NeuralNetworkRegressor,
    PegasosQSVC,
)
from qiskit_machine_learning.circuit.library import raw_feature_vector
from qiskit_machine_learning.gradients import SPSAEstimatorGradient
from qiskit_machine_learning.kernels import (
    FidelityQuantumKernel,
    FidelityStatevectorKernel,
    TrainableFidelityStatevectorKernel,
)
from qiskit_machine_learning.neural_networks import EstimatorQNN
from qiskit_machine_learning.primitives import QMLEstimator, QMLSampler
from qiskit_machine_learning.utils import algorithm_globals
from qiskit_machine_learning.utils.loss_functions import L2Loss

from qiskit_magic_bounds.ml import TrainingMonitor, accelerate, check_qnn
from tests.ml.small_models import codes, laid_out, on_a_line
from tests.ml.tutorials import connector, estimator, network, ra, rotation, sampler, vqc

X = np.random.default_rng(0).uniform(0.1, 1, (6, 2))
BITS = np.arange(6) % 2
SIGNS = 2 * BITS - 1
PARTS = zz_feature_map(2, reps=1), ra(2, 1)


@pytest.fixture(autouse=True)
def _seeded():
    algorithm_globals.random_seed = 0


@cache
def fast(kind):
    built = {"one": estimator(*PARTS), "two": estimator(*PARTS, "ZI", "IZ"), "bit": sampler(*PARTS)}
    return accelerate(built[kind])


def classifier(qnn, **options):
    return NeuralNetworkClassifier(qnn, **{"optimizer": opt.ADAM(maxiter=1)} | options)


def fails(model, x, y):
    try:
        model.fit(x, y).predict(x)
    except Exception:
        return True
    return False


def assert_verdict(model, x, y, code):
    """The check gives just this error, or none, and fit fails if and only if there is one."""
    assert codes(check_qnn(model, x, y), "error") == ({code} if code else set())
    assert fails(model, x, y) == bool(code)


def turns(gate, count=2, hadamard=False):
    circuit = QuantumCircuit(count)
    for qubit, feature in enumerate(ParameterVector("x", count)):
        if hadamard:
            circuit.h(qubit)
        getattr(circuit, gate)(feature, qubit)
    return circuit


LABELS = {
    "bits": BITS,
    "signs": SIGNS,
    "words": np.array(["a", "b"])[BITS],
    "one-hot": np.eye(2)[BITS],
    "column": BITS[:, None],
    "list": BITS.tolist(),
    "series": pd.Series(BITS, index=range(3, 9)),
}
# By network, loss and one_hot: the labels that it can learn.
LEARNS = {
    ("one", "squared_error", False): {"signs"},
    ("bit", "squared_error", False): {"bits", "words"},
    **{
        (kind, loss, True): {"bits", "signs", "words", "one-hot", "column"}
        for kind in ("two", "bit")
        for loss in ("squared_error", "cross_entropy")
    },
}


@pytest.mark.parametrize(
    "setting",
    [*itertools.product(("one", "two", "bit"), ("squared_error", "cross_entropy"), (False, True))],
    ids=str,
)
def test_losses_and_labels(setting):
    kind, loss, one_hot = setting
    for name, y in LABELS.items():
        model = classifier(fast(kind), loss=loss, one_hot=one_hot)
        ok = check_qnn(model, X, y).ok
        assert ok == (name in LEARNS.get(setting, ())), name
        assert not (ok and fails(model, X, y)), name


@pytest.mark.parametrize(
    ("kind", "options", "y", "code"),
    [
        ("bit", {"loss": "cross_entropy"}, BITS, "one_hot"),
        ("bit", {}, LABELS["one-hot"], "one_hot"),
        ("one", {"one_hot": True}, SIGNS, "one_hot"),
        ("one", {}, np.ones(6), "one_class"),
        ("one", {}, SIGNS[:, None], "data_format"),
        ("one", {}, pd.Series(SIGNS), "data_format"),
        ("one", {"optimizer": opt.COBYLA(maxiter=6)}, pd.Series(SIGNS), None),
        ("one", {"initial_point": np.ones(3)}, SIGNS, "initial_point"),
        ("one", {"optimizer": opt.AQGD(maxiter=1)}, SIGNS, "gradient_shape"),
        ("bit", {"optimizer": opt.GradientDescent(maxiter=1)}, BITS, "gradient_shape"),
        ("bit", {"optimizer": opt.GradientDescent(maxiter=1), "one_hot": True}, BITS, None),
        (
            "bit",
            {"optimizer": opt.AQGD(maxiter=1), "one_hot": True, "initial_point": [1, 2, 3, 4]},
            BITS,
            "initial_point",
        ),
        (
            "one",
            {"optimizer": opt.SPSA(learning_rate=abs, perturbation=abs)},
            SIGNS,
            "optimizer_fails",
        ),
        ("one", {"optimizer": opt.QNSPSA(None, 2)}, SIGNS, "optimizer_fails"),
        ("one", {"optimizer": opt.ADAM(2, beta_1=1.0)}, SIGNS, "optimizer_fails"),
        ("one", {"optimizer": opt.COBYLA(9).minimize}, SIGNS, None),
        ("one", {"optimizer": opt.COBYLA}, SIGNS, "optimizer_fails"),
        ("one", {"optimizer": "cobyla"}, SIGNS, "optimizer_fails"),
        ("one", {"optimizer": lambda fun, x0: None}, SIGNS, "optimizer_fails"),
        ("one", {"optimizer": opt.SciPyOptimizer("dogleg")}, SIGNS, "optimizer_fails"),
        ("one", {"optimizer": partial(scipy.optimize.minimize, method="COBYLA")}, SIGNS, None),
    ],
)
def test_each_failure_has_its_cause(kind, options, y, code):
    assert_verdict(classifier(fast(kind), **options), X, y, code)


def test_regressors():
    build = partial(NeuralNetworkRegressor, optimizer=opt.ADAM(maxiter=1))
    assert_verdict(build(fast("one")), pd.DataFrame(X), X[:, :1], None)
    assert_verdict(build(fast("one")), X.tolist(), X[:, 0], "data_format")
    assert_verdict(build(fast("two")), X, X, "regressor_outputs")
    line = estimator(rotation("ry", "x"), rotation("ry", "w"))
    assert_verdict(build(line), X[:, 0], X[:, 1], "data_format")
    check = check_qnn(build(fast("one"), loss="cross_entropy"))
    assert codes(check, "error") == {"entropy_of_one_output"}


def test_a_loss_of_the_users_and_a_warm_start():
    class Summed(L2Loss):
        def gradient(self, predict, target):
            return super().gradient(predict, target).sum()

    assert_verdict(classifier(fast("one"), loss=Summed()), X, SIGNS, "loss_fails")
    qnn = accelerate(sampler(*PARTS, interpret=lambda k: k % 3, output_shape=3))
    model = classifier(qnn, warm_start=True).fit(X, np.arange(6) % 3)
    assert_verdict(model, X, BITS, "fit_fails")


def test_each_of_several_faults_is_found_with_and_without_rows():
    options = {"initial_point": np.ones(3), "callback": CALLBACKS[2]}
    model, both = classifier(fast("one"), **options), {"initial_point", "callback_arguments"}
    assert codes(check_qnn(model), "error") == both
    assert codes(check_qnn(model, X.tolist(), SIGNS), "error") == both | {"data_format"}
    assert codes(check_qnn(model, X, np.ones(6)), "error") == both | {"one_class"}


def test_sparse_outputs():
    pytest.importorskip("sparse")
    for loss, code in (("squared_error", None), ("cross_entropy", "fit_fails")):
        model = classifier(sampler(*PARTS, sparse=True), one_hot=True, loss=loss)
        assert_verdict(model, X[:2], BITS[:2], code)


def test_the_result_says_when_an_optimizer_was_not_tried():
    for optimizer, tried in ((opt.COBYLA(), True), (scipy.optimize.minimize, False)):
        check = check_qnn(classifier(fast("one"), optimizer=optimizer), X, SIGNS)
        assert check.ok and ("not_tried" not in codes(check)) == tried


def test_kernel_machines_on_many_rows():
    rows, y = np.random.default_rng(0).random((120, 2)), np.arange(120) // 110
    kernel = FidelityStatevectorKernel(feature_map=PARTS[0])
    assert_verdict(QSVC(quantum_kernel=kernel, probability=True), rows, y, None)
    assert_verdict(QSVC(quantum_kernel=kernel), rows, rows[:, 0], "fit_fails")
    assert_verdict(QSVR(quantum_kernel=kernel), rows, rows[:, 0], None)


def test_signed_outputs_without_one_hot_drive_the_loss_below_zero():
    model = classifier(fast("two"), optimizer=opt.SLSQP(maxiter=10))
    assert codes(check_qnn(model, X, BITS), "error") == {"one_hot"}
    assert model.fit(X, BITS).fit_result.fun < 0


def test_a_subclass_with_its_own_fit_is_not_run():
    class Own(NeuralNetworkClassifier):
        def fit(self, *_):
            pytest.fail("the check ran fit")

    check = check_qnn(Own(fast("bit"), loss="cross_entropy"), X, BITS)
    assert check.ok and "custom_fit" in codes(check, "warning")


CALLBACKS = {2: lambda a, b: 0, 3: lambda a, b, c: 0, 4: lambda a, b, c, d: 0}
CALLBACKS[5] = lambda a, b, c, d, e: 0


@pytest.mark.parametrize(
    "build",
    [
        partial(opt.COBYLA, maxiter=6),
        partial(opt.NFT, maxiter=2),
        partial(opt.ADAM, maxiter=1),
        partial(opt.GradientDescent, maxiter=1),
        partial(opt.SPSA, maxiter=1),
        partial(opt.UMDA, maxiter=1),
        partial(opt.AQGD, maxiter=1),
        partial(opt.GSLS, maxiter=1),
    ],
    ids=lambda build: build.func.__name__,
)
def test_callbacks(build):
    calls = []
    make = partial(classifier, fast("bit"), one_hot=True)
    model = make(optimizer=build(), callback=lambda *arguments: calls.append(len(arguments)))
    check = check_qnn(model, X, BITS)
    assert check.ok and not calls
    model.fit(X, BITS)
    assert ("callback_unused" in codes(check, "warning")) == (not calls)
    for count in {2, 3, *calls[:1]}:
        code = "callback_arguments" if calls and count != calls[0] else None
        assert_verdict(make(optimizer=build(), callback=CALLBACKS[count]), X, BITS, code)


def test_callbacks_that_come_late_or_get_other_arguments():
    model = classifier(fast("one"))
    model.callback = lambda *_: pytest.fail("called")
    assert "callback_unused" in codes(check_qnn(model), "warning")
    model.fit(X, SIGNS)
    model = classifier(fast("one"), optimizer=opt.SLSQP(maxiter=2, callback=CALLBACKS[2]))
    assert_verdict(model, X, SIGNS, "callback_arguments")


def test_decorated_callbacks():
    def decorated(function, *added):
        return wraps(function)(lambda *arguments: function(*added, *arguments))

    for callback, code in (
        (decorated(CALLBACKS[3]), None),
        (decorated(CALLBACKS[4], "log"), None),
        (wraps(CALLBACKS[2])(lambda step, weights, loss: 0), None),
    ):
        assert_verdict(classifier(fast("one"), callback=callback), X, SIGNS, code)


def test_amplitude_encoding():
    parts = raw_feature_vector(2), ra(1, 1)
    assert_verdict(classifier(estimator(*parts)), X, SIGNS, "no_gradient")
    assert_verdict(classifier(sampler(*parts)), X, BITS, "no_gradient")
    assert_verdict(classifier(estimator(*parts), optimizer=opt.COBYLA(maxiter=4)), X, SIGNS, None)
    assert_verdict(accelerate(classifier(estimator(*parts))), X, SIGNS, None)
    gradient = SPSAEstimatorGradient(QMLEstimator(), 0.01, seed=0)
    assert_verdict(classifier(estimator(*parts, gradient=gradient)), X, SIGNS, None)
    assert "no_gradient" in codes(check_qnn(estimator(*parts)), "warning")


@pytest.mark.parametrize("parity", [False, True])
def test_a_samplers_gradient_ignores_the_layout(parity):
    circuit = laid_out(PARTS[0].compose(PARTS[1]), [1, 0])
    options = {} if parity else {"interpret": lambda k: k % 2}
    qnn = sampler(*PARTS, **options)
    qnn = type(qnn)(
        circuit=circuit,
        input_params=qnn.input_params,
        weight_params=qnn.weight_params,
        interpret=qnn.interpret,
        output_shape=2,
    )
    weights = np.linspace(0.2, 1, 4)
    steps = 1e-3 * np.eye(4)
    moves = [qnn.forward(X[0], weights + h) - qnn.forward(X[0], weights - h) for h in steps]
    right = np.allclose(qnn.backward(X[0], weights)[1], np.stack(moves, -1) / 2e-3, atol=1e-4)
    assert right == parity == check_qnn(classifier(qnn), X, BITS).ok


def test_primitives_and_passes_that_reject_the_network():
    boxed = QuantumCircuit(2)
    boxed.append(PARTS[0].to_gate(), [0, 1])
    for qnn, code in (
        (estimator(boxed, PARTS[1], estimator=EstimatorV2()), "forward_fails"),
        (estimator(*PARTS, estimator=EstimatorV2()), None),
        (estimator(*PARTS, estimator=StatevectorSampler()), "forward_fails"),
        (network(EstimatorQNN, *PARTS, observables=Operator.from_label("ZZ")), "forward_fails"),
        (estimator(*PARTS, pass_manager=on_a_line([0, 1])), "no_gradient"),
    ):
        assert_verdict(classifier(qnn), X[:2], SIGNS[:2], code)


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"initial_point": np.zeros(2)}, "stationary_start"),
        ({"initial_point": np.zeros(2), "optimizer": opt.COBYLA(maxiter=20)}, None),
        ({"initial_point": np.zeros(2), "optimizer": opt.SPSA(maxiter=3)}, "stationary_start"),
        ({"initial_point": np.full(2, 0.3), "optimizer": opt.SPSA(maxiter=3)}, None),
        ({"initial_point": np.full(2, 0.3)}, None),
        ({"initial_point": np.full(2, 0.3), "optimizer": opt.ADAM(maxiter=0)}, "no_steps"),
        ({"initial_point": np.full(2, 0.3), "optimizer": opt.ADAM(maxiter=9, lr=0)}, "no_steps"),
    ],
)
def test_fits_that_never_move(options, code):
    w, ansatz = ParameterVector("w", 2), QuantumCircuit(2)
    ansatz.rx(w[0], 0)
    ansatz.rx(w[1], 1)
    model = classifier(accelerate(estimator(turns("ry"), ansatz)), **options)
    assert codes(check_qnn(model, X, SIGNS), "error") == ({code} if code else set())
    start = options["initial_point"].copy()
    # SPSA calibrates its step by dividing by the slope, and goes on with NaN.
    assert (fails(model, X, SIGNS) or np.allclose(model.weights, start)) == bool(code)


def test_optimizers_that_hardly_move():
    for optimizer, warned in (
        (opt.ADAM(maxiter=50), True),
        (opt.ADAM(maxiter=50, lr=0.1), False),
        (opt.ADAM(maxiter=1000, tol=0.1), True),
        (opt.COBYLA(maxiter=5), True),
        (opt.COBYLA(maxiter=40), False),
    ):
        check = check_qnn(classifier(fast("one"), optimizer=optimizer))
        assert check.ok and ("no_steps" in codes(check)) == warned


def test_optimizers_of_the_users_are_judged_by_their_base():
    class Descent(opt.GradientDescent):
        pass

    assert_verdict(classifier(fast("one"), optimizer=Descent(1)), X, SIGNS, "gradient_shape")
    qnn = sampler(raw_feature_vector(2), ra(1, 1))
    assert_verdict(classifier(qnn, optimizer=Descent(1), one_hot=True), X, BITS, "no_gradient")


def test_inputs_and_samples_that_change_nothing():
    for encoding in (turns("rz"), turns("rx", hadamard=True)):
        assert codes(check_qnn(estimator(encoding, ra(2, 1))), "error") == {"dead_inputs"}
        machine = QSVC(quantum_kernel=FidelityStatevectorKernel(feature_map=encoding))
        assert codes(check_qnn(machine, X, BITS), "error") == {"identical_samples"}
    apart = check_qnn(estimator(turns("ry"), ra(2, 0), "IZ"), X)
    (message,) = (f.message for f in apart.findings if f.code == "dead_inputs")
    assert apart.ok and "x[1]" in message and "x[0]" not in message

    qnn, rows = estimator(z_feature_map(2, reps=1), ra(2, 1)), np.pi * np.eye(2)[np.arange(20) % 2]
    assert np.ptp(qnn.forward(rows, np.ones(4))) < 1e-12
    assert codes(check_qnn(qnn, rows), "error") == {"identical_samples"}
    rows[-1] = 1
    assert check_qnn(qnn, rows).ok


@pytest.mark.parametrize("factor", [1e-9, 1e6])
def test_scaled_inputs_are_alive(factor):
    encoding = QuantumCircuit(1)
    encoding.ry(factor * ParameterVector("x", 1)[0], 0)
    assert "dead_inputs" not in codes(check_qnn(estimator(encoding, ra(1, 1))))


@pytest.mark.parametrize(
    ("build", "y", "code"),
    [
        (partial(PegasosQSVC, num_steps=5), BITS, None),
        (partial(PegasosQSVC, num_steps=5), np.arange(6) % 3, "fit_fails"),
        (partial(PegasosQSVC, num_steps=5), BITS.tolist(), "data_format"),
        (partial(QSVC, class_weight={"a": 2}), BITS, "fit_fails"),
        (QSVC, BITS.tolist(), None),
        (QSVC, 0 * BITS, "fit_fails"),
        (QSVR, X, "fit_fails"),
    ],
)
def test_kernel_machines(build, y, code):
    kernel = FidelityStatevectorKernel(feature_map=PARTS[0])
    assert_verdict(build(quantum_kernel=kernel), X, y, code)


def test_kernels_that_cannot_be_evaluated():
    measured, turn = PARTS[0].measure_all(inplace=False), rotation("ry", "t")
    trainable = TrainableFidelityStatevectorKernel(
        feature_map=PARTS[0].compose(turn, [0], front=True), training_parameters=turn.parameters
    )
    assert check_qnn(trainable, X).ok
    for kernel, code in (
        (trainable, "fit_fails"),
        (FidelityStatevectorKernel(feature_map=measured), "forward_fails"),
        (FidelityQuantumKernel(feature_map=raw_feature_vector(2)), "forward_fails"),
        (FidelityStatevectorKernel(feature_map=raw_feature_vector(2)), None),
    ):
        assert_verdict(QSVC(quantum_kernel=kernel), X, BITS, code)
    trainable.assign_training_parameters([0.3])
    assert_verdict(QSVC(quantum_kernel=trainable), X, BITS, None)
    assert_verdict(QSVC(quantum_kernel=trainable), scipy.sparse.csr_array(X), BITS, "data_format")


@pytest.mark.parametrize("scale", [0.19, 0.3])
def test_a_tube_that_holds_all_labels(scale):
    machine = QSVR(quantum_kernel=FidelityStatevectorKernel(feature_map=PARTS[0]), epsilon=0.1)
    ok = check_qnn(machine, X, scale * BITS).ok
    assert ok == (np.ptp(machine.fit(X, scale * BITS).predict(X)) > 0) == (scale > 0.2)


def test_a_fidelity_of_the_whole_circuit():
    for circuit, code in ((PARTS[0].compose(PARTS[1]), "optimizer_fails"), (PARTS[1], None)):
        fidelity = opt.QNSPSA.get_fidelity(circuit, sampler=QMLSampler())
        assert_verdict(classifier(fast("one"), optimizer=opt.QNSPSA(fidelity, 1)), X, SIGNS, code)


@pytest.mark.parametrize("rate", [0.1, -0.1])
def test_a_negative_learning_rate_raises_the_loss(rate):
    start = np.full(4, 0.3)
    model = classifier(fast("one"), optimizer=opt.ADAM(5, lr=rate), initial_point=start)
    ok, first = (
        check_qnn(model, X, SIGNS).ok,
        np.mean((fast("one").forward(X, start).T - SIGNS) ** 2),
    )
    assert ok == (model.fit(X, SIGNS).fit_result.fun < first) == (rate > 0)


def test_classes_whose_output_is_never_the_largest():
    idle = QuantumCircuit(1)
    parts = idle.tensor(turns("ry", 1)), idle.tensor(ra(1, 1))
    for qnn, x, y in (
        (estimator(*PARTS, "ZZ", "ZZ"), X, BITS),
        (sampler(*parts, interpret=lambda k: k % 3, output_shape=3), X[:, :1], np.arange(6) % 3),
    ):
        model = classifier(qnn, one_hot=True, optimizer=opt.COBYLA(maxiter=8))
        (error,) = (f for f in check_qnn(model, x, y).findings if f.severity == "error")
        assert f"never predict class {y.max()}" in error.message
        assert y.max() not in model.fit(x, y).predict(x)


def test_one_dead_input_is_named_in_a_wide_and_deep_circuit():
    x, encoding = ParameterVector("x", 12), QuantumCircuit(12)
    encoding.h(range(12))
    for qubit, feature in enumerate(x):
        (encoding.rx if qubit == 5 else encoding.rz)(feature, qubit)
    qnn, row = estimator(encoding, efficient_su2(12, reps=3)), np.full(12, 0.3)
    moved = qnn.forward([row, row + np.eye(12)[5], row + np.eye(12)[4]], np.ones(qnn.num_weights))
    assert moved[1] == pytest.approx(moved[0]) and moved[2] != pytest.approx(moved[0])
    (message,) = (f.message for f in check_qnn(qnn, budget=0).findings if f.code == "dead_inputs")
    assert message.startswith("1 of 12 inputs cannot change any output: x[5].")


def test_faults_of_circuits_too_wide_to_simulate():
    ansatz, rows = efficient_su2(24, reps=4), np.random.default_rng(0).random((6, 24))
    for encoding, x, errors in (
        (turns("ry", 24), rows, set()),
        (turns("ry", 24), rows[[0, 0, 0, 0, 0, 0]], {"identical_samples"}),
        (turns("rz", 24), rows, {"dead_inputs"}),
    ):
        assert (
            codes(check_qnn(classifier(estimator(encoding, ansatz)), x, SIGNS), "error") == errors
        )


def test_torch_layers_without_a_gradient():
    torch = pytest.importorskip("torch")
    nn = torch.nn

    class Cut(nn.Module):
        def forward(self, values):
            return values.detach()

    def layer(**options):
        return connector(accelerate(estimator(*PARTS, **options)))

    torch.manual_seed(0)
    for layers, errors, warnings in (
        ([nn.Linear(2, 2), layer()], {"input_gradients"}, set()),
        ([nn.Linear(2, 2), layer(input_gradients=True), nn.Dropout()], set(), set()),
        ([nn.Linear(2, 2).requires_grad_(False), layer(), nn.Linear(1, 2)], set(), set()),
        ([nn.Linear(2, 2), Cut(), layer(input_gradients=True)], set(), {"no_gradient"}),
        ([layer(), Cut(), nn.Linear(1, 2)], {"no_gradient"}, set()),
        ([layer(), nn.Softmax(dim=1)], {"no_gradient"}, set()),
    ):
        module, state = nn.Sequential(*layers), torch.get_rng_state()
        for check in (check_qnn(module, X), check_qnn(module)):
            assert codes(check, "error") == errors
            assert codes(check, "warning") == warnings | {"hybrid_model"}
        trained = [value for value in module.parameters() if value.requires_grad]
        assert torch.equal(state, torch.get_rng_state()) and all(v.grad is None for v in trained)
        module(torch.tensor(X, dtype=torch.float)).square().sum().backward()
        assert all(v.grad is not None and v.grad.any() for v in trained) == (not errors | warnings)

    assert codes(check_qnn(layer().requires_grad_(False)), "error") == {"frozen_weights"}
    assert codes(check_qnn(nn.Sequential(nn.Linear(2, 3), layer()), X), "error") == {"module_fails"}
    images = nn.Sequential(nn.Conv2d(1, 2, 3), nn.Flatten(), layer())
    assert "input_gradients" in codes(check_qnn(images), "warning")
    assert "input_gradients" in codes(check_qnn(images, np.ones((5, 1, 3, 3))), "error")
    unordered = nn.ModuleList([layer(), nn.Conv2d(1, 2, 3)])
    assert "input_gradients" in codes(check_qnn(unordered), "warning")
    amplitudes = connector(estimator(raw_feature_vector(2), ra(1, 1)))
    assert codes(check_qnn(amplitudes), "error") == {"no_gradient"}


def test_what_a_torch_module_does_with_its_quantum_layer():
    torch = pytest.importorskip("torch")
    nn, rows = torch.nn, torch.tensor(X, dtype=torch.float)

    class Apply(nn.Module):
        def __init__(self, function, inner=None):
            super().__init__()
            self.function, self.inner = function, inner

        def forward(self, values):
            return self.function(values, self.inner)

    def layer(build=estimator, input_gradients=True):
        return connector(accelerate(build(*PARTS, input_gradients=input_gradients)))

    def moved(module):
        """Train for two steps, and tell whether each layer has changed."""
        layers = [part for part in module.modules() if list(part.parameters(recurse=False))]
        before = [part.weight.detach().clone() for part in layers]
        optimizer = torch.optim.SGD(module.parameters(), lr=0.5)
        for _ in range(2):
            optimizer.zero_grad()
            (module(rows) - rows[:, :1]).square().mean().backward()
            optimizer.step()
        return [not torch.allclose(p.weight, w) for p, w in zip(layers, before, strict=True)]

    torch.manual_seed(0)
    head = nn.Linear(1, 1)
    nn.init.zeros_(head.weight)
    mean, sign = Apply(lambda p, _: p.mean(1, keepdim=True)), Apply(lambda h, _: h.sign())
    for layers, errors, warnings in (
        ([nn.Linear(2, 2), layer(), head], set(), set()),
        ([nn.Linear(2, 2), nn.BatchNorm1d(2), layer()], set(), set()),
        ([layer(sampler), mean], {"no_gradient"}, set()),
        ([layer(), nn.LayerNorm(1)], {"no_gradient"}, set()),
        ([nn.Linear(2, 2), sign, layer()], set(), {"no_gradient"}),
        (
            [nn.Linear(2, 1), nn.Softmax(1), nn.Linear(1, 2), layer()],
            {"identical_samples"},
            {"no_gradient"},
        ),
    ):
        module = nn.Sequential(*layers)
        check = check_qnn(module, 4 * rows - 2)
        assert codes(check, "error") == errors
        assert codes(check, "warning") - {"hybrid_model", "dead_weights"} == warnings
        assert all(moved(module)) == (not errors | warnings)

    skip = Apply(lambda h, inner: h + inner(h), layer(input_gradients=False))
    assert "input_gradients" in codes(check_qnn(nn.Sequential(nn.Linear(2, 2), skip)), "error")
    for container, warned in ((list, True), (nn.ModuleList, False)):
        listed = Apply(lambda h, inner: inner[0](h), container([nn.Linear(2, 2)]))
        assert ("unregistered_layers" in codes(check_qnn(nn.Sequential(listed, layer())))) == warned

    square = type(layer())(estimator(*PARTS), np.ones((2, 2)))
    for module, batch, code in (
        (nn.Sequential(nn.Linear(2, 2), layer()), rows.double(), "module_fails"),
        (square, rows, "initial_point"),
    ):
        assert codes(check_qnn(module, batch), "error") == {code}
        with pytest.raises(RuntimeError):
            module(batch).sum().backward()


def test_the_trials_leave_no_trace(tmp_path, capsys):
    def called(*_):
        pytest.fail("the check called the user's function")

    def state(model):
        seeds = algorithm_globals.random.bit_generator.state, np.random.get_state()
        files = [path.read_bytes() for path in tmp_path.iterdir()]
        return dill.dumps((model, seeds, random.getstate(), files))

    for optimizer in (
        opt.SPSA(termination_checker=called, blocking=True),
        opt.QNSPSA(called),
        opt.UMDA(),
        opt.NFT(),
        opt.P_BFGS(),
        opt.TNC(disp=True, callback=called),
        opt.ADAM(snapshot_dir=str(tmp_path)),
        lambda fun, x0, jac: called(),
    ):
        model = vqc(2, 1, ra(2, 1), optimizer=optimizer, callback=called, initial_point=np.ones(4))
        before = state(model)
        assert check_qnn(model, X, LABELS["words"]).ok
        assert state(model) == before
    model = classifier(fast("one"))
    monitor = TrainingMonitor(model, X, SIGNS)
    assert check_qnn(model, X, SIGNS).ok and not monitor.history
    assert not capsys.readouterr().out
