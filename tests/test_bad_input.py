"""Every public entry refuses bad input by name, and leaves the user's objects as they were."""

import math
import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Gate, Parameter
from qiskit.circuit.library import TGate, real_amplitudes, z_feature_map
from qiskit.quantum_info import SparsePauliOp
from qiskit.transpiler import PassManager
from qiskit_machine_learning.algorithms import VQC
from qiskit_machine_learning.optimizers import COBYLA
from scipy.sparse import csr_array

import qiskit_magic_bounds as mb
from qiskit_magic_bounds import MagicBoundsError, ml

X = np.array([[0.1, 0.9], [0.5, 0.2], [2.0, 1.1], [3.0, 0.4]])
Y = ["low", "low", "high", "high"]
CIRCUIT = z_feature_map(2, reps=1).compose(real_amplitudes(2, reps=1))
SMALL = {"budget": 1e6}


def classifier():
    return VQC(
        feature_map=z_feature_map(2, reps=1),
        ansatz=real_amplitudes(2, reps=1),
        optimizer=COBYLA(maxiter=6),
        initial_point=np.ones(4),
    )


@pytest.fixture(scope="module")
def fitted():
    return classifier().fit(X, np.array(Y))


def run_pass(kind, circuit, **options):
    return PassManager([kind(**options)]).run(circuit)


def estimate(circuit, data=X, **options):
    return mb.estimate_rademacher(circuit, data, **options)


def magic_bound(_, num_samples=5, **options):
    return mb.magic_bound([TGate(), TGate()], num_samples, **options)


REPORTING = "observable observable_qubits inputs data weight_range noise_model seed budget"
ANALYZING = f"{REPORTING} num_samples weights layers p q unital mean_order search estimate delta"
MEASURING = "p q unital weights inputs noise_model budget"

# Each entry that takes a circuit, with its options.
ENTRIES = {
    "analyze": (mb.analyze, ANALYZING),
    "RademacherReport": (partial(run_pass, mb.RademacherReport), ANALYZING),
    "MagicNormAnalysis": (partial(run_pass, mb.MagicNormAnalysis), f"{MEASURING} layers"),
    "DLAAnalysis": (partial(run_pass, mb.DLAAnalysis), "inputs layers budget"),
    "MergeRotations": (partial(run_pass, mb.MergeRotations), "p q layers inputs"),
    "estimate_rademacher": (estimate, f"{REPORTING} draws"),
    "magic_norm": (mb.magic_norm, MEASURING),
    "path_norm": (mb.path_norm, f"{MEASURING} layers"),
    "product_norm": (mb.product_norm, f"{MEASURING} layers"),
    "mean_norm": (mb.mean_norm, f"{MEASURING} layers order"),
    "least_magic": (mb.least_magic, "p q measure order unital layers depth seed budget"),
    "magic_bound": (magic_bound, "num_samples observable measure p q order unital budget"),
    "lie_algebra": (mb.lie_algebra, "inputs budget"),
}

WRONG_TYPES = [math.nan, "a", 1j, np.ones(3), object()]
NOT_POSITIVE = [*WRONG_TYPES, 0, -1, True, 10**400]
NOT_COUNTS = [*WRONG_TYPES, -1, 1.5, True, math.inf]
NOT_DATA = [
    *WRONG_TYPES,
    [],
    np.empty((0, 2)),
    X.T,
    X[:, :, None],
    X * math.nan,
    X * 1j,
    [[1, 2], [3]],
    [[1, None]] * 4,
    np.ones((4, 2), "datetime64[D]"),
    pd.DataFrame({"a": Y, "b": X[:, 0]}),
    pd.DataFrame({"a": pd.array([1, None, 2, 3], "Int64"), "b": X[:, 0]}),
]
BAD = {
    "observable": [*WRONG_TYPES, "ZZZ", "", SparsePauliOp("ZZ", 1j), {"ZZ": math.nan}],
    "inputs": [*WRONG_TYPES, ["x[0]", "nope"], ["x[0]", "x[0]"], np.array(1.0), iter(["x"])],
    "data": [*NOT_DATA, csr_array(X)],
    "weights": [*WRONG_TYPES, [math.nan] * 4, {"nope": 1}, {}],
    "weight_range": [*WRONG_TYPES, (1, 0), (0, math.inf), {"nope": (0, 1)}],
    "delta": [*NOT_POSITIVE, 1, 5e-324],
    "budget": [*WRONG_TYPES, -1, True],
    "seed": NOT_COUNTS,
    "order": [*WRONG_TYPES, True, 10**400],
    "holdout": [*WRONG_TYPES, (X + 1, Y[:3]), (X.T, Y)],
    "ignore": [1, [1], np.array(1.0)],
    "X": [*NOT_DATA, None],
    "y": [*WRONG_TYPES, [], Y[:3], [0, 1, math.nan, 1], [*Y[:3], math.nan], [*Y[:3], None]],
    **dict.fromkeys(["p", "q", "mean_order", "gap", "lipschitz", "loss_range"], NOT_POSITIVE),
    **dict.fromkeys(["num_samples", "draws", "depth", "patience"], (*NOT_COUNTS, 0)),
    **dict.fromkeys(["unital", "search", "estimate", "noise_model", "stop_when"], WRONG_TYPES),
    **dict.fromkeys(["layers", "measure", "observable_qubits"], (*WRONG_TYPES, [])),
    **dict.fromkeys(["raise_on", "task", "loss"], (*WRONG_TYPES, [])),
}
NAMED_AS = {"noise_model": "noise.?model", "holdout": "holdout|held-out", "X": r"\bX\b"}


def assert_refuses(call, option):
    named = NAMED_AS.get(option, rf"\b{option}\b")
    for value in BAD[option]:
        with pytest.raises(MagicBoundsError, match=f"(?i){named}"):
            call(**{option: value})


@pytest.mark.parametrize(
    ("entry", "option"),
    [(entry, option) for entry, (_, options) in ENTRIES.items() for option in options.split()],
)
def test_bad_options(entry, option):
    circuit = CIRCUIT.copy()
    assert_refuses(partial(ENTRIES[entry][0], circuit), option)
    assert circuit == CIRCUIT and not circuit.metadata


@pytest.mark.parametrize("entry", sorted(ENTRIES.keys() - {"magic_bound", "MergeRotations"}))
def test_an_opaque_gate_is_named(entry):
    circuit = CIRCUIT.copy()
    circuit.append(Gate("mystery", 1, []), [0])
    circuit.ry(Parameter("last"), 0)
    with pytest.raises(MagicBoundsError, match="mystery"):
        ENTRIES[entry][0](circuit)


@pytest.mark.parametrize(
    "call",
    [
        *(mb.analyze, estimate, mb.sweep, mb.lie_algebra, mb.least_magic),
        *(mb.magic_norm, mb.path_norm, mb.product_norm, mb.mean_norm),
        *(mb.plot_layers, mb.plot_bounds, mb.plot_comparison, mb.plot_growth),
        *(mb.Report.from_json, mb.Report.from_circuit, ml.check_qnn),
        partial(ml.certify, X=X, y=Y),
        partial(ml.TrainingMonitor, X=X, y=Y),
    ],
)
@pytest.mark.parametrize("thing", [None, 3, "model.qpy", {"a": 1}, TGate, QuantumCircuit])
def test_a_subject_of_the_wrong_type(call, thing):
    with pytest.raises(MagicBoundsError):
        call(thing)


@pytest.mark.parametrize("call", [mb.product_norm, mb.mean_norm])
@pytest.mark.parametrize("thing", [CIRCUIT, [TGate()]])
def test_a_misspelt_option_of_a_measure(call, thing):
    with pytest.raises(MagicBoundsError, match=r"'weigths'.*'weights'"):
        call(thing, weigths=None)


def test_methods_and_plots_of_a_report():
    report = mb.analyze(CIRCUIT, num_samples=10)
    for option in ("num_samples", "lipschitz", "loss_range"):
        assert_refuses(report.gap, option)
    assert_refuses(report.samples_needed, "gap")
    assert_refuses(report.bounds_at, "num_samples")
    assert_refuses(partial(mb.plot_comparison, [report]), "measure")
    for counts in (5, np.array(5), [10, math.nan], [0, 10]):
        with pytest.raises(MagicBoundsError, match="num_samples"):
            mb.plot_bounds(report, counts)


@pytest.mark.parametrize(
    ("call", "options"),
    [
        (ml.check_qnn, "X y raise_on ignore gap delta weights weight_range seed budget"),
        (ml.certify, "X y delta holdout weights task loss weight_range seed budget"),
        (ml.TrainingMonitor, "X y delta holdout patience stop_when task loss"),
    ],
)
def test_bad_options_for_a_model(fitted, call, options):
    before, weights = dict(vars(fitted)), fitted.weights.copy()
    for option in options.split():
        assert_refuses(partial(call, fitted, X=X, y=Y), option)
    assert vars(fitted).keys() == before.keys()
    assert all(vars(fitted)[name] is value for name, value in before.items())
    assert np.array_equal(fitted.weights, weights)


def test_a_monitor_refuses_a_bad_step_and_records_none():
    monitor = ml.TrainingMonitor(classifier(), X, Y)
    for step in [(), ([1, 2], 0.5), ([math.nan] * 4, 0.5), (np.ones(4), "a"), (1,) * 6]:
        with pytest.raises(MagicBoundsError, match=r"weights|loss"):
            monitor(*step)
    monitor(np.ones(4), 0.5)
    assert [step.loss for step in monitor.history] == [0.5]
    for show in (3, "nope", [], [np.ones(2)]):
        with pytest.raises(MagicBoundsError, match="show="):
            monitor.plot(show=show)


def test_lists_and_pandas_objects_read_as_arrays(fitted):
    table = pd.DataFrame(X, columns=["b", "a"], index=[7, 5, 3, 1])
    report = mb.analyze(CIRCUIT, data=X, **SMALL)
    bound = ml.certify(fitted, X, np.array(Y), **SMALL).error_bound
    for rows, labels in [(X.tolist(), Y), (table, pd.Series(Y, dtype="category"))]:
        assert mb.analyze(CIRCUIT, data=rows, **SMALL) == report
        assert ml.certify(fitted, rows, labels, **SMALL).error_bound == bound
    assert np.array_equal(table, X)


def test_columns_named_after_the_inputs_are_not_swapped_silently():
    table = pd.DataFrame({"x[1]": X[:, 1], "x[0]": X[:, 0]})
    with pytest.raises(MagicBoundsError, match="another order"):
        mb.analyze(CIRCUIT, data=table)
    named = mb.analyze(CIRCUIT, data=table, inputs=list(table.columns), **SMALL)
    assert named.best.value == pytest.approx(mb.analyze(CIRCUIT, data=X, **SMALL).best.value)


def test_whole_numbers_may_be_floats_and_budgets_huge():
    assert mb.magic_bound([TGate()], 1e4) == mb.magic_bound([TGate()], 10_000)
    assert mb.magic_norm(TGate(), budget=4**1000).value == pytest.approx(math.sqrt(2))


def test_every_record_pickles(fitted):
    report = mb.analyze(CIRCUIT, data=X, **SMALL)
    check = ml.check_qnn(fitted, X, Y, **SMALL)
    growth = mb.dla_growth(real_amplitudes, [2, 3, 4])
    sums = mb.lie_algebra([{"XI": 1, "IX": 1}, "ZZ"])
    for record in (report, report.best, sums, growth, mb.least_magic(TGate()), check.findings):
        assert pickle.loads(pickle.dumps(record)) == record
    monitor = ml.TrainingMonitor(classifier(), X, Y)
    monitor(np.ones(4), 0.5)
    certificate = ml.certify(fitted, X, Y, **SMALL)
    for record in (check, certificate, certificate.best, monitor.history, MagicBoundsError("no")):
        assert str(pickle.loads(pickle.dumps(record))) == str(record)
