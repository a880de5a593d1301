import numpy as np
import pytest
from qiskit.circuit import ParameterVector
from qiskit.circuit.library import z_feature_map, zz_feature_map
from qiskit.primitives import StatevectorSampler
from qiskit_machine_learning.algorithms import QSVC, QSVR, PegasosQSVC
from qiskit_machine_learning.kernels import (
    FidelityQuantumKernel,
    TrainableFidelityStatevectorKernel,
)
from qiskit_machine_learning.state_fidelities import ComputeUncompute
from scipy import stats

from qiskit_magic_bounds import MagicBoundsError
from qiskit_magic_bounds.ml import TrainingMonitor, certify, check_qnn
from qiskit_magic_bounds.ml.reading.quantum_kernel import Fidelities
from qiskit_magic_bounds.ml.reading.svm import read_machine
from tests.ml.small_models import blobs, codes, kernel


def test_simulated_kernel_is_qiskits():
    rows = blobs(5)[0]
    own = FidelityQuantumKernel(feature_map=zz_feature_map(2))
    np.testing.assert_allclose(
        Fidelities(own)(rows, rows[:2]), own.evaluate(rows, rows[:2]), atol=1e-9
    )


@pytest.mark.parametrize("kind", ["two", "three", "pegasos"])
def test_pairs_give_the_machines_decision_function(kind):
    rows, labels = blobs(30, 3 if kind == "three" else 2, flips=0.2)
    if kind == "pegasos":
        model = PegasosQSVC(quantum_kernel=kernel(), C=10, num_steps=30, seed=0)
    else:
        model = QSVC(quantum_kernel=kernel(), decision_function_shape="ovo")
    support, duels = read_machine(model.fit(rows, labels))
    values = [kernel().evaluate(rows, support) @ d.coefficients + d.intercept for d in duels]
    expected = model.decision_function(rows).reshape(30, -1).T * (-1 if kind == "two" else 1)
    np.testing.assert_allclose(values, expected, atol=1e-9)
    assert certify(model, rows, labels).training_error == pytest.approx(
        1 - model.score(rows, labels)
    )


@pytest.mark.parametrize("classes", [2, 3])
def test_margin_bound_holds_and_bites(classes):
    model = QSVC(quantum_kernel=kernel()).fit(*blobs(30, classes))
    # The bound holds for all machines at once, so it may be read on more rows than were fitted.
    rows, labels = blobs(4000, classes, seed=1, flips=0.05)
    certificate = certify(model, rows, labels)
    assert certificate.method == "kernel_margin"
    assert 0.05 < certificate.error_bound < (0.25 if classes == 2 else 0.6)
    check = check_qnn(model, rows, labels, delta=0.025)
    assert check.kernel_bounds["kernel_margin"].value == certificate.error_bound


def test_shots_widen_the_margin_bound():
    rows, labels = blobs(1000)
    model = QSVC(quantum_kernel=kernel()).fit(rows[:20], labels[:20])
    exact = certify(model, rows, labels).error_bound
    model.quantum_kernel = kernel(shots=4)
    assert exact + 0.1 < certify(model, rows, labels).error_bound


def test_unfitted_machines_and_bare_kernels():
    rows, labels = blobs(600)
    own = FidelityQuantumKernel(feature_map=z_feature_map(2, reps=1))
    for model in (own, QSVC(quantum_kernel=own)):
        assert "too_few_samples" not in codes(check_qnn(model, rows))
        check = check_qnn(model, rows, labels, gap=0.1)
        assert check.kernel_bounds["kernel_margin"].value < 0.4 and "too_few_samples" in codes(
            check
        )
        assert "kernel margin bound" in str(check)
    assert set(check_qnn(QSVR(quantum_kernel=own), rows, rows[:, 0]).kernel_bounds) == {
        "rademacher"
    }
    assert codes(check_qnn(own)) == {"samples_needed"}
    shuffled = check_qnn(own, rows, np.random.default_rng(0).permutation(labels))
    assert shuffled.kernel_bounds["kernel_margin"].value >= 0.5


def test_concentration():
    rows = np.random.default_rng(0).uniform(0, np.pi, (20, 60))
    for scale, flat in ((1, True), (0.1, False)):
        check = check_qnn(
            FidelityQuantumKernel(feature_map=z_feature_map(60, reps=1)), scale * rows
        )
        assert ("kernel_concentration" in codes(check)) == flat


def test_kernels_outside_the_theorem_get_the_held_out_bound_only():
    angle = ParameterVector("a", 1)
    circuit = z_feature_map(2, reps=1)
    circuit.ry(angle[0] * circuit.parameters[0], 0)
    trainable = TrainableFidelityStatevectorKernel(feature_map=circuit, training_parameters=angle)
    trainable.assign_training_parameters([0.3])
    seeded = ComputeUncompute(StatevectorSampler(default_shots=32, seed=1))
    local = ComputeUncompute(StatevectorSampler(default_shots=32), local=True)
    others = (
        FidelityQuantumKernel(feature_map=z_feature_map(2, 1), fidelity=f) for f in (seeded, local)
    )
    rows, labels = blobs(6)
    for own in (trainable, *others):
        model = QSVC(quantum_kernel=own).fit(rows, labels)
        certificate = certify(model, rows, labels, holdout=blobs(10, seed=1))
        assert "kernel_margin" in certificate.skipped and certificate.method == "holdout"
        assert certificate.error_bound == pytest.approx(
            stats.beta.isf(0.025 if own is trainable else 0.05, 1, 10)
        )
        assert "no_kernel_bound" in codes(check_qnn(model, rows, labels))


@pytest.mark.parametrize("base", [QSVC, PegasosQSVC])
@pytest.mark.parametrize("method", ["predict", "decision_function"])
def test_machine_with_its_own_rule_is_judged_by_that_rule_alone(base, method):
    own = type("Own", (base,), {method: lambda self, rows: np.zeros(len(rows))})
    options = {"num_steps": 5} if base is PegasosQSVC else {}
    model, held = own(quantum_kernel=kernel(), **options).fit(*blobs(6)), blobs(20, seed=1)
    found = certify(model, *blobs(6), holdout=held)
    assert f"its own {method}" in found.skipped["kernel_margin"]
    assert set(found.guarantees) == {"trivial", "holdout"}
    assert found.holdout_error == np.mean(model.predict(held[0]) != held[1])


def test_bad_input():
    rows, labels = blobs(6)
    for call, message in (
        (lambda: certify(QSVC(quantum_kernel=kernel()), rows, labels), "not fitted"),
        (lambda: certify(kernel(), rows, labels), "Fit a QSVC"),
        (lambda: certify(kernel(), rows, labels, label_range=np.ones(2)), "does not apply"),
        (lambda: check_qnn(PegasosQSVC(precomputed=True)), "precomputed"),
        (lambda: check_qnn(kernel(), rows.T), "2 inputs"),
        (lambda: check_qnn(kernel(), rows, np.ones(6)), "No classifier"),
        (lambda: TrainingMonitor(kernel(), rows, labels), "no steps"),
    ):
        with pytest.raises(MagicBoundsError, match=message):
            call()
