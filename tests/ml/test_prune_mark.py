"""No guarantee from the rows that chose a pruned circuit, by whichever route the circuit comes."""

import copy
import io
import pickle

import dill
import numpy as np
import pytest
from qiskit import QuantumCircuit, qpy, transpile
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.transpiler import PassManager
from qiskit_machine_learning.algorithms import QSVC, VQC, NeuralNetworkClassifier
from qiskit_machine_learning.kernels import FidelityStatevectorKernel
from qiskit_machine_learning.neural_networks import EstimatorQNN
from sklearn.base import clone
from sklearn.ensemble import BaggingClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

import qiskit_magic_bounds as package
from qiskit_magic_bounds import MagicBoundsError, analyze
from qiskit_magic_bounds.ml import (
    TrainingMonitor,
    accelerate,
    certify,
    check_qnn,
    compare,
    fit_certified,
    prune,
    restore,
)
from qiskit_magic_bounds.ml.reading.fingerprint import MEMORY
from tests.ml.pruned_models import (
    NEW_X,
    NEW_Y,
    X,
    Y,
    draw,
    hybrid,
    network,
    settings,
    unfitted_vqc,
    vqc,
)

DEVICE = GenericBackendV2(4, seed=0)


@pytest.fixture(scope="module")
def small():
    return prune(vqc(), X, Y)


def require_marked(model, rows=X, labels=Y, new=(NEW_X, NEW_Y), **keywords):
    """The rows of pruning give nothing, in either role. New rows do."""
    certificate = certify(model, rows, labels, trust_rows=True, **keywords)
    assert list(certificate.guarantees) == ["trivial"]
    assert any("pruned" in reason for reason in certificate.skipped.values())
    with pytest.raises(MagicBoundsError, match="holdout= holds"):
        certify(model, *new, holdout=(rows, labels), **keywords)
    with pytest.raises(MagicBoundsError, match="pruned"):
        fit_certified(model, rows, labels, trust_rows=True, **keywords)
    certificate = certify(model, rows, labels, holdout=new, **keywords)
    assert set(certificate.guarantees) == {"trivial", "holdout"}


def through_qpy(circuit):
    file = io.BytesIO()
    qpy.dump(circuit, file)
    return qpy.load(io.BytesIO(file.getvalue()))[0]


def nested(circuit):
    outer = QuantumCircuit(3)
    outer.append(circuit.to_instruction(), range(3))
    return outer


def test_the_original_has_no_mark():
    prune(vqc(), X, Y)
    assert certify(vqc(), X, Y).error_bound < 1


@pytest.mark.parametrize(
    "route",
    [
        lambda model: model,
        copy.deepcopy,
        accelerate,
        restore,
        lambda model: dill.loads(dill.dumps(model)),
        lambda model: clone(model).fit(X, Y),
        lambda model: clone(model).fit(NEW_X[:50], NEW_Y[:50]),
        lambda model: prune(model, *draw(60, 5)).model,
        lambda model: accelerate(VQC(feature_map=model.feature_map, ansatz=model.ansatz)).fit(X, Y),
        lambda m: accelerate(VQC(feature_map=vqc().feature_map, ansatz=m.ansatz)).fit(X, Y),
        lambda m: accelerate(VQC(feature_map=m.feature_map, ansatz=vqc().ansatz)).fit(X[:9], Y[:9]),
        lambda model: make_pipeline("passthrough", model),
        lambda model: GridSearchCV(model, {"warm_start": [False]}, cv=2).fit(X, Y),
        lambda model: BaggingClassifier(model, 1, random_state=0).fit(X, Y),
    ],
    ids=[
        *("itself", "deepcopy", "accelerate", "restore", "dill", "clone", "refit", "twice"),
        *("both parts", "ansatz", "feature map", "pipeline", "search", "any predictor"),
    ],
)
def test_the_mark_follows_the_model(small, route):
    require_marked(route(small.model))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_mark_is_saved(small, tmp_path):
    restore(small.model).save(str(tmp_path / "model"))
    require_marked(accelerate(VQC.load(str(tmp_path / "model"))))
    plain = NeuralNetworkClassifier(network(), **settings())
    pruned = prune(accelerate(plain).fit(X, Y), X, Y).model
    require_marked(pickle.loads(pickle.dumps(pruned)))


def test_pruning_twice_remembers_both_sets(small):
    rows, labels = draw(60, 5)
    require_marked(prune(small.model, rows, labels).model, rows, labels)


CIRCUIT_ROUTES = {
    "qpy": through_qpy,
    "compose": lambda circuit: QuantumCircuit(3).compose(circuit),
    "append": nested,
    "decompose": lambda circuit: circuit.decompose(),
    "measured": lambda c: c.measure_all(inplace=False).remove_final_measurements(inplace=False),
    "dead weights": package.RemoveDeadWeights(observable="IIZ"),
    "rounded": package.RoundToClifford(observable="IIZ", tolerance=0.01),
    "merged": package.MergeRotations(),
    "level 3": lambda circuit: transpile(circuit, basis_gates=["cz", "u"], optimization_level=3),
    "device": lambda circuit: transpile(circuit, DEVICE, optimization_level=2, seed_transpiler=0),
}


@pytest.mark.parametrize("route", CIRCUIT_ROUTES)
def test_the_mark_follows_the_circuit_into_a_new_network(small, route):
    circuit = CIRCUIT_ROUTES[route](small.model.circuit)
    inputs = [p for p in circuit.parameters if p.name.startswith("x")]
    weights = [p for p in circuit.parameters if p not in inputs]
    qnn = EstimatorQNN(circuit=circuit, input_params=inputs, weight_params=weights)
    require_marked(accelerate(qnn), weights=np.ones(len(weights)))
    for each in (circuit, CIRCUIT_ROUTES[route](small.circuit)):
        report = analyze(each, data=X)
        assert list(report.bounds) == ["trivial"]
        assert all("pruned" in reason for reason in report.skipped.values())


def test_a_kernel_on_the_pruned_circuit(small):
    kernel = accelerate(FidelityStatevectorKernel(feature_map=small.circuit))
    machine = QSVC(quantum_kernel=kernel).fit(X, Y)
    require_marked(machine)
    assert not check_qnn(machine, X, Y).kernel_bounds


@pytest.mark.parametrize(
    "disguise",
    [
        lambda rows, labels: (rows[::-1], labels[::-1]),
        lambda rows, labels: (rows[20:50], labels[20:50]),
        lambda rows, labels: (rows.astype(np.float32), labels),
        lambda rows, labels: (rows.round(5), labels),
        lambda rows, labels: (np.r_[rows[:3], draw(99, 7)[0]], np.r_[labels[:3], draw(99, 7)[1]]),
    ],
    ids=["shuffled", "some", "single precision", "rounded", "a few among others"],
)
def test_the_rows_are_known_again(small, disguise):
    require_marked(small.model, *disguise(X, Y))


def test_many_rows_fit_into_qpy():
    rows, labels = draw(9000, 3)
    circuit = through_qpy(prune(vqc(), rows, labels).model.circuit)
    circuit = transpile(circuit, DEVICE, optimization_level=3, seed_transpiler=0)
    machine = QSVC(quantum_kernel=FidelityStatevectorKernel(feature_map=circuit))
    for some in (slice(50), slice(-50, None)):
        with pytest.raises(MagicBoundsError, match="pruned"):
            fit_certified(machine, rows[some], labels[some])


def test_new_rows_certify_it_but_not_by_a_rademacher_bound(small):
    certificate = certify(small.model, NEW_X, NEW_Y)
    assert certificate.error_bound < 0.3 and "pruned" in certificate.skipped["margin"]
    assert any("before it was pruned" in each for each in certificate.assumptions)
    assert fit_certified(clone(small.model), NEW_X, NEW_Y).error_bound < 0.3


def test_new_draws_of_discrete_rows_may_be_held_out():
    (rows, labels), (new, new_labels) = ((np.round(x), y) for x, y in (draw(90, 0), draw(200, 1)))
    model = prune(unfitted_vqc().fit(rows, labels), rows, labels).model
    require_marked(model, rows, labels, (new, new_labels))


def test_compare_refuses_only_the_pruned_model(small):
    with pytest.warns(UserWarning, match="pruned"):
        table = compare({"pruned": small.model, "whole": vqc()}, X, Y, budget=1e8)
    assert list(table.refused) == ["pruned"]
    [row] = [
        row
        for row in compare({"pruned": small.model}, NEW_X, NEW_Y, budget=1e8).rows()
        if row["name"] == "pruned"
    ]
    assert row["error_bound"] < 1 <= row["rademacher"]


def test_a_pruned_baseline_is_refused(small):
    with pytest.warns(UserWarning, match="baselines were refused.*pruned"):
        table = compare({"whole": vqc()}, X, Y, baselines={"pruned": small.model}, budget=1e8)
    assert table.advantage is None


@pytest.mark.parametrize("wrap", [lambda model: model, lambda model: make_pipeline(None, model)])
def test_the_split_that_certified_the_original_is_forgotten(wrap):
    model = unfitted_vqc()
    bound = fit_certified(model, X, Y, budget=1e8).error_bound
    pruned = prune(wrap(model), X, Y).model
    require_marked(pruned)
    assert MEMORY.encode() in dill.dumps(model) and MEMORY.encode() not in dill.dumps(pruned)
    assert certify(model, X, Y).error_bound == pytest.approx(bound)


def test_a_split_of_new_rows_is_remembered_until_the_next_pruning(small):
    model = clone(small.model)
    bound = fit_certified(model, NEW_X, NEW_Y, budget=1e8).error_bound
    assert certify(model, NEW_X, NEW_Y).error_bound == pytest.approx(bound)
    require_marked(prune(model, NEW_X, NEW_Y).model, NEW_X, NEW_Y, draw(100, 8))


def test_the_monitor(small):
    seen, new = clone(small.model), clone(small.model)
    monitors = TrainingMonitor(seen, X, Y, trust_rows=True), TrainingMonitor(new, NEW_X, NEW_Y)
    seen.fit(X, Y)
    new.fit(NEW_X, NEW_Y)
    assert {step.certificate.value for step in monitors[0].history} == {1}
    assert "pruned" in str(monitors[0])
    assert monitors[1].history[-1].certificate.value < 0.5
    with pytest.raises(MagicBoundsError, match="pruned"):
        TrainingMonitor(clone(small.model), NEW_X, NEW_Y, holdout=(X, Y))


def test_the_check_the_passes_and_the_plugin_give_no_bound(small):
    check = check_qnn(small.model, X, Y)
    [finding] = [each for each in check.findings if "samples" in each.code]
    assert "pruned" in finding.message
    manager = PassManager([package.RademacherReport(num_samples=90)])
    manager.run(small.model.circuit)
    routed = transpile(small.model.circuit, DEVICE, init_method="magic_bounds")
    reports = manager.property_set["rademacher_report"], package.Report.from_circuit(routed)
    for report in (check.reports[0], *reports):
        assert list(report.bounds) == ["trivial"] and "pruned" in report.skipped["orbit"]
    with pytest.raises(MagicBoundsError, match="pruned"):
        package.magic_bound(small.model.ansatz, 90)


def test_a_pipeline_knows_its_rows_before_and_behind_its_steps():
    rows, new = 10 * X - 3, (10 * NEW_X - 3, NEW_Y)
    model = make_pipeline(MinMaxScaler((0, 1.5)), unfitted_vqc()).fit(rows, Y)
    pruned = prune(model, rows, Y).model
    require_marked(pruned, rows, Y, new)
    require_marked(clone(pruned).fit(rows[:40], Y[:40]), rows, Y, new)  # other limits
    require_marked(pruned[-1], pruned[0].transform(rows), Y)
    last = prune(model[-1], model[0].transform(rows), Y).model
    require_marked(make_pipeline(model[0], last), rows, Y, new)
    with pytest.raises(MagicBoundsError, match="pruned"):
        fit_certified(make_pipeline(MinMaxScaler((0, 1.5)), clone(last)), rows, Y)


def test_a_torch_module_and_its_layer():
    torch = pytest.importorskip("torch")
    module, labels, new = hybrid(), 1 * (Y > 0), (NEW_X, 1 * (NEW_Y > 0))
    pruned, file = prune(module, X, labels).model, io.BytesIO()
    torch.save(pruned, file)
    loaded = torch.load(io.BytesIO(file.getvalue()), weights_only=False)
    require_marked(loaded, X, labels, new)
    assert not certify(pruned, X, labels).quantum_complexity
    features = module[0](torch.tensor(X, dtype=torch.float32)).detach()
    require_marked(pruned[1], features, labels, new)
    layer = prune(module[1], features, labels).model
    require_marked(torch.nn.Sequential(module[0], layer, module[2]).eval(), X, labels, new)
