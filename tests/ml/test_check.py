import pickle
import re
from pathlib import Path

import dill
import numpy as np
import pandas as pd
import pytest
from qiskit import ClassicalRegister, QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.circuit.library import real_amplitudes, z_feature_map, zz_feature_map
from qiskit.primitives import BackendEstimatorV2, StatevectorEstimator
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.quantum_info import SparsePauliOp
from qiskit_aer.noise import NoiseModel, amplitude_damping_error
from qiskit_aer.primitives import EstimatorV2
from qiskit_machine_learning.algorithms import (
    VQC,
    VQR,
    NeuralNetworkClassifier,
    NeuralNetworkRegressor,
)
from qiskit_machine_learning.neural_networks import EstimatorQNN, SamplerQNN
from qiskit_machine_learning.optimizers import COBYLA
from qiskit_machine_learning.utils import algorithm_globals

from qiskit_magic_bounds import MagicBoundsError, analyze
from qiskit_magic_bounds.ml import accelerate, check_qnn
from qiskit_magic_bounds.ml.checks import messages
from tests.ml.small_models import codes, laid_out, on_a_line, three_qubits
from tests.ml.tutorials import TUTORIALS, estimator, qnn_of, ra, sampler, tutorial, vqc

ROWS = np.random.default_rng(0).uniform(0, 1, (12, 2))


def pair(**options):
    return estimator(zz_feature_map(2), ra(2, 1), **options)


@pytest.mark.parametrize("name", TUTORIALS)
def test_tutorial_models(name):
    model, rows, labels = tutorial(name)
    check, qnn = check_qnn(model, rows, labels), qnn_of(model)
    assert len(check.reports) == qnn.output_shape[0]
    assert all(0 < report.best.value <= 1 + 1e-9 for report in check.reports)

    rng = np.random.default_rng(0)
    row, weights = rng.uniform(0, 1, qnn.num_inputs), rng.uniform(-3, 3, qnn.num_weights)
    base = qnn.forward(row, weights)
    moves = [np.abs(qnn.forward(row, weights + step) - base).max() for step in np.eye(len(weights))]
    assert check.dead_weights == np.flatnonzero(np.array(moves) < 1e-9).tolist()
    assert ("dead_weights" in codes(check)) == bool(check.dead_weights)

    expected = {"unreachable_class"} if len(set(TUTORIALS[name][2] or ())) == 3 else set()
    expected = set() if "regressor" in name or "vqr" in name else expected
    assert codes(check, "error") == ({"pooled_batch"} if "digits" in name else expected)


def test_every_finding_has_a_message_and_a_code_in_the_manual():
    manual = (Path(__file__).parents[2] / "docs/reference/findings.md").read_text("utf-8")
    files = Path(messages.__file__).parent.glob("*.py")
    used = set(re.findall(r'finding\(\s*"(.+?)"', "".join(f.read_text("utf-8") for f in files)))
    keys = {*messages._ERRORS, *messages._WARNINGS, *messages._NOTES}
    assert used <= keys
    assert all(f"`{key.partition('/')[0]}`" in manual for key in keys)


def test_reports_are_those_of_analyze():
    qnn = estimator(zz_feature_map(2), ra(2, 1), "ZZ", "XI")
    for report, label in zip(check_qnn(qnn, ROWS).reports, ("ZZ", "XI"), strict=True):
        assert report.bounds == analyze(qnn.circuit, observable=label, data=ROWS).bounds


def test_full_reports_wait_until_they_are_read():
    model, rows, labels = tutorial("02a iris")
    check = check_qnn(model, rows, labels)
    assert not check.reports.made and "quick bounds" in str(check)
    for output, report in enumerate(check.reports):
        assert report.best.value < check.reports.drafts[output].best.value
    assert "quick bounds" not in str(check)
    assert len(check_qnn(pair(), ROWS, gap=0.5).reports.made) == 1


def test_the_budget_covers_the_figures_as_well_as_the_reports():
    poor, rich = (check_qnn(pair(), ROWS, budget=budget) for budget in (0, 1e10))
    assert not poor.reports.made and not rich.reports.made
    assert rich.reports.drafts[0].best.value < poor.reports.drafts[0].best.value
    assert poor.ok and poor.variances is None and poor.deep_variance is None
    assert rich.variances is not None and rich.deep_variance is not None
    for check, known in ((poor, False), (rich, True)):
        assert any("Fisher rank on the samples" in f.message for f in check.findings) == known
    assert rich.reports[0].best.value < poor.reports[0].best.value


def test_more_layers_are_not_dismissed_where_inputs_are_uploaded_again():
    x, w = ParameterVector("x", 1), ParameterVector("w", 12)
    for uploads, dismissed in ((1, True), (2, False)):
        circuit = QuantumCircuit(1)
        for j in range(6):
            if j % 3 == 0 and j // 3 < uploads:
                circuit.rx(x[0], 0)
            circuit.ry(w[2 * j], 0)
            circuit.rz(w[2 * j + 1], 0)
        qnn = EstimatorQNN(circuit=circuit, input_params=x, weight_params=w)
        check = check_qnn(qnn, ROWS[:2, :1])
        (advice,) = (f.message for f in check.findings if f.code == "overparametrised")
        assert ("add nothing" in advice) == dismissed


def test_third_class_before_and_after_fit():
    labels = np.resize(["a", "b", "c"], 12)
    model = vqc(2, 1, ra(2, 1), optimizer=COBYLA(maxiter=6))
    before = check_qnn(model, ROWS, labels)
    assert "never predict class 'c'" in before.findings[0].message
    assert "output_shape=3" in before.findings[0].message and not before.ok
    model.fit(ROWS, labels)
    assert not model.predict_proba(ROWS)[:, 2].any()
    for check in (check_qnn(model, ROWS, labels), check_qnn(model)):
        assert codes(check, "error") == {"unreachable_class"} and len(check.reports) == 3
    assert check_qnn(vqc(2, 1, ra(2, 1), output_shape=3), ROWS, labels).ok
    assert check_qnn(vqc(2, 1, ra(2, 1), output_shape=3), ROWS, np.eye(3)[np.arange(12) % 3]).ok


@pytest.mark.parametrize(
    ("build", "labels", "code"),
    [
        (lambda: NeuralNetworkClassifier(pair()), (0, 1), "labels_not_signs"),
        (lambda: NeuralNetworkClassifier(pair()), ("a", "b"), "labels_not_signs"),
        (
            lambda: NeuralNetworkClassifier(sampler(zz_feature_map(2), ra(2, 1))),
            (-1, 1),
            "unreachable_class",
        ),
        (
            lambda: NeuralNetworkClassifier(estimator(zz_feature_map(2), ra(2, 1), ["II", "ZZ"])),
            (-1, 1),
            "unreachable_class",
        ),
        (lambda: VQC(2, output_shape=4), (0, 1), "output_shape"),
        (lambda: sampler(zz_feature_map(2), ra(2, 1), interpret=abs), (0, 1), "output_shape"),
        (lambda: VQC(2, pass_manager=on_a_line([2, 3])), (0, 1), "measurement_ignores_layout"),
        (lambda: VQC(2, pass_manager=on_a_line([1, 0])), (0, 1), "measurement_ignores_layout"),
        (lambda: pair(pass_manager=on_a_line([2, 3])), (-1, 1), "observable_ignores_layout"),
        (lambda: VQR(2, pass_manager=on_a_line([0, 1])), (0, 0.5), "measured_estimator_circuit"),
    ],
)
def test_silent_faults_are_errors(build, labels, code):
    labels = np.resize(labels, 12)
    assert code in codes(check_qnn(build(), ROWS, labels), "error")
    with pytest.raises(MagicBoundsError, match=code):
        check_qnn(build(), ROWS, labels, raise_on="error")


def test_right_set_ups_have_no_errors():
    circuit, names = three_qubits()
    routed = laid_out(circuit, [4, 0, 1])
    mapped = SparsePauliOp("ZZI").apply_layout(routed.layout)
    for model in (
        EstimatorQNN(circuit=routed, observables=mapped, **names),
        SamplerQNN(circuit=routed, **names),
        SamplerQNN(circuit=routed.measure_all(inplace=False), **names),
        VQC(2, pass_manager=on_a_line([0, 1]), optimizer=COBYLA()),
    ):
        assert check_qnn(model, raise_on="error").ok


def test_pooled_register():
    circuit, names = three_qubits()
    circuit.add_register(ClassicalRegister(3, "c"))
    circuit.measure(range(3), range(3))
    qnn = SamplerQNN(circuit=circuit, **names)
    outputs = qnn.forward(np.eye(3), np.ones(6))
    assert np.allclose(outputs[0], outputs[1])
    assert codes(check_qnn(qnn), "error") == {"pooled_batch"}


def test_warnings_and_the_options_that_act_on_them():
    model, labels = NeuralNetworkRegressor(pair()), np.linspace(0, 3, 12)
    assert codes(check_qnn(model, ROWS, labels), "warning") == {"labels_out_of_range"}
    assert "too_few_samples" in codes(check_qnn(model, ROWS[:3], labels[:3]), "warning")
    assert "too_few_samples" not in codes(check_qnn(model, ROWS[:4], labels[:4]))
    with pytest.raises(MagicBoundsError, match="too_few_samples"):
        check_qnn(model, ROWS, labels, raise_on="warning", ignore="labels_out_of_range", gap=0.1)
    check = check_qnn(
        model, ROWS, labels, raise_on="warning", ignore=["labels_out_of_range"], gap=3
    )
    assert "enough_samples" in codes(check)


def test_the_sample_count_that_is_named_suffices():
    check = check_qnn(pair(), ROWS, gap=0.4)
    needed = check.reports[0].samples_needed(0.4)
    assert any(f"{needed:,} samples" in finding.message for finding in check.findings)
    more = np.random.default_rng(0).uniform(0, 1, (needed, 2))
    assert "enough_samples" in codes(check_qnn(pair(), more, gap=0.4))


def test_parametrisation_and_ohno():
    assert "underparametrised" in codes(check_qnn(pair()))
    deep = check_qnn(estimator(zz_feature_map(2), ra(2, 3)), weights=np.full(8, 0.7496))
    assert "overparametrised" in codes(deep)
    assert any("p_max = 0.375" in f.message and "9.79" in f.message for f in deep.findings)


def test_ohnos_indices_are_given_only_on_request():
    model, rows, labels = tutorial("02a iris")
    model.optimizer = COBYLA(maxiter=20)
    assert "ohno_corollary" not in codes(check_qnn(model, rows, labels))
    fitted = accelerate(model).fit(rows, labels)
    assert "p_max" not in str(check_qnn(fitted, rows, labels))
    asked = check_qnn(fitted, rows, labels, weights=fitted.weights)
    assert f"p_max = {np.abs(fitted.weights).max() / 2:.3g}" in str(asked.findings)


def test_dead_weights_follow_the_order_of_weight_params_and_the_initial_state():
    x, w = ParameterVector("x", 1), ParameterVector("w", 4)
    circuit = QuantumCircuit(2)
    circuit.ry(x[0], 0)
    circuit.rz(w[0], 1)  # acts on |0⟩
    circuit.ry(w[1], 1)
    circuit.cx(1, 0)
    circuit.ry(w[2], 0)
    circuit.rz(w[3], 0)  # commutes with the observable
    options = {"circuit": circuit, "input_params": x, "observables": SparsePauliOp("IZ")}
    assert check_qnn(EstimatorQNN(weight_params=w, **options)).dead_weights == [0, 3]
    shuffled = [w[1], w[3], w[0], w[2]]
    assert check_qnn(EstimatorQNN(weight_params=shuffled, **options)).dead_weights == [1, 2]
    assert codes(check_qnn(estimator(zz_feature_map(2), ra(2, 1), "II")), "error") == {
        "dead_weights"
    }


@pytest.mark.parametrize("kind", [EstimatorQNN, SamplerQNN])
@pytest.mark.parametrize("between", [False, True])
def test_weights_that_cancel_are_dead(kind, between):
    x, w, circuit = ParameterVector("x", 1), ParameterVector("w", 2), QuantumCircuit(1)
    circuit.ry(x[0], 0)
    circuit.rx(w[0], 0)
    (circuit.ry if between else circuit.rx)(w[1], 0)
    circuit.rx(-w[0], 0)
    qnn = kind(circuit=circuit, input_params=x, weight_params=w)
    moves = np.abs(qnn.forward([0.4], [1.0, 0.7]) - qnn.forward([0.4], [0.0, 0.7])).max() > 1e-9
    check = check_qnn(qnn)
    assert moves == between and check.dead_weights == ([] if moves else [0])
    assert ("dead_weights" in codes(check)) != moves


def test_primitives():
    assert "noisy_outputs" in codes(check_qnn(pair(estimator=StatevectorEstimator())))
    assert "noisy_outputs" not in codes(check_qnn(pair()))
    device = BackendEstimatorV2(backend=GenericBackendV2(2, seed=0))
    assert "unread_noise" in codes(check_qnn(pair(estimator=device)))
    noise = NoiseModel()
    noise.add_all_qubit_quantum_error(amplitude_damping_error(0.3), "ry")
    qnn = pair(estimator=EstimatorV2(options={"backend_options": {"noise_model": noise}}))
    expected = analyze(qnn.circuit, data=ROWS, noise_model=noise)
    assert check_qnn(qnn, ROWS).reports[0].bounds == expected.bounds
    assert expected.bounds != analyze(qnn.circuit, data=ROWS).bounds


def test_many_outputs_are_reported_on_demand():
    qnn = sampler(z_feature_map(8, reps=1), ra(8, 1), interpret=None, output_shape=None)
    check = pickle.loads(pickle.dumps(check_qnn(qnn, np.eye(8))))
    assert len(check.reports) == 256 and len(check.reports.drafts) == 2
    assert 0 < check.reports[-1].best.value <= 1 and len(check.reports[3:5]) == 2
    assert "256 outputs" in str(check)


def test_hybrid_is_named_and_only_its_quantum_part_is_bounded():
    check = check_qnn(*tutorial("05 hybrid"))
    assert "hybrid_model" in codes(check, "warning")
    assert check.reports[0].num_samples == 200 and "spectral" not in check.reports[0].bounds


def test_nothing_changes_and_the_record_prints():
    model, rows, labels = tutorial("02 vqc three classes")
    model.ansatz.name = "<b>[red]"
    algorithm_globals.random_seed = 5
    before = dill.dumps(model), algorithm_globals.random.bit_generator.state, rows.tobytes()
    check = check_qnn(model, pd.DataFrame(rows), pd.Series(np.char.add("<i>[red]", labels)))
    after = dill.dumps(model), algorithm_globals.random.bit_generator.state, rows.tobytes()
    assert before == after
    assert "<i>[red]C" in str(check) and "&lt;i&gt;[red]C" in check._repr_html_()
    assert str(pickle.loads(pickle.dumps(check))) == str(check)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((real_amplitudes(2),), {}, "call analyze"),
        ((VQC,), {}, "Pass an EstimatorQNN"),
        ((pair(), ROWS.T), {}, "has 2 inputs"),
        ((pair(), ROWS[0]), {}, "has 2 inputs"),
        ((pair(), []), {}, "no samples"),
        ((pair(), [[1, 2], [3]]), {}, "not an array"),
        ((pair(), ROWS * np.nan), {}, "NaN"),
        ((pair(), None, [1]), {}, "without X"),
        ((pair(), ROWS, [1, -1]), {}, "12 samples"),
        ((pair(), ROWS, [None] * 12), {}, "y"),
        ((pair(), ROWS, [[1], [1, 2]]), {}, "12 samples"),
        ((pair(), ROWS, ROWS), {}, "column for each output"),
        ((VQC(2), ROWS, ROWS), {}, "not one-hot"),
        ((VQR(2), ROWS, ["a"] * 12), {}, "real numbers"),
        ((pair(),), {"weights": [1]}, "has 4 weights"),
        ((pair(),), {"raise_on": True}, "raise_on"),
        ((pair(),), {"ignore": 3}, "ignore"),
        ((pair(),), {"gap": 0}, "gap"),
        ((estimator(zz_feature_map(2), QuantumCircuit(2)),), {}, "no weights"),
        ((estimator(zz_feature_map(2), ra(2, 1), "Z"),), {}, "apply_layout"),
        ((sampler(zz_feature_map(2), ra(2, 1), interpret=str),), {}, "interpret"),
        ((sampler(zz_feature_map(2), ra(2, 1), interpret=lambda k: 1 // k),), {}, "interpret"),
    ],
)
def test_bad_input(arguments, options, message):
    with pytest.raises(MagicBoundsError, match=message):
        check_qnn(*arguments, **options)
