"""Trained circuits, doubtful inputs, the totals of the passes, and the sentences of a report."""

import math
from decimal import Decimal

import numpy as np
import pytest
from qiskit import QuantumCircuit, generate_preset_pass_manager, transpile
from qiskit.circuit import Parameter, ParameterVector, library
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.quantum_info import PTM, Operator, SparsePauliOp
from qiskit.transpiler import CouplingMap, PassManager

import qiskit_magic_bounds as package
from qiskit_magic_bounds import MagicBoundsError, Quantity, Report, analyze, lie_algebra

ENCODING, ANSATZ = library.zz_feature_map(3, reps=1), library.real_amplitudes(3, reps=2)
FREE = ENCODING.compose(ANSATZ)
VALUES = np.linspace(0.1, 1.3, 9)
LINE = GenericBackendV2(5, coupling_map=CouplingMap.from_line(5), seed=0)


def trained(values=VALUES):
    return ENCODING.compose(ANSATZ.assign_parameters(values))


def text(report):
    return " ".join(str(report).split())


def row_norm(circuit):
    return np.abs(PTM(Operator(circuit)).data).sum(axis=1).max()


def test_a_trained_circuit_has_what_its_weights_give_but_no_bound():
    report, given = analyze(trained(), num_samples=100), analyze(FREE, weights=VALUES)
    sizes = np.abs(np.cos(VALUES)) + np.abs(np.sin(VALUES))
    assert [layer.magic.value for layer in report.layers] == pytest.approx(
        sizes.reshape(3, 3).prod(axis=1)
    )
    assert np.ravel([layer.qubit_magic for layer in report.layers]) == pytest.approx(np.log2(sizes))
    for ours, theirs in zip(report.layers, given.layers, strict=True):
        assert ours.observable_magic.value == pytest.approx(theirs.observable_magic.value)
        assert (ours.gates, ours.cumulative) == (theirs.gates, theirs.cumulative)
    assert report.trained and list(report.bounds) == ["trivial"] and not report.curves
    assert all("trained circuit" in reason for reason in report.skipped.values())
    assert Report.from_json(report.to_json()) == report
    assert "orbit" in analyze(FREE, weights=VALUES, num_samples=100).bounds
    with pytest.raises(MagicBoundsError, match="no free weights"):
        analyze(trained(), weights=VALUES)


def test_the_measures_of_a_trained_circuit_leave_out_its_encoding():
    norm = package.magic_norm(trained())
    assert norm.kind == "exact"
    assert norm.value == pytest.approx(row_norm(ANSATZ.assign_parameters(VALUES)))
    assert package.path_norm(trained()).value == pytest.approx(
        package.path_norm(FREE, weights=VALUES).value
    )
    assert package.magic_norm(ENCODING) == package.magic_norm(ENCODING, inputs=()) > 1


@pytest.mark.parametrize("level", range(4))
def test_clifford_angles_and_a_transpilers_runs_are_no_weights(level):
    values = np.array([0, np.pi / 2, 0, np.pi, 0, 0, 0, 0.3, 0])
    circuit = transpile(trained(values), LINE, optimization_level=level, seed_transpiler=0)
    report = analyze(circuit)
    assert len(report.weights) == report.dla.dimension == lie_algebra(circuit).dimension == 1
    assert report.magic.value == pytest.approx(np.cos(0.3) + np.sin(0.3))


def test_the_map_shows_each_rotation_on_its_qubit_and_layer():
    values = np.zeros(9)
    values[[2, 4]] = np.pi / 4, 0.2
    cells = package.plot_magic_map(analyze(FREE, weights=values)).axes[0].images[0].get_array()
    expected = np.zeros((3, 3))
    expected[2, 0], expected[1, 1] = 0.5, np.log2(np.cos(0.2) + np.sin(0.2))
    assert np.asarray(cells) == pytest.approx(expected)
    with pytest.raises(MagicBoundsError, match="weights="):
        package.plot_magic_map(analyze(FREE))


def test_the_layers_plot_shows_the_observables_magic():
    report = analyze(trained())
    drawn = [line.get_ydata() for line in package.plot_layers(report).axes[0].lines]
    magic = [layer.observable_magic.value for layer in report.layers]
    assert any(len(line) == 3 and np.allclose(line, magic) for line in drawn)


def beside_x(other):
    circuit, x, w = QuantumCircuit(2), Parameter("x"), ParameterVector("w", 2)
    shared = Parameter(other)
    circuit.rx(x, 0)
    for weight in w:
        circuit.rzz(weight, 0, 1)
        circuit.rx(shared, [0, 1])
    return circuit


def test_the_columns_of_the_data_settle_the_inputs():
    rows = np.random.default_rng(0).random((200, 2))
    named = analyze(beside_x("t"), data=rows[:, :1], inputs="x")
    assert analyze(beside_x("t"), data=rows[:, :1]).bounds == named.bounds and not named.vacuous
    for other, data in (("t", rows), ("y", rows[:, :1]), ("t", None)):
        report = analyze(beside_x(other), data=data, num_samples=200)
        assert list(report.bounds) == ["trivial"] and "Naming the inputs" in text(report)


def test_in_doubt_the_algebra_covers_each_reading():
    circuit = beside_x("t")
    readings = [lie_algebra(circuit, inputs=names).dimension for names in ("x", ["x", "t"])]
    found = lie_algebra(circuit)
    assert found.kind == "upper" and found.dimension >= max(readings) > min(readings)
    assert analyze(circuit).layers[-1].kind == package.path_norm(circuit).kind == "upper"


def test_quantities_are_ordered_and_round_outwards():
    huge, huger = Quantity.from_log2(2000, "upper"), Quantity.from_log2(2001, "exact")
    third = {kind: Quantity.of(1 / 3, kind) for kind in ("upper", "lower", "exact")}
    assert sorted([huger, 7, third["lower"], huge, 0.1]) == [0.1, third["lower"], 7, huge, huger]
    assert 10**500 < huge < 10**700 < math.inf > huger and np.float64(0.3) < third["upper"]
    assert third["upper"] <= third["lower"] <= 1 / 3 and not third["upper"] < 1 / 3
    assert [f"{q:.2f}" for q in third.values()] == ["≤ 0.34", "≥ 0.33", "= 0.33"]
    assert f"{Quantity.of(2 / 3, 'lower'):.1e} {Quantity.upper(4):.1f}" == "≥ 6.6e-01 ≤ 4.0"
    assert f"{third['upper']:>9.1%}|{huge}" == f"  ≤ 33.4%|{huge!s}"
    assert f"{Quantity.of(0.256, 'estimate', 0.01):.2f}" == "≈ 0.26 ± 0.01"
    assert 2**2000 <= Decimal(f"{huge:.3e}"[2:]) < 2**2000 * Decimal("1.001")
    with pytest.raises(TypeError):
        assert huge < "1"


@pytest.mark.parametrize("how", ["passes", "init_method", "scheduling_method"])
def test_the_passes_and_the_plugin_write_the_same_keys(how):
    circuit = FREE.copy()
    circuit.metadata = {"magic_bounds_options": {"num_samples": 700}}
    if how == "passes":
        passes = package.MagicNormAnalysis(), package.DLAAnalysis()
        manager = PassManager([*passes, package.RademacherReport(num_samples=700)])
    else:
        manager = generate_preset_pass_manager(1, LINE, **{how: "magic_bounds"})
    manager.run(circuit)
    found = manager.property_set
    assert [norm.value for norm in found["magic_norms"]] == pytest.approx([2**1.5] * 3)
    assert found["magic"].value == pytest.approx(2**4.5)
    assert found["dla_dimensions"][-1].cumulative == found["dla_dimension"] == 28  # so(8)
    assert found["rademacher_bound"] == found["rademacher_report"].best
    assert found["rademacher_bound"].value == pytest.approx((7 / 700) ** 0.5)


def test_a_refusal_of_the_plugin_leaves_no_keys_of_an_earlier_stage():
    circuit = FREE.copy()
    circuit.metadata = {
        "magic_bounds_options": {"observable": "ZZZ", "observable_qubits": "physical"}
    }
    both = {"init_method": "magic_bounds", "scheduling_method": "magic_bounds"}
    manager = generate_preset_pass_manager(1, LINE, **both)
    with pytest.warns(UserWarning, match="no report"):
        manager.run(circuit)
    assert manager.property_set["magic"] is manager.property_set["rademacher_report"] is None


@pytest.mark.parametrize(
    ("options", "phrases"),
    [
        ({"num_samples": 60}, ["too weak to be useful", "as data= would help most"]),
        ({"num_samples": 5000}, ["the bound is useful", "nearly full: its dimension is 28, of 63"]),
        ({"num_samples": 1}, ["no bound is useful"]),
        ({"data": np.random.default_rng(0).random((50, 3))}, ["More samples would help most"]),
    ],
)
def test_a_report_says_what_follows(options, phrases):
    report = analyze(FREE, **options)
    assert all(phrase in text(report) for phrase in phrases)
    vacuous = [name for name, bound in report.bounds.items() if bound > report.bounds["trivial"]]
    assert vacuous and not any(f"{name} ≤" in text(report) for name in vacuous)


def test_a_circuit_without_inputs_is_not_told_about_generalisation():
    ring = SparsePauliOp.from_sparse_list([("ZZ", [j, (j + 1) % 6], 1) for j in range(6)], 6)
    printed = text(analyze(library.qaoa_ansatz(ring, reps=3), observable=ring))
    assert "The Lie algebra is small: its dimension is 17, of 4,095" in printed
    assert not any(word in printed for word in ("Rademacher", "risk", "sample", "Skipped"))


def test_a_wide_observable_is_not_sent_for_data():
    wide = library.z_feature_map(30).compose(library.efficient_su2(30, reps=2))
    assert "on fewer qubits" in text(analyze(wide, num_samples=100))


def test_the_report_names_the_layer_that_carries_the_magic():
    values = np.array([0.01, 0.01, 0.01, 0.7, 0.8, 0.7, 0.01, 0.01, 0.01])
    assert "its magic grows most in layer 2" in text(analyze(trained(values)))
