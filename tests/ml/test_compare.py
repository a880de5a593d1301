import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import dill
import matplotlib
import numpy as np
import pytest
from qiskit.circuit.library import real_amplitudes, z_feature_map, zz_feature_map
from qiskit.primitives import BaseEstimatorV2, StatevectorEstimator, StatevectorSampler
from qiskit_machine_learning.algorithms import QSVC, VQC, VQR
from qiskit_machine_learning.neural_networks import EstimatorQNN
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

from qiskit_magic_bounds import MagicBoundsError
from qiskit_magic_bounds.ml import Accelerated, compare
from tests.ml.small_models import kernel, line_data, line_network

RNG = np.random.default_rng(0)
ROWS = RNG.uniform(0, np.pi, (120, 2))
LABELS = 1 * (np.cos(2 * ROWS[:, 1]) > 0)


def vqc(reps, encoding=z_feature_map, **options):
    return VQC(feature_map=encoding(2, reps=1), ansatz=real_amplitudes(2, reps=reps), **options)


def candidates():
    return {
        "blind": vqc(0),
        "deep $x$": vqc(2),
        "zz": vqc(1, zz_feature_map),
        "svm": make_pipeline(MinMaxScaler((0, 3)), QSVC(quantum_kernel=kernel())),
    }


@pytest.fixture(scope="module")
def table():
    models = candidates()
    before = dill.dumps(models)
    found = compare(models, ROWS, LABELS, budget=1e9)
    assert dill.dumps(models) == before
    return found


def test_each_row_is_about_its_trained_copy(table):
    rows = {row["name"]: row for row in table.rows()}
    assert list(rows) == list(candidates())
    assert table.best == min(rows, key=lambda name: rows[name]["error_bound"]) != "blind"
    classical = table.baselines.certificates[table.baselines.best]
    for name, row in rows.items():
        wrong = np.ravel(table.models[name].predict(ROWS)) != LABELS
        assert row["training_error"] == pytest.approx(wrong.mean())
        if (held := table.certificates[name].held_out) is not None:
            assert row["holdout_error"] == pytest.approx(wrong[held].mean())
        assert row["classical_error"] == classical.holdout_error
        assert row["error_bound_kind"] == "upper"
        assert 0.45 < row["shuffled_accuracy"] < 0.8
    assert {(c.delta, c.tried) for c in table.certificates.values()} == {(0.05, 4)}
    assert [row["two_qubit_gates"] for row in rows.values()] == [0, 2, 3, 0]
    assert [row["live_weights"] for row in rows.values()] == [1, 5, 3, None]
    # The output is (1 − cos 2x · sin w)/2, whose derivative has the variance 1/16.
    assert rows["blind"]["gradient_variance"] == pytest.approx(1 / 16, rel=0.3)
    assert rows["blind"]["gradient_variance_kind"] in ("exact", "estimate")
    assert rows["deep $x$"]["algebra"] == 6 and 0 < rows["blind"]["rademacher"] < 0.2


def test_it_prints_and_plots(table):
    matplotlib.use("agg")
    assert str(table).startswith(f"Best: {table.best}")
    axes = table.plot().axes[0]
    names = [label.get_text() for label in axes.get_yticklabels()]
    assert names[0] == table.best and names[4] == table.baselines.best and len(names) == 8
    assert axes.patches[0].get_width() == table.certificates[table.best].error_bound
    assert axes.lines[0].get_xdata()[0] == pytest.approx(min(LABELS.mean(), 1 - LABELS.mean()))
    assert " ".join(str(table).split()).endswith(table.verdict)


@pytest.mark.parametrize("kind", ["threads", "processes"])
def test_an_executor_changes_nothing(table, kind):
    spawn = multiprocessing.get_context("spawn")
    with ThreadPoolExecutor(2) if kind == "threads" else ProcessPoolExecutor(1, spawn) as pool:
        assert compare(candidates(), ROWS, LABELS, budget=1e9, executor=pool).rows() == table.rows()


def test_a_refused_model_loses_no_other_row():
    sampler = StatevectorSampler(default_shots=64)
    models = {"text": "a model", "wide": VQC(3), "shots": vqc(2, sampler=sampler)}
    with pytest.warns(UserWarning, match="2 of 3 models were refused"):
        found = compare(models, ROWS, LABELS, budget=1e9)
    assert found.best == "shots" and "3 inputs" in found.refused["wide"] and "Refused" in str(found)
    assert [row["error_bound"] is None for row in found.rows()] == [True, True, False]
    assert found.certificates["shots"].tried == 1  # the others were refused by the rows' shape
    network = found.models["shots"].neural_network
    assert network.sampler.default_shots == 64 and not isinstance(network, Accelerated)


def test_bad_input():
    with pytest.raises(MagicBoundsError, match="dictionary"):
        compare([vqc(1)], ROWS, LABELS)
    with pytest.raises(MagicBoundsError, match="120 samples"):
        compare({"a": vqc(1)}, ROWS, LABELS[:5])
    with pytest.raises(MagicBoundsError, match="cannot be compared"):
        compare({"a": vqc(1), "b": VQR(2)}, ROWS, LABELS, budget=1e8)


def test_a_network_with_its_own_forward_gets_no_numbers_from_its_circuit():
    class Doubling(EstimatorQNN):
        def forward(self, x, w):
            return super().forward(2 * np.asarray(x), w)

    rows, signs = line_data(12)
    (row,) = compare({"own": line_network(Doubling)}, rows, signs, budget=1e8).rows()
    assert row["error_bound"] > row["training_error"] and row["weights"] == 1
    assert {row[key] for key in ("rademacher", "algebra", "gradient_variance", "live_weights")} == {
        None
    }


def test_noise_that_cannot_be_read_leaves_the_circuits_measures_empty():
    class Damped(BaseEstimatorV2):
        def run(self, pubs, *, precision=None):
            return StatevectorEstimator().run([(c, o / 2, values) for c, o, values in pubs])

    rows, signs = line_data(12)
    models = {"read": line_network(), "unread": line_network(estimator=Damped())}
    read, unread = compare(models, rows, signs, budget=1e8).rows()
    assert unread["error_bound"] > unread["training_error"] and unread["weights"] == 1
    for key in ("rademacher", "algebra", "gradient_variance", "live_weights"):
        assert unread[key] is None and read[key] is not None
