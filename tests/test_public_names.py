"""The names, arguments and defaults on which users' programs rely."""

import inspect
import math
from dataclasses import fields
from importlib.metadata import entry_points

import pytest
from qiskit.exceptions import QiskitError
from qiskit.transpiler.preset_passmanagers.plugin import list_stage_plugins

import qiskit_magic_bounds as package
from qiskit_magic_bounds import ml
from qiskit_magic_bounds.cli.arguments import make_parser
from qiskit_magic_bounds.report.options import Options
from tests.models import iris_circuit

NEEDED = inspect.Parameter.empty
ORDERS = {"p": 1, "q": math.inf}
ANALYZE = (
    dict.fromkeys(["observable", "observable_qubits", "inputs", "data", "num_samples", "weights"])
    | dict.fromkeys(["weight_range", "noise_model", "budget"])
    | ORDERS
    | {"layers": "auto", "unital": False, "delta": 0.05, "seed": 0}
)

# For each call: its positional arguments in order, and some of its keywords, with their defaults.
CALLS = [
    (
        package.MagicNormAnalysis,
        ORDERS,
        dict.fromkeys(["inputs", "layers", "weights", "noise_model"]) | {"unital": False},
    ),
    (package.DLAAnalysis, {}, {"inputs": None, "layers": None}),
    (package.analyze, {"circuit": NEEDED}, ANALYZE),
    (package.magic_norm, {"thing": NEEDED} | ORDERS, {"unital": False, "budget": None}),
    (package.path_norm, {"circuit": NEEDED} | ORDERS, {"layers": "auto", "unital": False}),
    (package.lie_algebra, {"thing": NEEDED}, {"inputs": None, "budget": None}),
    (
        package.estimate_rademacher,
        {"circuit": NEEDED, "data": NEEDED},
        {"observable": None, "inputs": None, "draws": None, "seed": 0},
    ),
    (package.RemoveDeadWeights, {}, {"observable": None, "inputs": None}),
    (package.from_pennylane, {"qnode": NEEDED}, {}),
    (package.sweep, {"circuits": NEEDED}, {"executor": None}),
    (package.Report.gap, {"num_samples": None}, {"lipschitz": 1, "loss_range": 1}),
    (package.Report.samples_needed, {"gap": NEEDED}, {}),
    (ml.check_qnn, {"model": NEEDED, "X": None, "y": None}, {}),
    (ml.certify, dict.fromkeys(["model", "X", "y"], NEEDED), {"delta": 0.05}),
    (
        ml.prune,
        dict.fromkeys(["model", "X", "y"], NEEDED),
        {"tolerance": 0.01, "weights": None, "backend": None, "seed": 0},
    ),
    (
        ml.shots_needed,
        dict.fromkeys(["model", "X", "y"], NEEDED),
        {"tolerance": 0.01, "backend": None},
    ),
    (ml.TrainingMonitor, dict.fromkeys(["model", "X", "y"], NEEDED), {}),
]

MEMBERS = {
    package.Quantity: "value log2 kind error __float__",
    package.LieAlgebra: "dimension lower kind name",
    package.Report: "layers magic dla bounds skipped best best_name vacuous assumptions to_json "
    "from_json from_circuit _repr_html_ dead_weights",
    ml.Check: "reports dead_weights findings",
    ml.Finding: "code severity message",
    ml.Pruning: "model circuit weights rows plot",
    ml.Certificate: "error_bound method weights training_error",
}


@pytest.mark.parametrize(
    ("call", "positional", "keywords"), CALLS, ids=[call.__name__ for call, *_ in CALLS]
)
def test_arguments_and_defaults(call, positional, keywords):
    parameters = inspect.signature(call.__init__ if inspect.isclass(call) else call).parameters
    given = [p for p in parameters.values() if p.name != "self"]
    ordered = [(p.name, p.default) for p in given if p.kind is p.POSITIONAL_OR_KEYWORD]
    assert ordered == list(positional.items())
    assert keywords.items() <= {p.name: p.default for p in given}.items()


def test_the_pass_and_sweep_take_the_options_of_analyze():
    defaults = package.analyze.__kwdefaults__
    assert {field.name: field.default for field in fields(Options)} == defaults
    package.RademacherReport(**defaults)
    assert package.sweep([], **defaults) == []


@pytest.mark.parametrize(
    ("call", "own", "defaults"),
    [
        (package.sweep, {"executor": None}, package.analyze.__kwdefaults__),
        (package.RademacherReport.__init__, {}, dict.fromkeys(package.analyze.__kwdefaults__, ...)),
        (
            package.SimulationCostAnalysis.__init__,
            {},
            inspect.unwrap(package.simulation_cost).__kwdefaults__,
        ),
    ],
)
def test_borrowed_keywords_show_in_the_signature(call, own, defaults):
    _, *keywords = inspect.signature(call).parameters.values()
    assert [(p.name, p.default) for p in keywords] == [*own.items(), *defaults.items()]
    with pytest.raises(package.MagicBoundsError, match="Did you mean 'weights'"):
        call(None, weight=[])


@pytest.mark.parametrize("record", MEMBERS)
def test_members_of_records(record):
    assert set(MEMBERS[record].split()) <= {*dir(record), *(f.name for f in fields(record))}


@pytest.mark.parametrize("module", [package, ml])
def test_each_export_resolves_and_is_documented(module):
    for name in module.__all__:
        assert getattr(module, name).__name__ == name
        assert getattr(module, name).__doc__
    assert not hasattr(module, "analyse")


def test_a_refusal_is_an_error_of_qiskit():
    assert issubclass(package.MagicBoundsError, QiskitError)


def test_each_bound_is_given_or_skipped():
    report = package.analyze(iris_circuit(), num_samples=100)
    assert sorted([*report.bounds, *report.skipped]) == [
        "dla_covering",
        "fourier",
        "magic_channel",
        "magic_mean",
        "magic_path",
        "magic_product",
        "orbit",
        "parameter_covering",
        "spectral",
        "trivial",
    ]


def test_the_plugin_and_the_command():
    assert all("magic_bounds" in list_stage_plugins(stage) for stage in ("init", "scheduling"))
    assert entry_points(group="console_scripts", name="magic-bounds")
    line = ["a.qpy", "--samples", "5", "--data", "a.csv", "--observable", "Z", "--json"]
    given = make_parser().parse_args([*line, "--max-bound", "0.5"])
    assert (given.num_samples, given.data.name, given.observable) == (5, "a.csv", "Z")
    assert (given.json, given.max_bound) == (True, 0.5)
