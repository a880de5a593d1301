"""A copy calls the user's own callbacks, and shares no other state with the original."""

from functools import partial

import numpy as np
import pytest
from qiskit.circuit.library import real_amplitudes, z_feature_map
from qiskit_machine_learning.algorithms import VQC
from qiskit_machine_learning.kernels import TrainableFidelityStatevectorKernel
from qiskit_machine_learning.kernels.algorithms import QuantumKernelTrainer
from qiskit_machine_learning.optimizers import ADAM, COBYLA, SPSA, GradientDescent
from scipy.optimize import minimize
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from qiskit_magic_bounds.ml import TrainingMonitor, accelerate, restore

MAP, ANSATZ = z_feature_map(2, reps=1), real_amplitudes(2, reps=1)
X = np.random.default_rng(0).uniform(0, 1.5, (6, 2))
Y = np.arange(6) % 2


def vqc(kind=VQC, **options):
    defaults = {"optimizer": COBYLA(12), "initial_point": np.ones(4)}
    return kind(feature_map=MAP, ansatz=ANSATZ, **defaults | options)


def spsa(**options):
    return SPSA(2, **{"learning_rate": 0.05, "perturbation": 0.05} | options)


def note(calls, *_):
    calls.append(1)


class Log:
    def __init__(self):
        self.calls = []
        self.uncopyable = (line for line in ())

    def __call__(self, *_):
        note(self.calls)

    def rates(self):
        while True:
            self()
            yield 0.05


@pytest.mark.parametrize(
    "form", [lambda log: log, lambda log: log.__call__, lambda log: partial(note, log.calls)]
)
@pytest.mark.parametrize(
    "options",
    [
        lambda f: {"callback": f},
        lambda f: {"callback": f, "optimizer": ADAM(2)},
        lambda f: {"optimizer": COBYLA(16, callback=f)},
        lambda f: {"optimizer": spsa(termination_checker=f)},
        lambda f: {"optimizer": partial(minimize, callback=f, options={"maxiter": 2})},
    ],
)
def test_every_form_in_every_place(form, options):
    log = Log()
    nested = make_pipeline(make_pipeline(vqc(**options(form(log)))))
    accelerate(restore(accelerate(nested))).fit(X, Y)
    assert log.calls


def test_a_schedule_and_the_generator_that_a_fit_leaves():
    log = Log()
    fast = accelerate(vqc(optimizer=GradientDescent(2, learning_rate=log.rates))).fit(X, Y)
    assert len(log.calls) == 2
    accelerate(restore(fast)).fit(X, Y)
    assert len(log.calls) == 4


def test_a_kernel_trainer():
    log = Log()
    kernel = TrainableFidelityStatevectorKernel(
        feature_map=ANSATZ.compose(MAP), training_parameters=list(ANSATZ.parameters)
    )
    accelerate(QuantumKernelTrainer(kernel, optimizer=spsa(callback=log))).fit(X, Y)
    assert len(log.calls) == 2


def test_the_candidates_of_a_search():
    first, second, third = Log(), Log(), Log()
    optimizer = spsa(termination_checker=second)
    grid = {"vqc": [vqc(callback=first)], "vqc__optimizer": [optimizer], "vqc__callback": [third]}
    copied = accelerate(GridSearchCV(make_pipeline(vqc()), grid)).param_grid
    assert copied["vqc"][0].callback is first
    assert copied["vqc__optimizer"][0] is not optimizer
    assert copied["vqc__optimizer"][0].termination_checker is second
    assert copied["vqc__callback"][0] is third


class Recording(VQC):
    def __init__(self, **options):
        self.calls = []
        super().__init__(callback=partial(self.record, "step"), **options)

    def record(self, label, *_):
        self.calls.append(label)


def test_a_models_own_method_follows_the_copy():
    model = vqc(Recording)
    assert accelerate(model).fit(X, Y).calls
    assert not model.calls


def test_an_attached_monitor_is_copied_but_not_its_callbacks():
    log, rule = Log(), Log()
    model = vqc(callback=log)
    monitor = TrainingMonitor(model, X, Y, stop_when=rule)
    fast = accelerate(model).fit(X, Y)
    assert len(TrainingMonitor.of(fast).history) == len(log.calls) == len(rule.calls) == 12
    assert not monitor.history


def test_a_copy_made_during_a_monitored_fit_does_not_report_to_the_monitor():
    copies = []

    def checkpoint(*_):
        copies.append(restore(fast))

    fast = accelerate(vqc(optimizer=spsa(), callback=checkpoint))
    TrainingMonitor(fast, X, Y)
    fast.fit(X, Y)
    assert copies[0].optimizer.callback is checkpoint
