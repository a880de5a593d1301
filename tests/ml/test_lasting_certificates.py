"""A model remembers the split that certified it, and a certificate can be stored."""

import json
from dataclasses import fields
from pathlib import Path

import dill
import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit.library import real_amplitudes, z_feature_map
from qiskit.primitives import StatevectorSampler
from qiskit_machine_learning.algorithms import QSVC, VQC
from qiskit_machine_learning.kernels import FidelityStatevectorKernel
from qiskit_machine_learning.neural_networks import EstimatorQNN
from qiskit_machine_learning.optimizers import COBYLA
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler

import qiskit_magic_bounds
from qiskit_magic_bounds import MagicBoundsError
from qiskit_magic_bounds.ml import (
    Certificate,
    accelerate,
    certify,
    compare,
    fit_certified,
    prune,
    restore,
)
from tests.ml.formulas import betting_limit
from tests.ml.tutorials import network


def clusters(count, seed=0):
    rng = np.random.default_rng(seed)
    labels = rng.integers(2, size=count)
    return np.array([[0.3, 1.1], [1.1, 0.4]])[labels] + rng.normal(0, 0.2, (count, 2)), labels


ROWS, LABELS = clusters(120)


def parts():
    return z_feature_map(2, reps=1), real_amplitudes(2, reps=2)


def vqc():
    encoding, ansatz = parts()
    return accelerate(VQC(feature_map=encoding, ansatz=ansatz, optimizer=COBYLA(20)))


def hybrid():
    torch = pytest.importorskip("torch")
    from qiskit_machine_learning.connectors import TorchConnector

    layer = TorchConnector(network(EstimatorQNN, *parts()))
    return accelerate(torch.nn.Sequential(layer, torch.nn.Linear(1, 2)))


MODELS = {
    "VQC": vqc,
    "pipeline": lambda: make_pipeline(MinMaxScaler((0, 1.5)), vqc()),
    "QSVC": lambda: QSVC(quantum_kernel=FidelityStatevectorKernel(feature_map=parts()[0])),
    "classical": LogisticRegression,
    "hybrid": hybrid,
}


def certified(name, **options):
    model = MODELS[name]()
    found = fit_certified(model, ROWS, LABELS, budget=1e8, **options)
    assert found.method == "split"
    return model, found


def remembers(model, rows=ROWS, labels=LABELS, **options):
    return "split" in certify(model, rows, labels, budget=1e7, **options).guarantees


@pytest.mark.parametrize("name", MODELS)
def test_certify_gives_the_same_bound_again_also_after_saving(name):
    model, found = certified(name, tried=2)
    for same in (model, dill.loads(dill.dumps(model))):
        again = certify(same, ROWS, LABELS)
        assert again.error_bound == pytest.approx(found.error_bound) and again.tried == 2
        assert set(again.guarantees) == {"trivial", "split"}  # it replaces the other methods
        assert np.array_equal(again.held_out, found.held_out)


def test_a_bare_network_remembers_it_for_the_certified_weights():
    qnn, signs = accelerate(network(EstimatorQNN, *parts())), 2 * LABELS - 1
    weights = fit_certified(qnn, ROWS, signs, budget=1e8).weights
    assert remembers(qnn, labels=signs, weights=weights)
    assert not remembers(qnn, labels=signs, weights=weights + 1e-9)


def test_another_primitive_gets_the_same_share_for_its_own_losses():
    model, found = certified("VQC")
    right = model.predict_proba(ROWS)[np.arange(120), LABELS][found.held_out]
    plain = restore(model)
    plain.neural_network.sampler = StatevectorSampler(
        default_shots=9, seed=np.random.default_rng(0)
    )
    limit = betting_limit(stats.binom.cdf(4, 9, right), -np.log(found.best.delta))
    for noisy in (plain, accelerate(model, shots=9, seed=0)):
        assert certify(noisy, ROWS, LABELS).error_bound == pytest.approx(limit, rel=1e-5)


def test_new_held_out_rows_share_delta_with_it_and_its_own_are_refused():
    model, found = certified("VQC")
    both = certify(model, ROWS, LABELS, holdout=clusters(50, seed=1))
    assert both.guarantees["split"].delta == pytest.approx(found.best.delta / 2)
    assert both.guarantees["holdout"].delta == 0.025
    held = found.held_out
    rest = np.setdiff1d(np.arange(120), held)
    with pytest.raises(MagicBoundsError, match="leave holdout= out"):
        certify(model, ROWS[rest], LABELS[rest], holdout=(ROWS[held], LABELS[held]))


def test_other_rows_do_not_get_it():
    model, _ = certified("VQC")
    flipped = LABELS.copy()
    flipped[0] ^= 1
    assert not remembers(model, ROWS[::-1], LABELS[::-1]) and not remembers(model, labels=flipped)


def nudge_weights(model):
    model[-1].fit_result.x[0] += 1e-6


def nudge_scaler(model):
    model[0].min_[0] += 1e-6


def change_readout(model):
    model[-1].neural_network.set_interpret(lambda outcome: outcome >> 1, 2)


@pytest.mark.parametrize(
    "change",
    [
        nudge_weights,
        nudge_scaler,
        change_readout,
        lambda model: model.fit(ROWS, LABELS),
        lambda model: model.steps.insert(1, ("shift", FunctionTransformer(lambda x: x + 0.1))),
    ],
    ids=["weights", "scaler", "readout", "fit", "step"],
)
def test_any_change_erases_it(change):
    model, _ = certified("pipeline")
    change(model)
    assert not remembers(model)


@pytest.mark.parametrize("name", ["QSVC", "classical"])
def test_fit_erases_it(name):
    assert not remembers(certified(name)[0].fit(ROWS, LABELS))


def test_a_change_to_a_classical_layer_erases_it():
    model, _ = certified("hybrid")
    model[1].bias.data[0] += 1e-3
    assert not remembers(model)


def test_a_readout_that_differs_only_in_its_closure_erases_it():
    def bit(position):
        return lambda outcome: outcome >> position & 1

    model = vqc()
    model.neural_network.set_interpret(bit(0), 2)
    qnn = model.neural_network
    weights = fit_certified(qnn, ROWS, LABELS, budget=1e8).weights
    assert remembers(qnn, weights=weights)
    qnn.set_interpret(bit(1), 2)
    assert not remembers(qnn, weights=weights)


def test_a_further_choice_multiplies_the_models_tried():
    model, found = certified("classical", tried=5)
    again = certify(model, ROWS, LABELS, tried=4)
    assert again.tried == 20 and again.best.delta == pytest.approx(found.best.delta / 4)


def test_another_gate_of_the_same_name_erases_it():
    def boxed(reps):
        circuit = QuantumCircuit(2)
        circuit.append(z_feature_map(2, reps=reps).to_gate(), [0, 1])
        return FidelityStatevectorKernel(feature_map=circuit)

    model = QSVC(quantum_kernel=boxed(1))
    fit_certified(model, ROWS, LABELS)
    assert remembers(dill.loads(dill.dumps(model)))
    model.quantum_kernel = boxed(2)
    assert not remembers(model)


def test_a_subclass_that_may_read_any_attribute_remembers_nothing():
    class Sharpened(FidelityStatevectorKernel):
        def evaluate(self, x_vec, y_vec=None):
            return super().evaluate(x_vec, y_vec) ** self.power

    kernel = Sharpened(feature_map=parts()[0])
    kernel.power = 1
    model = QSVC(quantum_kernel=kernel)
    fit_certified(model, ROWS[:40], LABELS[:40])
    model.quantum_kernel.power = 3
    assert not remembers(model, ROWS[:40], LABELS[:40])


def test_prune_erases_it():
    assert not remembers(prune(certified("VQC")[0], ROWS, LABELS).model)


def test_the_pick_of_a_comparison_keeps_its_share():
    table = compare({"a": vqc(), "b": MODELS["QSVC"]()}, ROWS, LABELS, budget=1e8, baselines={})
    again = certify(table.models[table.best], ROWS, LABELS)
    assert again.error_bound == pytest.approx(table.certificates[table.best].error_bound)


@pytest.mark.parametrize("name", ["VQC", "QSVC", "hybrid"])
def test_json_keeps_every_field(name):
    found = certified(name, seed=3)[1]
    text = found.to_json()
    stored, opened = json.loads(text, parse_constant=pytest.fail), Certificate.from_json(text)
    assert (stored["seed"], stored["version"]) == (3, qiskit_magic_bounds.__version__)
    assert stored["error_bound"] == found.error_bound and len(stored["digest"]) == 64
    for field in fields(Certificate):
        if field.name != "guarantees":
            np.testing.assert_equal(getattr(opened, field.name), getattr(found, field.name))
    assert str(opened) == str(found) and np.array_equal(opened.weights, found.weights)


def test_the_digest_tells_rows_apart():
    model = LogisticRegression().fit(ROWS, LABELS)
    first, same, other = (
        certify(model, r, LABELS).digest for r in (ROWS, ROWS.copy(), ROWS + 1e-9)
    )
    assert first == same != other


STORED = Path(__file__).with_name("certificate-format-1.json")


def test_the_stored_format_opens():
    text = STORED.read_text(encoding="utf-8")
    opened, stored = Certificate.from_json(text), json.loads(text)
    assert json.loads(opened.to_json()) == stored and opened.statement == stored["statement"]
    assert (
        Certificate.from_json(b"\xef\xbb\xbf" + text.encode()).class_bounds == opened.class_bounds
    )


@pytest.mark.parametrize(
    "change",
    [{"certificate_format": 2}, {"error_bound": 0.001}, {"guarantees": {}}, {"delta": "x"}],
)
def test_damaged_json_is_refused(change):
    stored = json.loads(STORED.read_text(encoding="utf-8"))
    with pytest.raises(MagicBoundsError, match="no whole certificate"):
        Certificate.from_json(json.dumps(stored | change))
