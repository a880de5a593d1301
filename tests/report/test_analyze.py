"""The report, end to end."""

import itertools
import math
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter, ParameterVector, library
from qiskit.quantum_info import SparsePauliOp, random_clifford

from qiskit_magic_bounds import MagicBoundsError, analyze
from tests.model.dense import on_a_line, random_model
from tests.models import iris_circuit, reuploading_circuit, scaled_input_circuit

NAMES = {
    *("trivial", "magic_channel", "magic_product", "magic_mean", "magic_path"),
    *("dla_covering", "parameter_covering", "orbit", "spectral", "fourier"),
}
DEVICES = list(itertools.product(("cz", "cx", "ecr"), range(4)))


@pytest.fixture(scope="module")
def iris():
    return analyze(iris_circuit(), num_samples=120)


def test_a_report_is_not_named_after_one_part_of_a_composed_circuit():
    encoding, ansatz = library.zz_feature_map(2), library.real_amplitudes(2)
    trained = ansatz.assign_parameters(np.linspace(0.1, 0.8, 8))
    for circuit in (
        encoding.compose(ansatz),
        encoding.compose(trained),
        encoding.assign_parameters([0.3, 0.4]).compose(ansatz),
        ansatz.compose(library.z_feature_map(2), front=True),
        trained.compose(encoding, front=True),
        ansatz.compose(library.efficient_su2(2, parameter_prefix="w")),
    ):
        assert circuit.name.startswith(("ZZFeatureMap", "RealAmplitudes"))
        assert str(analyze(circuit)).startswith("Model: 2 qubits")


def test_a_report_keeps_the_name_of_the_whole_circuit():
    encoding, ansatz = library.zz_feature_map(2), library.real_amplitudes(2)
    assert analyze(encoding, inputs=()).name == "ZZFeatureMap"
    assert analyze(ansatz).name == "RealAmplitudes"
    named = encoding.compose(ansatz)
    named.name = "iris"
    assert analyze(named).name == "iris"


def test_iris(iris):
    assert [layer.magic.value for layer in iris.layers] == [4, 4, 4, 4]
    assert [layer.cumulative for layer in iris.layers] == [4, 63, 120, 120]
    assert [layer.own for layer in iris.layers] == [4, 4, 4, 4]
    assert (iris.magic.value, iris.dla.dimension, iris.dla.kind) == (256, 120, "exact")
    assert iris.bounds["magic_product"].value == pytest.approx(256 * math.sqrt(32 / 120))
    assert 0.13 < iris.best.value <= 0.366
    assert not iris.vacuous


@pytest.mark.parametrize(
    ("ansatz", "dimension"),
    [
        (library.real_amplitudes(2, reps=3), 6),
        (library.real_amplitudes(3, reps=1), 21),
        (library.real_amplitudes(5, reps=5), 496),
        (library.efficient_su2(2, reps=3), 15),
        (library.efficient_su2(4, reps=1), 255),
        (library.efficient_su2(6, reps=6), 4095),
    ],
)
def test_known_dimensions(ansatz, dimension):
    assert analyze(ansatz).layers[-1].cumulative == analyze(ansatz).dla.dimension == dimension


def test_a_hundred_qubits():
    circuit = library.z_feature_map(100).compose(library.efficient_su2(100, reps=10))
    report = analyze(circuit, num_samples=1000)
    assert report.magic.log2 == pytest.approx(11 * 50 * math.log2(3))
    assert (report.dla.dimension, report.dla.kind) == (4**100 - 1, "exact")
    assert report.vacuous
    assert "no bound is useful" in str(report)


@pytest.mark.parametrize(("gate", "level"), DEVICES)
def test_transpiling_changes_neither_the_algebra_nor_the_best_bound(gate, level):
    cost = SparsePauliOp(["ZZII", "ZIZI", "ZIIZ", "IZZI"])
    cases = [
        (iris_circuit(), "ZZZZ"),
        (library.zz_feature_map(5).compose(library.efficient_su2(5, reps=1)), "IIIIZ"),
        (library.zz_feature_map(4).compose(library.excitation_preserving(4, reps=1)), "IIZI"),
        (library.z_feature_map(4).compose(library.qaoa_ansatz(cost, reps=2)), cost),
        (library.z_feature_map(4).compose(library.real_amplitudes(4, "full", reps=1)), "XIII"),
        (random_model(level, 4, inputs=2), "IZIZ"),
        (random_model(102, 4, 20, inputs=2), "IZIZ"),  # its best bound counts frequencies
    ]
    for circuit, observable in cases:
        before, after = (
            analyze(candidate, observable=observable, num_samples=500)
            for candidate in (circuit, on_a_line(circuit, gate, level, spare=2))
        )
        assert after.dla.dimension == before.dla.dimension
        assert after.best.value == pytest.approx(before.best.value)


@pytest.mark.parametrize(("gate", "level"), DEVICES)
def test_transpiled_clifford_keeps_magic_one(gate, level):
    report = analyze(on_a_line(random_clifford(4, seed=level).to_circuit(), gate, level))
    assert (report.magic.value, report.magic.kind, report.dla.dimension) == (1, "exact", 0)


def test_observable_of_a_transpiled_circuit():
    circuit = QuantumCircuit(2)
    circuit.rx(Parameter("x"), 0)
    circuit.ry(Parameter("w"), 0)
    moved = on_a_line(circuit, "cz", 1, spare=0, initial_layout=[1, 0])

    def best(candidate, label, **options):
        return analyze(candidate, observable=label, num_samples=100, **options).best.value

    assert best(circuit, "IX") > best(circuit, "XI")
    assert best(moved, "IX", observable_qubits="virtual") == best(circuit, "IX")
    assert best(moved, "IX", observable_qubits="physical") == best(circuit, "XI")
    assert best(moved, "ZZ") == best(circuit, "ZZ")
    with pytest.raises(MagicBoundsError, match="observable_qubits='virtual'"):
        best(moved, "IX")
    wide = on_a_line(circuit, "cz", 1, initial_layout=[2, 1])
    assert best(wide, "IX") == best(wide, "XII") == best(circuit, "IX")


@pytest.mark.parametrize(
    "circuit", [iris_circuit(), reuploading_circuit(), scaled_input_circuit(), QuantumCircuit(1)]
)
@pytest.mark.parametrize("options", [{}, {"num_samples": 50}, {"num_samples": 9, "p": 0.5}])
def test_each_bound_is_given_or_has_a_reason(circuit, options):
    report = analyze(circuit, **options)
    assert sorted([*report.bounds, *report.skipped]) == sorted(NAMES)
    assert report.best.value == min(bound.value for bound in report.bounds.values())


def test_without_samples_there_is_only_the_trivial_bound(iris):
    report = analyze(iris_circuit())
    assert list(report.bounds) == ["trivial"]
    assert report.samples_needed(0.1) == iris.samples_needed(0.1)
    assert report.gap(120) == iris.gap()
    with pytest.raises(MagicBoundsError, match="number of samples"):
        report.gap()


def test_reuploading_leaves_the_bounds_that_allow_it():
    report = analyze(reuploading_circuit(), num_samples=400)
    assert set(report.bounds) == {"trivial", "parameter_covering", "fourier"}
    assert "re-uploads" in report.skipped["orbit"]


def test_input_that_may_be_taken_for_a_weight_leaves_the_trivial_bound():
    report = analyze(reuploading_circuit("feature"), data=np.ones((400, 1)))
    assert list(report.bounds) == ["trivial"]
    assert all("inputs=" in reason for reason in report.skipped.values())
    assert report.dla.dimension == 3


def test_weight_times_input_leaves_the_trivial_bound():
    report = analyze(scaled_input_circuit(), data=np.linspace(0, 1, 50))
    assert list(report.bounds) == ["trivial"]
    with pytest.raises(MagicBoundsError, match="weight_range="):
        report.samples_needed(0.1)


def test_circuit_without_parameters_has_the_magic_bounds_alone():
    circuit = QuantumCircuit(2)
    circuit.t(0)
    report = analyze(circuit, num_samples=1000)
    assert (report.magic.value, report.magic.kind) == (pytest.approx(math.sqrt(2)), "exact")
    assert set(report.bounds) == {name for name in NAMES if "magic" in name} | {"trivial"}


def test_trained_weights_change_the_magic_and_no_bound(iris):
    report = analyze(iris_circuit(), num_samples=120, weights=np.zeros(16))
    assert (report.magic.value, report.magic.kind) == (1, "exact")
    assert report.bounds == iris.bounds


def test_layers_describe_the_whole_ansatz_whatever_the_observable(iris):
    report = analyze(iris_circuit(), observable="IIIZ")
    unseen = {"observable_magic": None, "pauli_terms": None}
    layers = [[replace(layer, **unseen) for layer in each.layers] for each in (report, iris)]
    assert layers[0] == layers[1] and report.dla == iris.dla
    assert report.layers[0].pauli_terms < iris.layers[0].pauli_terms


def test_gap(iris):
    confidence = math.sqrt(math.log(1 / 0.05) / 240)
    assert iris.gap().value == pytest.approx(2 * iris.best.value + confidence)
    scaled = iris.gap(lipschitz=3, loss_range=4)
    assert scaled.value == pytest.approx(6 * iris.best.value + 4 * confidence)


@pytest.mark.parametrize("gap", [0.9, 0.1, 1e-3])
def test_samples_needed_is_the_least_count(iris, gap):
    needed = iris.samples_needed(gap)
    assert iris.gap(needed).value <= gap < iris.gap(needed - 1).value


def test_printing(iris):
    text = str(iris)
    for expected in (
        "so(16)",
        "11.62",
        "too weak to be useful",
        iris.best.digits(),
        "x[0] … x[3]",
        "θ[0] … θ[15]",
    ):
        assert expected in text
        assert expected in iris._repr_html_()


def test_the_answer_comes_first_and_vacuous_bounds_are_left_out():
    circuit = library.z_feature_map(2).compose(library.efficient_su2(2, reps=1))
    report = analyze(circuit, num_samples=100)
    hint = "A larger budget= would tighten orbit."
    text = str(replace(report, assumptions=(*report.assumptions, hint)))
    marks = [report.best.digits(), hint, "Dead weights: ", "Layer ", "Bound ", "Assumptions"]
    assert sorted(marks, key=text.index) == marks and text.count(hint) == 1
    vacuous = [name for name, bound in report.bounds.items() if bound.value > 1]
    assert len(vacuous) > 1 and not any(name in text for name in vacuous)


def test_names_stay_plain_text():
    circuit = QuantumCircuit(1, name="[bold]<b>$x$\x1b[2J:smile:")
    circuit.ry(Parameter("<i>[/red]"), 0)
    report = analyze(circuit)
    assert "[bold]<b>$x$\\x1b[2J:smile:" in str(report)
    assert "<i>[/red]" in str(report)
    assert not any(markup in report._repr_html_() for markup in ("<b>", "<i>", "$x$"))


def test_rows(iris):
    bounds, layers = pandas.DataFrame(iris.bound_rows()), pandas.DataFrame(iris.layer_rows())
    assert set(bounds["bound"]) == NAMES
    assert bounds[bounds["best"]]["value"].tolist() == [iris.best.value]
    assert layers["cumulative"].tolist() == [4, 63, 120, 120]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"num_samples": 0}, "num_samples"),
        ({"num_samples": 1.5}, "num_samples"),
        ({"num_samples": True}, "num_samples"),
        ({"num_samples": 3, "data": np.ones((4, 4))}, "data has 4 rows"),
        ({"data": np.full((4, 4), np.nan)}, "NaN"),
        ({"data": np.ones((0, 4))}, "no samples"),
        ({"data": np.ones((4, 3))}, "4 inputs"),
        ({"observable": "ZZ"}, "2 qubits"),
        ({"observable": "ZZZQ"}, "IXYZ"),
        ({"observable": ""}, "observable"),
        ({"observable": ["ZZZZ", "XXXX"]}, "one Pauli label"),
        ({"observable": SparsePauliOp("ZZZZ", 1j)}, "Hermitian"),
        ({"observable": {"IIII": 1e15, "ZZZZ": 1j}}, "Hermitian"),
        ({"observable": {"ZZZZ": 10**400}}, "cannot be read"),
        ({"observable": SparsePauliOp("ZZZZ", np.nan)}, "NaN"),
        ({"observable": SparsePauliOp(["ZZZZ"], np.array(ParameterVector("c", 1)))}, "unbound"),
        ({"observable_qubits": "both"}, "virtual"),
        ({"inputs": "y"}, "not a parameter"),
        ({"weights": [1.0]}, "16 weights"),
        ({"weight_range": (1, 0)}, "weight_range"),
        ({"noise_model": "noisy"}, "NoiseModel"),
        ({"layers": "gates"}, "layers"),
        ({"p": 0}, "p"),
        ({"q": float("nan")}, "q"),
        ({"delta": 1}, "delta"),
        ({"delta": "0.05"}, "delta"),
        ({"seed": -1}, "seed"),
        ({"budget": -1}, "budget"),
        ({"unital": "no"}, "unital"),
        ({"mean_order": 0}, "mean_order"),
        ({"estimate": True}, "data"),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(options, message):
    circuit = iris_circuit()
    with pytest.raises(MagicBoundsError, match=message):
        analyze(circuit, **options)
    assert circuit == iris_circuit().assign_parameters(circuit.parameters)


@pytest.mark.parametrize("thing", [None, "circuit.qasm", [iris_circuit()], QuantumCircuit(0)])
def test_what_is_not_a_circuit_is_refused(thing):
    with pytest.raises(MagicBoundsError, match="ircuit"):
        analyze(thing)


def test_a_small_report_loads_nothing_heavy():
    program = """
import sys
import numpy as np
from qiskit import transpile
from qiskit.circuit.library import real_amplitudes, zz_feature_map
circuit = zz_feature_map(4, reps=1).compose(real_amplitudes(4, reps=3))
transpile(circuit)
print(sorted(name for name in sys.modules if name.startswith("qiskit_magic_bounds.")))
before = set(sys.modules)
from qiskit_magic_bounds import analyze
str(analyze(circuit, data=np.ones((30, 4))))
print({"numba", "qiskit_aer", "qiskit_machine_learning", "matplotlib"} & set(sys.modules) - before)
"""
    output = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert output.stdout.splitlines() == [
        "['qiskit_magic_bounds.passes', 'qiskit_magic_bounds.passes.plugin']",
        "set()",
    ]
