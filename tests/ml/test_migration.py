"""What versions 0.1 and 0.2 stored opens whole. The JSON files have what they then reported."""

import json
import pickle
import pickletools
import subprocess
import sys
from pathlib import Path

import dill
import numpy as np
import pytest
import qiskit
from qiskit_machine_learning.algorithms import TrainableModel

from qiskit_magic_bounds.ml import Accelerated, Certificate, TrainingMonitor, accelerate, restore

SAVED = Path(__file__).parent / "saved-0.1"
ROWS = json.loads((SAVED / "rows.json").read_text())
SAVED_2 = SAVED.with_name("saved-0.2")
KNOWN = json.loads((SAVED_2 / "known.json").read_text())
X, Y = np.array(KNOWN["X"]), np.array(KNOWN["y"])

pytestmark = pytest.mark.skipif(
    not qiskit.__version__.startswith("2.6"),
    reason="the files hold circuits as Qiskit 2.6 pickles them",
)
same_python = pytest.mark.skipif(
    sys.version_info[:2] != (3, 11), reason="a saved VQC holds the bytecode of Python 3.11"
)


def load(name):
    return TrainableModel.from_dill(SAVED / f"{name}.dill")


@pytest.mark.parametrize("name", ROWS)
def test_the_history_is_whole(name):
    found = TrainingMonitor.of(load(name)).rows()
    for old, new in zip(ROWS[name], found, strict=True):
        assert new["certificate"] >= new["training_error"]
        assert new | {"certificate": 0} == pytest.approx(old | {"certificate": 0}, nan_ok=True)


def test_a_certificate_is_for_the_weights_of_its_step():
    for step in TrainingMonitor.of(load("classifier")).history:
        true_error = abs((step.weights[0] + 1.5 * np.pi) % (2 * np.pi) - np.pi) / np.pi
        assert true_error <= step.certificate.value < 1


def test_a_regressor_keeps_its_label_range_and_its_stop():
    monitor = load("regressor").callback
    assert monitor.stopped
    assert all(step.certificate.value <= 2.5**2 + 1e-9 for step in monitor.history)


def test_a_model_saved_during_fit_trains_on():
    model, rows = load("during"), np.array([[-1.0], [1.0]])
    monitor = TrainingMonitor.of(model)
    before = len(monitor.history)
    with pytest.warns(UserWarning, match="other rows"):
        model.fit(rows, np.sign(rows[:, 0]))
    assert len(monitor.history) == before + 3


@pytest.mark.parametrize("name", [*ROWS, "during"])
def test_saved_again_it_names_only_the_public_class(name):
    model = load(name)
    saved = dill.dumps(model)
    names = {a for _, a, _ in pickletools.genops(saved) if "qiskit_magic_bounds" in str(a)[:30]}
    assert names == {"qiskit_magic_bounds.ml"}
    assert len(TrainingMonitor.of(dill.loads(saved)).history) == len(
        TrainingMonitor.of(model).history
    )


def unpickle(name):
    return pickle.loads((SAVED_2 / f"{name}.pickle").read_bytes())


def assert_same_rows(found, known):
    for new, old in zip(found, known, strict=True):
        assert {key: new[key] for key in old} == pytest.approx(old, nan_ok=True)


@same_python
@pytest.mark.parametrize("name", ["monitored", "accelerated"])
def test_a_monitored_classifier_of_0_2(name):
    model = TrainableModel.from_dill(SAVED_2 / f"{name}.dill")
    monitor = TrainingMonitor.of(model)
    assert isinstance(model.neural_network, Accelerated) == (name == "accelerated")
    assert_same_rows(monitor.rows(), KNOWN[name]["rows"])
    assert str(len(monitor.history)) in str(monitor)
    assert accelerate(model).predict(X).tolist() == KNOWN[name]["labels"]
    model.fit(X, Y)
    assert len(monitor.history) > len(KNOWN[name]["rows"])


def test_an_accelerated_network_of_0_2():
    network, point = unpickle("network"), (X[:3], KNOWN["weights"])
    found = [network.forward(*point), *network.backward(*point)]
    for new, old in zip(found, KNOWN["network"], strict=True):
        assert new == pytest.approx(np.array(old))
    assert isinstance(network, Accelerated) and not isinstance(restore(network), Accelerated)
    assert "EstimatorQNN" in repr(network)


def test_an_accelerated_support_vector_machine_of_0_2():
    machine = unpickle("machine")
    assert isinstance(machine.quantum_kernel, Accelerated) and "QSVC" in repr(machine)
    assert machine.decision_function(X) == pytest.approx(KNOWN["machine"])


def test_an_accelerated_connector_of_0_2():
    torch, module = pytest.importorskip("torch"), unpickle("connector")
    outputs = module(torch.tensor(X[:3]))
    outputs.sum().backward()
    assert isinstance(module.neural_network, Accelerated) and "TorchConnector" in repr(module)
    assert np.allclose(outputs.detach(), KNOWN["connector"])
    assert np.allclose(module.weight.grad, np.sum(KNOWN["network"][2], axis=(0, 1)), atol=1e-5)


@pytest.mark.parametrize("name", ["certify", "certify_kernel", "fit_certified"])
def test_a_certificate_of_0_2(name):
    certificate, known = unpickle(name), dict(KNOWN[name])
    bounds = {method: found.error_bound for method, found in certificate.guarantees.items()}
    assert bounds == known.pop("bounds")
    for field, value in known.items():
        assert np.array_equal(getattr(certificate, field), value)
    assert certificate.best.detail in " ".join(str(certificate).split())
    assert Certificate.from_json(certificate.to_json()).statement == certificate.statement


@same_python
def test_a_comparison_of_0_2():
    table, known = dill.loads((SAVED_2 / "comparison.dill").read_bytes()), KNOWN["comparison"]
    assert table.best == known["best"]
    assert_same_rows(table.rows(), known["rows"])
    for name, labels in known["labels"].items():
        assert accelerate(table.models[name]).predict(X).tolist() == labels
        assert name in str(table) and f"{table.certificates[name].training_error:.3f}" in str(table)


def test_a_check_of_0_2_makes_the_report_that_was_not_read():
    check, known = unpickle("check"), KNOWN["check"]
    assert [str(finding) for finding in check.findings] == known["findings"]
    assert check.ok and check.dead_weights == known["dead_weights"]
    assert check.variances.gradient.value == known["variance"]
    assert all(finding.code in str(check) for finding in check.findings)
    assert check.reports[0].best.value == pytest.approx(known["best"], rel=0.01)
    assert check.reports[0].best_name in str(check)


def test_the_modules_of_old_files_are_made_only_when_one_is_opened():
    program = (
        "import sys, qiskit_magic_bounds.ml; old = 'qiskit_magic_bounds.ml.subject'; "
        "print(old in sys.modules, hasattr(__import__(old, fromlist=['Subject']), 'Subject'))"
    )
    printed = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout
    assert printed.split() == ["False", "True"]


def test_the_stored_files_are_not_from_this_version():
    # A certificate of 0.2 has no field "tried". Files that were written again would prove nothing.
    stored = pickletools.genops((SAVED_2 / "certify.pickle").read_bytes())
    assert "tried" not in [argument for _, argument, _ in stored]
