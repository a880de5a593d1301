"""Rows that void a guarantee, rows that only look odd, and what the user meant by names."""

import dill
import numpy as np
import pandas as pd
import pytest
from qiskit.circuit.library import real_amplitudes, z_feature_map
from qiskit_machine_learning.algorithms import QSVC, VQC, VQR
from qiskit_machine_learning.kernels import FidelityStatevectorKernel
from qiskit_machine_learning.optimizers import COBYLA
from scipy import stats
from sklearn import datasets, preprocessing
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline

from qiskit_magic_bounds import MagicBoundsError
from qiskit_magic_bounds.ml import TrainingMonitor, accelerate, certify, compare, fit_certified
from qiskit_magic_bounds.ml.reading.tables import Sample
from qiskit_magic_bounds.ml.training_set import void_rows


def find_void_rows(x, y, held=None):
    return void_rows.find_void_rows(Sample.read(x, y), held and Sample.read(*held))


def machine(width=2, **options):
    kernel = FidelityStatevectorKernel(feature_map=z_feature_map(width, reps=1))
    return QSVC(quantum_kernel=accelerate(kernel), **options)


def vqc(kind=VQC, **options):
    circuits = {"feature_map": z_feature_map(2, reps=1), "ansatz": real_amplitudes(2, reps=1)}
    return accelerate(kind(**circuits, optimizer=COBYLA(12), initial_point=np.ones(4), **options))


def halves(count, seed=0):
    rows = np.random.default_rng(seed).uniform(0, 1.5, (count, 2))
    return rows, 1 * (rows[:, 0] > 0.75)


def rare_class(rng, count, share, width=4):
    labels = 1 * (rng.random(count) < share)
    return rng.normal(0, 0.5, (count, width)) + 0.25 * labels[:, None], labels


def evened_out(rng, rows, labels, between=False):
    """Add copies of the rare rows, or points between two that are close."""
    few, count = rows[labels == 1], len(labels) - 2 * labels.sum()
    chosen = rng.integers(len(few), size=count)
    made = few[chosen]
    if between:
        closest = np.argsort(((few[:, None] - few) ** 2).sum(axis=2), axis=1)
        partners = few[closest[chosen, rng.integers(1, 6, size=count)]]
        made = made + rng.random((count, 1)) * (partners - made)
    return np.vstack((rows, made)), np.concatenate((labels, np.ones(count, int)))


SCALERS = {
    "min-max": (preprocessing.MinMaxScaler((0.2, 2.9)), "same limits"),
    "max-abs": (preprocessing.MaxAbsScaler(), "same limits"),
    "ranks": (preprocessing.QuantileTransformer(n_quantiles=150), "same limits"),
    "standard": (preprocessing.StandardScaler(), "exact centre"),
    "robust": (preprocessing.RobustScaler(), "exact centre"),
    "PCA": (PCA(), "exact centre"),
}


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("name", SCALERS)
def test_each_scaler_leaves_its_sign(name, dtype):
    rows, labels = rare_class(np.random.default_rng(0), 150, 0.5)
    scaler, cause = SCALERS[name]
    assert cause in find_void_rows(scaler.fit_transform(rows.astype(dtype)), labels).cause


def test_prepared_sets_of_the_kinds_that_people_use():
    iris, species = datasets.load_iris(return_X_y=True)
    assert find_void_rows(preprocessing.minmax_scale(iris), species)
    assert find_void_rows(preprocessing.scale(iris).round(5), species)
    assert find_void_rows(PCA(2).fit_transform(iris) / 3 + 1, species)
    assert find_void_rows(*datasets.load_diabetes(return_X_y=True))
    rows, progress = datasets.load_diabetes(return_X_y=True, scaled=False)
    for scaled in (preprocessing.minmax_scale(progress, (-1, 1)), preprocessing.scale(progress)):
        assert "the labels" in find_void_rows(rows, scaled).cause


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("width", [2, 12])
@pytest.mark.parametrize("share", [0.04, 0.3])
@pytest.mark.parametrize(("between", "cause"), [(False, "copied"), (True, "SMOTE")])
def test_oversampling_leaves_its_sign(between, cause, share, width, dtype):
    rng = np.random.default_rng(0)
    rows, labels = evened_out(rng, *rare_class(rng, 300, share, width), between)
    assert cause in find_void_rows((rows * np.arange(1, width + 1)).astype(dtype), labels).cause


def test_a_table_that_is_there_twice():
    rows, labels = halves(40)
    assert "copied" in find_void_rows(np.tile(rows, (2, 1)), np.tile(labels, 2)).cause


HONEST = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "one decimal": lambda rng, shape: rng.uniform(0, 1.5, shape).round(1),
    "two decimals": lambda rng, shape: rng.uniform(0, 1, shape).round(2),
    "three decimals": lambda rng, shape: rng.uniform(-1, 1, shape).round(3),
    "centred integers": lambda rng, shape: rng.integers(-10, 11, shape),
    "clipped": lambda rng, shape: rng.normal(0.5, 0.6, shape).clip(0, 1),
    "signs": lambda rng, shape: rng.choice([-1, 1], shape),
    "pixels": lambda rng, shape: rng.integers(256, size=shape) / 255,
    "sines": lambda rng, shape: np.sin(rng.uniform(-3, 3, shape)),
    "on a line": lambda rng, shape: rng.normal(size=(shape[0], 1)) * np.arange(1, shape[1] + 1),
    "on a sphere": lambda rng, s: preprocessing.normalize(rng.normal(size=(s[0], s[1] + 1))),
    "tight clusters": lambda rng, shape: rng.integers(2, size=shape) + rng.normal(0, 0.01, shape),
    "few patterns": lambda rng, s: rng.integers(17, size=(12, s[1]))[rng.integers(12, size=s[0])],
}


@pytest.mark.parametrize("name", HONEST)
def test_independent_rows_show_no_sign(name):
    rng = np.random.default_rng(0)
    for count in (40, 200, 1000):
        for width in (1, 2, 6):
            for dtype in (np.float64, np.float32):
                rows = HONEST[name](rng, (count, width)).astype(dtype)
                assert not find_void_rows(rows, rows[:, 0] > np.median(rows[:, 0]))


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "digits", "diabetes"])
def test_scikit_learns_unscaled_sets_show_no_sign(name):
    options = {"scaled": False} if name == "diabetes" else {}
    rows, labels = getattr(datasets, f"load_{name}")(return_X_y=True, **options)
    assert not find_void_rows(rows, labels)
    assert not find_void_rows(rows[::2], labels[::2], (rows[1::2], labels[1::2]))


ROWS, LABELS = halves(100)
HELD = halves(200, seed=1)
SCALER = preprocessing.MinMaxScaler((0, 1.5)).fit(ROWS)
SCALED = SCALER.transform(ROWS)
CALLS = {
    "certify": lambda **more: certify(machine().fit(SCALED, LABELS), SCALED, LABELS, **more),
    "fit_certified": lambda **more: fit_certified(machine(), SCALED, LABELS, **more),
    "compare": lambda **more: compare({0: machine()}, SCALED, LABELS, **more).certificates[0],
}


@pytest.mark.parametrize("name", CALLS)
def test_each_call_refuses_with_the_fix_unless_the_rows_are_trusted(name):
    with pytest.raises(MagicBoundsError, match=r"make_pipeline\(MinMaxScaler.*trust_rows=True"):
        CALLS[name]()
    trusted = CALLS[name](trust_rows=True)
    assert trusted.error_bound < 1 and "trust_rows=True" in trusted.statement
    assert "trust" not in fit_certified(machine(), ROWS, LABELS, trust_rows=True).statement


def test_numbers_from_the_rows_inside_a_function_are_seen():
    low, span = ROWS.min(axis=0), np.ptp(ROWS, axis=0)
    model = make_pipeline(preprocessing.FunctionTransformer(lambda x: (x - low) / span), machine())
    with pytest.raises(MagicBoundsError, match="same limits"):
        fit_certified(model, ROWS, LABELS)


def test_a_scaler_from_the_training_rows_leaves_the_held_out_bound_at_its_share():
    model, held = machine().fit(SCALED, LABELS), (SCALER.transform(HELD[0]), HELD[1])
    found = certify(model, SCALED, LABELS, holdout=held)
    errors = (model.predict(held[0]) != held[1]).sum()
    assert found.error_bound == pytest.approx(stats.beta.isf(0.025, errors + 1, 200 - errors))
    assert set(found.guarantees) == {"trivial", "holdout"}
    assert "prepared on themselves" in found.skipped["kernel_margin"]


@pytest.mark.parametrize("how", ["together", "apart", "SMOTE"])
def test_held_out_rows_that_were_prepared_too(how):
    rng = np.random.default_rng(0)
    rows, labels = rare_class(rng, 300, 0.1, width=2)
    if how == "SMOTE":
        rows, labels = evened_out(rng, rows, labels, between=True)
    order = rng.permutation(len(rows))
    parts = order[:200], order[200:]
    if how == "together":
        rows = preprocessing.scale(rows)
    tables = [preprocessing.scale(rows[p]) if how == "apart" else rows[p] for p in parts]
    model = machine().fit(tables[0], labels[parts[0]])
    with pytest.raises(MagicBoundsError, match="training and the held-out rows"):
        certify(model, tables[0], labels[parts[0]], holdout=(tables[1], labels[parts[1]]))


def test_void_held_out_rows_leave_the_other_methods_at_their_shares():
    model = machine().fit(ROWS, LABELS)
    found = certify(model, ROWS, LABELS, holdout=(preprocessing.minmax_scale(HELD[0]), HELD[1]))
    assert "held-out rows look prepared" in found.skipped["holdout"]
    assert found.error_bound == certify(model, ROWS, LABELS, delta=0.025).error_bound


@pytest.mark.parametrize(("wrong", "refuted"), [(-1, False), (0, True)])
def test_a_bound_below_the_lower_limit_of_the_held_out_error_is_dropped(wrong, refuted):
    rows, labels = halves(400)
    model = machine(C=100).fit(rows, labels)
    bound = certify(model, rows, labels, delta=0.025).error_bound
    # The fewest errors of 200 whose lower limit is above the bound.
    errors = int(stats.binom.isf(0.05, 200, bound)) + 1 + wrong
    held = model.predict(HELD[0]) ^ (np.arange(200) < errors)
    found = certify(model, rows, labels, holdout=(HELD[0], held))
    limit = stats.beta.isf(0.025, errors + 1, 200 - errors)
    assert found.error_bound == pytest.approx(limit if refuted else bound)
    assert ("refute" in found.skipped.get("kernel_margin", "")) == refuted


def test_the_monitor_goes_on_watching_with_the_trivial_certificate():
    model, trusting = vqc(), vqc()
    monitor = TrainingMonitor(model, SCALED, LABELS)
    other = TrainingMonitor(trusting, SCALED, LABELS, trust_rows=True)
    for each in (model, trusting):
        each.fit(SCALED, LABELS)
    assert {step.certificate.value for step in monitor.history} == {1}
    assert monitor.history[-1].training_error == other.history[-1].training_error < 0.5
    assert other.history[-1].certificate.value < 1
    assert "MinMaxScaler" in str(monitor) and "trust" in str(other)
    saved = dill.loads(dill.dumps(trusting)).fit(SCALED, LABELS)
    assert TrainingMonitor.of(saved).history[-1].certificate.value < 1


def test_the_monitor_has_no_bound_for_scaled_labels():
    model, labels = vqc(VQR), preprocessing.minmax_scale(ROWS[:, 0], (-1, 1))
    monitor = TrainingMonitor(model, ROWS, labels)
    model.fit(ROWS, labels)
    assert monitor.history[-1].certificate.value == np.inf


def test_the_monitor_drops_certificates_that_its_held_out_rows_refute():
    (rows, labels), model = halves(600), vqc()
    weights = fit_certified(model, rows, labels, budget=1e8).weights
    for held, refuted in ((HELD[1], False), (1 - HELD[1], True)):
        monitor = TrainingMonitor(model.neural_network, rows, labels, holdout=(HELD[0], held))
        monitor(weights, 0.0)
        assert (monitor.history[0].certificate.value == 1) == refuted == ("refuted" in str(monitor))
    # These weights err on most training rows, so the held-out rows do not refute their bound.
    monitor(weights + np.array([0, 0, 2, 0]), 0.0)
    assert monitor.history[1].certificate.value == 1


@pytest.fixture(scope="module")
def framed():
    model, table = vqc(), pd.DataFrame(ROWS, columns=["a", "b"])
    fit_certified(model, table, LABELS, budget=1e8)
    return model, table, LABELS


def test_held_out_columns_are_read_by_name(framed):
    swapped = pd.DataFrame(HELD[0][:, ::-1], columns=["b", "a"]), HELD[1]
    error = 1 - framed[0].score(*HELD)
    assert certify(*framed, holdout=swapped, budget=1e7).holdout_error == pytest.approx(error)
    monitor = TrainingMonitor(framed[0].neural_network, *framed[1:], holdout=swapped)
    monitor(framed[0].weights, 0.0)
    assert monitor.history[0].holdout_error == pytest.approx(error)
    with pytest.raises(MagicBoundsError, match="columns c, a, but X has a, b"):
        certify(*framed, holdout=(swapped[0].rename(columns={"b": "c"}), HELD[1]))


@pytest.mark.parametrize("labels", [HELD[1].astype(str), 2 * HELD[1] - 1, HELD[1] + 1])
def test_held_out_labels_that_are_written_otherwise(framed, labels):
    with pytest.raises(MagicBoundsError, match=r"but y holds \[0, 1\]"):
        certify(*framed, holdout=(HELD[0], labels))


def test_a_rare_class_that_only_the_held_out_rows_have_counts_as_an_error(framed):
    labels = np.ravel(framed[0].predict(HELD[0]))
    labels[:2] = 7
    assert certify(*framed, holdout=(HELD[0], labels), budget=1e7).holdout_error == 0.01


def test_weights_are_read_by_name(framed):
    model = framed[0]
    by_parameter = dict(zip(model.ansatz.parameters, model.weights, strict=True))
    named = pd.Series({weight.name: value for weight, value in by_parameter.items()})
    for given in (named[::-1], named[::-1].to_frame().T, dict(reversed(by_parameter.items()))):
        assert np.array_equal(certify(*framed, weights=given, budget=1e7).weights, model.weights)
    with pytest.raises(MagicBoundsError, match=r"no value for θ\[0\]"):
        certify(*framed, weights=named[1:])


def test_a_class_that_the_model_cannot_predict_is_named():
    labels, model = (2 * ROWS[:, 0]).astype(int), vqc()
    with pytest.warns(UserWarning, match="never predict class 2.*output_shape=3"):
        assert "output_shape=3" in fit_certified(model, ROWS, labels, budget=1e8).advice
    assert "output_shape=3" in str(certify(model, ROWS, labels, budget=1e7))
    assert "output_shape=3" in str(TrainingMonitor(model, ROWS, labels))
    with pytest.warns(UserWarning, match="'two'.*output_shape=3"):
        table = compare({"svm": machine(), "two": vqc()}, ROWS, labels, budget=1e8)
    assert table.best == "svm" and "output_shape=3" in str(table)


@pytest.mark.filterwarnings("ignore:The model can never predict")
@pytest.mark.parametrize("fitted", [False, True])
def test_a_held_out_row_does_not_decide_what_the_outputs_mean(fitted):
    """One row has a class that sorts first. Counting it would leave no output for class 1."""
    (rows, labels), held_out = halves(100), 0
    labels[0] = -1
    for seed in range(4):
        model = vqc().fit(rows, labels) if fitted else vqc()
        found = fit_certified(model, rows, labels, seed=seed, budget=1e8)
        assert found.training_error == pytest.approx(1 - model.score(rows, labels))
        if found.held_out is not None and 0 in found.held_out:
            held_out += 1
            assert set(np.ravel(model.predict(rows))) == {0, 1} and found.error_bound < 0.25
    assert held_out


def test_a_split_without_a_class_that_the_network_needs_is_skipped():
    rows, labels = halves(100)
    labels[:2] = 2
    for seed in range(4):
        model = vqc(output_shape=3)
        found = fit_certified(model, rows, labels, seed=seed, budget=1e8)
        assert found.held_out is None or not {0, 1} <= set(found.held_out)
        assert found.training_error == pytest.approx(1 - model.score(rows, labels))


def test_text_and_gaps_in_the_rows_of_a_pipeline():
    table = pd.DataFrame({"a": ROWS[:, 0], "kind": np.where(LABELS, "u", "v"), "gaps": np.nan})
    steps = make_column_transformer(
        ("passthrough", ["a"]), (preprocessing.OrdinalEncoder(), ["kind"])
    )
    assert fit_certified(make_pipeline(steps, machine()), table, LABELS).error_bound < 0.1
    table["a"] = preprocessing.scale(table["a"])
    with pytest.raises(MagicBoundsError, match="exact centre"):
        fit_certified(make_pipeline(steps, machine()), table, LABELS)


@pytest.mark.parametrize("name", ["iris", "moons"])
def test_ranks_from_the_training_rows_leave_the_held_out_rows(name):
    if name == "iris":
        rows, labels = datasets.load_iris(return_X_y=True)
    else:
        rows, labels = datasets.make_moons(200, noise=0.1, random_state=0)
    for seed in range(4):
        x, held_x, y, held_y = train_test_split(rows, labels, random_state=seed)
        ranks = preprocessing.QuantileTransformer(n_quantiles=len(x)).fit(x)
        assert not find_void_rows(ranks.transform(x), y, (ranks.transform(held_x), held_y)).held


def test_limits_that_a_held_out_row_set_void_both_sets():
    rows = preprocessing.minmax_scale(ROWS)
    held = np.arange(100) % 20 == rows[:, 0].argmax() % 20
    void = find_void_rows(rows[~held], LABELS[~held], (rows[held], LABELS[held]))
    assert void.training and void.held


def test_numbers_from_the_rows_inside_a_search_are_seen():
    low, span = ROWS.min(axis=0), np.ptp(ROWS, axis=0)
    model = make_pipeline(preprocessing.FunctionTransformer(lambda x: (x - low) / span), machine())
    with pytest.raises(MagicBoundsError, match="same limits"):
        fit_certified(GridSearchCV(model, {"qsvc__C": [1, 9]}, cv=2), ROWS, LABELS)


def test_rows_that_a_first_step_rejects():
    model = make_pipeline(preprocessing.Normalizer(), preprocessing.MinMaxScaler(), machine())
    with pytest.raises(MagicBoundsError, match="NaN"):
        fit_certified(model, np.where(ROWS > 1.45, np.nan, ROWS), LABELS)


def test_held_out_labels_that_alone_are_one_hot(framed):
    with pytest.raises(MagicBoundsError, match=r"shape \(200, 2\), but y has \(100,\)"):
        certify(*framed, holdout=(HELD[0], np.eye(2)[HELD[1]]))


def test_a_sampler_inside_a_pipeline_leaves_the_held_out_bound():
    imblearn = pytest.importorskip("imblearn")
    rng = np.random.default_rng(0)
    (rows, labels), held = rare_class(rng, 150, 0.2, 2), rare_class(rng, 100, 0.2, 2)
    model = imblearn.pipeline.make_pipeline(imblearn.over_sampling.SMOTE(random_state=0), machine())
    found = certify(model.fit(rows, labels), rows, labels, holdout=held)
    errors = (model.predict(held[0]) != held[1]).sum()
    assert found.error_bound == pytest.approx(stats.beta.isf(0.05, errors + 1, 100 - errors))
    assert "SMOTE" in found.skipped["kernel_margin"]


def test_a_few_held_out_rows_that_lie_between_training_rows():
    rng = np.random.default_rng(0)
    rows, labels = evened_out(rng, *rare_class(rng, 300, 0.1), between=True)
    assert not find_void_rows(rows[-8:], labels[-8:])
    assert find_void_rows(rows[:-8], labels[:-8], (rows[-8:], labels[-8:])).held


def test_limits_that_only_show_with_the_held_out_rows_void_the_training_rows():
    rows, labels = datasets.load_iris(return_X_y=True)
    unseen = 0
    for seed in range(4):
        x, held_x, y, held_y = train_test_split(rows, labels, random_state=seed)
        ranks = preprocessing.QuantileTransformer(n_quantiles=len(x)).fit(x)
        x, held = ranks.transform(x), (ranks.transform(held_x), held_y)
        unseen += bool(find_void_rows(x, y, held).training and not find_void_rows(x, y))
    assert unseen


def test_a_scaler_from_both_sets_is_seen_by_the_monitor_and_inside_a_function():
    both = np.vstack((ROWS, HELD[0]))
    scaled = preprocessing.scale(both)
    monitor = TrainingMonitor(vqc(), scaled[:100], LABELS, holdout=(scaled[100:], HELD[1]))
    assert "certificates are trivial" in str(monitor)
    centre = both.mean(axis=0)
    model = make_pipeline(preprocessing.FunctionTransformer(lambda x: x - centre), machine())
    with pytest.raises(MagicBoundsError, match="training and the held-out rows"):
        certify(model.fit(ROWS, LABELS), ROWS, LABELS, holdout=HELD)


def test_a_module_skips_a_split_that_lacks_a_class():
    torch = pytest.importorskip("torch")
    from qiskit_machine_learning.connectors import TorchConnector

    layers = TorchConnector(vqc().neural_network), torch.nn.Linear(2, 3)
    labels = np.where(LABELS, "b", "c")
    labels[0] = "a"
    for seed in range(3):
        try:
            found = fit_certified(torch.nn.Sequential(*layers), ROWS, labels, seed=seed)
        except MagicBoundsError as error:
            assert "too few of some class" in str(error)
        else:
            assert 0 not in found.held_out
