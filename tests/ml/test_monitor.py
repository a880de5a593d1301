import copy
import pickle

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from qiskit.circuit.library import z_feature_map
from qiskit.primitives import StatevectorSampler
from qiskit_machine_learning import optimizers
from qiskit_machine_learning.algorithms import VQC, NeuralNetworkClassifier, NeuralNetworkRegressor
from qiskit_machine_learning.utils import algorithm_globals
from scipy.optimize import minimize

from qiskit_magic_bounds import MagicBoundsError, analyze
from qiskit_magic_bounds.ml import TrainingMonitor, certify
from tests.ml.small_models import line_data, line_sampler, pair, pair_data
from tests.ml.tutorials import connector, line_regressor, ra, tutorial

matplotlib.use("Agg")

ROWS, SIGNS = pair_data(4)
BITS = np.array([0, 1, 1, 0])


def descend(fun, x0, jac=None, bounds=None):
    result = optimizers.OptimizerResult()
    result.x = x0
    for _ in range(3):
        result.x = result.x - 0.1 * jac(result.x).ravel()
    return result


OPTIMIZERS = {
    "COBYLA": lambda: optimizers.COBYLA(maxiter=7),
    "L_BFGS_B": lambda: optimizers.L_BFGS_B(maxfun=2, maxiter=2),
    "SLSQP": lambda: optimizers.SLSQP(maxiter=2),
    "TNC": lambda: optimizers.TNC(maxiter=3),
    "NFT": lambda: optimizers.NFT(maxiter=3),
    "SPSA": lambda: optimizers.SPSA(maxiter=4, learning_rate=0.1, perturbation=0.1),
    "ADAM": lambda: optimizers.ADAM(maxiter=3),
    "GradientDescent": lambda: optimizers.GradientDescent(maxiter=3),
    "UMDA": lambda: optimizers.UMDA(maxiter=3, size_gen=4),
    "GSLS": lambda: optimizers.GSLS(maxiter=2),
    "callable": lambda: descend,
}


def noisy_vqc(name, callback=None):
    """A model whose result depends on every draw from either of two generators."""
    algorithm_globals.random_seed = 3
    primitive = StatevectorSampler(default_shots=16, seed=np.random.default_rng(3))
    circuits = z_feature_map(2, reps=1), ra(2, 1)
    return VQC(None, *circuits, optimizer=OPTIMIZERS[name](), callback=callback, sampler=primitive)


@pytest.mark.parametrize("own_callback", [False, True])
@pytest.mark.parametrize("name", OPTIMIZERS)
def test_training_is_the_same_with_every_optimizer(name, own_callback):
    calls, watched_calls = [], []
    alone = noisy_vqc(name, (lambda *a: calls.append(len(a))) if own_callback else None)
    alone.fit(ROWS, BITS)
    model = noisy_vqc(name, (lambda *a: watched_calls.append(len(a))) if own_callback else None)
    settings = (
        vars(model.optimizer).get("callback"),
        vars(model.optimizer).get("termination_checker"),
    )
    monitor = TrainingMonitor(model, ROWS, BITS, stop_when=lambda step: False)
    model.fit(ROWS, BITS)
    assert np.array_equal(model.weights, alone.weights) and watched_calls == calls
    assert len(monitor.history) >= 2 and np.isfinite([step.loss for step in monitor.history]).all()
    assert not calls or len(monitor.history) == len(calls)
    assert settings == tuple(map(vars(model.optimizer).get, ("callback", "termination_checker")))


@pytest.mark.parametrize("name", ["COBYLA", "SPSA"])
@pytest.mark.parametrize("holder", ["model", "optimizer"])
def test_assigning_the_monitor_as_a_callback_is_harmless(name, holder):
    calls = []
    model = noisy_vqc(name, lambda *a: calls.append(a))
    TrainingMonitor(model, ROWS, BITS)
    monitor = TrainingMonitor(model, ROWS, BITS)
    (model if holder == "model" else model.optimizer).callback = monitor
    model.fit(ROWS, BITS)
    assert len(monitor.history) == len(calls) == {"COBYLA": 7, "SPSA": 4}[name]
    monitor.detach()
    model.fit(ROWS, BITS)
    assert len(calls) == 2 * len(monitor.history)


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_stop_when(name):
    model = noisy_vqc(name)
    monitor = TrainingMonitor(model, ROWS, BITS, stop_when=lambda step: step.index == 0)
    model.fit(ROWS, BITS)
    assert monitor.stopped and len(monitor.history) == 1
    assert np.array_equal(model.weights, monitor.history[0].weights)


def test_patience_keeps_the_best_step_and_the_records_are_right():
    (rows, labels), held = line_data(40), line_data(30, seed=1)
    qnn = line_regressor()
    model = NeuralNetworkClassifier(qnn, optimizer=optimizers.COBYLA(), initial_point=[0.4])
    monitor = TrainingMonitor(model, rows, labels, holdout=held, patience=3)
    model.fit(rows, labels)
    best = min(monitor.history, key=lambda step: step.loss)
    tightest = min(monitor.history, key=lambda step: step.certificate.value)
    assert monitor.stopped and len(monitor.history) == max(best.index, tightest.index) + 4
    assert np.array_equal(model.weights, best.weights)
    assert best.training_error == pytest.approx(1 - model.score(rows, labels))
    assert best.holdout_error == pytest.approx(1 - model.score(*held))
    assert best.loss == pytest.approx(
        np.mean((qnn.forward(rows, best.weights)[:, 0] - labels) ** 2)
    )
    assert best.magic == analyze(qnn.circuit, weights=best.weights).magic
    assert (best.p_max, best.cr) == (
        abs(best.weights[0]) / 2,
        float(abs(best.weights[0]) < np.log(4)),
    )
    rounded = certify(model, rows, labels, budget=0)
    assert best.certificate.kind == "upper" and best.certificate.value == rounded.error_bound


def test_loss_is_recorded_where_the_optimizer_never_evaluates_it():
    rows, signs = line_data(6)
    labels, qnn = ((1 - signs) / 2).astype(int), line_sampler()
    model = NeuralNetworkClassifier(
        qnn, optimizer=optimizers.ADAM(maxiter=2), initial_point=np.ones(1)
    )
    monitor = TrainingMonitor(model, rows, labels)
    model.fit(rows, labels)
    wrong = qnn.forward(rows, [1.0])[np.arange(6), 1 - labels]
    assert len(monitor.history) == 3 and monitor.history[0].loss == pytest.approx(wrong.mean())


def test_certificate_says_when_it_is_no_guarantee():
    rows, signs = line_data(6)
    seeded = line_sampler(sampler=StatevectorSampler(seed=1))
    monitor = TrainingMonitor(seeded, rows, (1 - signs) / 2)
    monitor([0.3], 1.0)
    assert monitor.history[0].certificate.kind == "estimate" and "estimates" in str(monitor)
    monitor = TrainingMonitor(NeuralNetworkRegressor(line_regressor()), rows, 9 * signs)
    monitor([0.3])
    assert monitor.history[0].certificate.value == np.inf


def test_model_can_be_saved_and_copied(tmp_path):
    model = noisy_vqc("COBYLA", lambda *a: model.to_dill(tmp_path / "during"))
    monitor = TrainingMonitor(model, ROWS, BITS, stop_when=lambda step: False)
    model.fit(ROWS, BITS).to_dill(tmp_path / "after")
    for other in (
        *(VQC.from_dill(tmp_path / name) for name in ("during", "after")),
        copy.deepcopy(model),
    ):
        other.callback = None
        other.fit(ROWS, BITS)
        assert len(other._minimize.watcher.history) == 14
    assert len(monitor.history) == 7
    assert pickle.loads(pickle.dumps(monitor.history))[3].magic == monitor.history[3].magic


def test_own_optimizer():
    rows, labels = line_data(20)
    monitor = TrainingMonitor(line_regressor(), rows, labels)
    result = minimize(lambda w: np.cosh(w[0] + 1.5), [0.0], callback=monitor)
    assert len(monitor.history) == result.nit and monitor.history[-1].training_error < 0.1
    for arguments in ((), ([1, 2], 0.1), ([1], "low")):
        with pytest.raises(MagicBoundsError):
            monitor(*arguments)


def test_torch_loop():
    torch = pytest.importorskip("torch")
    rows, labels = (torch.tensor(part, dtype=torch.float32) for part in (ROWS, SIGNS))
    model = connector(pair())
    monitor = TrainingMonitor(model, rows, labels, stop_when=lambda step: step.index == 2)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(9):
        optimizer.zero_grad()
        loss = ((model(rows)[:, 0] - labels) ** 2).mean()
        if monitor(loss):
            break
        loss.backward()
        optimizer.step()
    first, _, last = monitor.history
    assert first.loss > last.loss == loss.item() and last.certificate.kind == "upper"
    assert np.array_equal(last.weights, model.weight.detach().numpy())
    assert not np.array_equal(first.weights, last.weights)

    monitor = TrainingMonitor(*tutorial("05 hybrid"))
    monitor(0.5)
    assert monitor.history[0].certificate is None and "classical layers" in str(monitor)
    assert len(monitor.plot().axes) == 2  # it has no errors to draw
    with pytest.raises(MagicBoundsError, match="patience"):
        TrainingMonitor(*tutorial("05 hybrid"), patience=2)


def test_plot():
    model = noisy_vqc("COBYLA")
    monitor = TrainingMonitor(model, ROWS, BITS)
    with pytest.raises(MagicBoundsError, match="no steps"):
        monitor.plot()
    model.fit(ROWS, BITS)
    figure, ax = pyplot.subplots()
    assert monitor.plot(ax, title=r"$\bad{$") is figure
    figure.canvas.draw()
    assert list(ax.lines[0].get_ydata()) == [row["loss"] for row in monitor.rows()]
    assert [len(axes.lines) for axes in figure.axes] == [1, 2]  # the loss has an axis of its own
    assert list(figure.axes[1].lines[1].get_ydata()) == [r["certificate"] for r in monitor.rows()]

    def labels(figure):
        return [[t.get_text().split()[0] for t in a.get_legend().texts] for a in figure.axes]

    assert labels(monitor.plot()) == [["Loss"], ["Training", "Certificate"], ["log₂"]]
    asked = monitor.plot(show=["p_max", "cr"])
    assert labels(asked) == [["p_max", "CR"]]
    assert list(asked.axes[0].lines[0].get_ydata()) == [step.p_max for step in monitor.history]
    assert len(monitor.plot(show="cr").axes[0].lines) == 1
    with pytest.raises(MagicBoundsError, match="choose among"):
        monitor.plot(show=["accuracy"])
    pyplot.close("all")
