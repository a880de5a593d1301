"""Inputs, orders and wires are known or refused, and what is skipped is called so."""

import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from qiskit import QuantumCircuit, QuantumRegister, qasm3, qpy, transpile
from qiskit.circuit import Parameter, ParameterVector
from qiskit.circuit.library import real_amplitudes
from qiskit.transpiler import CouplingMap, Layout, PassManager, generate_preset_pass_manager, passes

import qiskit_magic_bounds as mb
from qiskit_magic_bounds import MagicBoundsError, RademacherReport, Report, analyze
from qiskit_magic_bounds.cli import main

PAIR = CouplingMap([[0, 1], [1, 0]])


def named(names):
    circuit = QuantumCircuit(1)
    for j, name in enumerate(names.split() if isinstance(names, str) else names):
        (circuit.ry if j % 2 else circuit.rx)(Parameter(name), 0)
    return circuit


def saved(circuit, path):
    with path.open("wb") as file:
        qpy.dump(circuit, file)
    return str(path)


@pytest.mark.parametrize(
    "names",
    [
        *(f"x {second} w[0] w[1]" for second in ("y", "z", "x2", "x_1", "X", "t", "age", "a[0]")),
        *("x y", "x[0] feature[0]", "_x_0_ _data_0_ _θ_0_", "x p1[0] p2[0]", "x w w_input"),
        *("x0 x1", "x_0", "x₁ x₂", "data[0] data[1]", "θ w", "a b"),
    ],
)
def test_a_possible_input_is_not_taken_for_a_weight(names):
    circuit = named(names)
    report = analyze(circuit, num_samples=100)
    assert list(report.bounds) == ["trivial"]
    assert all("inputs=" in reason for reason in report.skipped.values())
    assert list(analyze(circuit, data=np.ones((3, 2))).bounds) == ["trivial"]
    with pytest.raises(MagicBoundsError, match="inputs="):
        mb.estimate_rademacher(circuit, np.ones((3, 2)))
    assert "parameter_covering" in analyze(circuit, inputs=(), num_samples=100).bounds


@pytest.mark.parametrize(
    "names",
    [
        *("theta_0 theta_1", "theta0 theta1", "w_0_1 w_1_0", "_θ_0_ _θ_1_", "a1 a2", "w0[0] w1[0]"),
        *("x θ[0] w", "x[0] β[0] γ[0]", "x w[0] b[0]", "x weights_0 bias", "x a[0] a[1]"),
    ],
)
def test_usual_names_need_no_option(names):
    inputs = [name for name in names.split() if name[0] == "x"]
    found, told = (analyze(named(names), num_samples=99, inputs=i) for i in (None, inputs))
    assert found.bounds == told.bounds and len(found.bounds) > 1


def test_with_a_second_feature_the_passes_give_upper_bounds():
    found = {}
    mb.DLAAnalysis()(named("x y w"), found)
    mb.MagicNormAnalysis()(named("x y w"), found)
    assert found["magic"].kind == found["dla_dimensions"][-1].kind == "upper"
    with pytest.raises(MagicBoundsError, match="named y"):
        mb.magic_bound(named("w y"), 10)


@pytest.mark.parametrize(
    "call",
    [
        analyze,
        mb.magic_norm,
        mb.path_norm,
        mb.product_norm,
        mb.mean_norm,
        lambda circuit, weights: mb.MagicNormAnalysis(weights=weights)(circuit),
    ],
)
@pytest.mark.parametrize("names", ["theta_2 theta_10", "_θ_2_ _θ_10_", "w[2] w[10]", "a _θ_0_"])
def test_a_sequence_with_two_orders_is_refused(call, names):
    with pytest.raises(MagicBoundsError, match="two orders"):
        call(named(names), weights=[0.1, 0.2])
    call(named(names), weights=dict(zip(names.split(), [0.1, 0.2], strict=True)))


def test_named_weights_find_their_gates_after_openqasm():
    original, values = real_amplitudes(4, reps=2), np.eye(12)[2] * np.pi / 4
    loaded, vector = qasm3.loads(qasm3.dumps(original)), original.parameters[0].vector
    series = pd.Series(values, [weight.name for weight in vector])[::-1]
    for weights in ({vector: values}, dict(zip(vector, values, strict=True)), series):
        magic = [layer.magic.value for layer in analyze(loaded, weights=weights).layers]
        assert magic == pytest.approx([2**0.5, 1, 1])  # one turn by π/4, in the first layer


def test_weights_outside_their_range_are_refused():
    with pytest.raises(MagicBoundsError, match="w1 outside weight_range"):
        analyze(named("x w0 w1"), weights=[0.5, 2], weight_range=(0, 1))
    assert analyze(named("x w0 w1"), weights=[0.5, 1], weight_range=(0, 1)).magic.value > 1


@pytest.mark.parametrize("columns", ["x1 x0 x2", "x3 x2 x1", "f1 f10 f2"])
def test_columns_that_contradict_their_positions_are_refused(columns):
    circuit, data = named("x[0] x[1] x[2] w"), np.arange(6).reshape(2, 3)
    with pytest.raises(MagicBoundsError, match="order"):
        analyze(circuit, data=pd.DataFrame(data, columns=columns.split()))
    assert analyze(circuit, data=pd.DataFrame(data, columns=["f1", "f2", "f10"])).num_samples == 2


def test_inputs_that_qiskit_sorted_as_text_are_refused_with_data():
    feature_map = named("a2 a10")
    circuit = feature_map.compose(named("w"))
    with pytest.raises(MagicBoundsError, match="two orders"):
        analyze(circuit, inputs=feature_map.parameters, data=[[0, 1]])
    assert analyze(circuit, inputs=["a10", "a2"], data=[[0, 1]]).inputs == ("a10", "a2")


def test_the_command_refuses_two_orders(tmp_path, capsys):
    model = saved(named("x[0] x[1] w2 w10"), tmp_path / "model.qpy")
    (tmp_path / "w.txt").write_text("0.1\n0.2\n")
    (tmp_path / "d.csv").write_text("f10,f2\n0.1,0.5\n0.7,0.2\n")
    for option, name in (("--weights", "w.txt"), ("--data", "d.csv")):
        assert main([model, option, str(tmp_path / name)]) == 2
        assert "two orders" in capsys.readouterr().err
    assert main([model, "--data", str(tmp_path / "d.csv"), "--columns", "f2,f10"]) == 0


def lopsided(register="q"):
    """Only qubit 0 has a weight, so the bounds for the two qubits differ."""
    circuit = QuantumCircuit(QuantumRegister(2, register))
    for qubit, feature in enumerate(ParameterVector("x", 2)):
        circuit.ry(feature, qubit)
    circuit.ry(Parameter("w"), 0)
    return circuit


VIRTUAL = {"observable": "IZ", "observable_qubits": "virtual", "num_samples": 100}


def in_pass(circuit, *before, **options):
    manager = PassManager([*before, RademacherReport(**options)])
    manager.run(circuit)
    return manager.property_set["rademacher_report"]


def test_virtual_qubits_need_a_layout():
    moved = transpile(lopsided(), coupling_map=PAIR, initial_layout=[1, 0])
    lost = moved.decompose(), QuantumCircuit(2).compose(moved), qasm3.loads(qasm3.dumps(moved))
    for circuit in lost:
        with pytest.raises(MagicBoundsError, match="no layout"):
            analyze(circuit, **VIRTUAL)
        with pytest.raises(MagicBoundsError, match="no layout"):
            mb.estimate_rademacher(circuit, [[0, 1]], observable="IZ", observable_qubits="virtual")
    with pytest.raises(MagicBoundsError, match="no layout"):
        in_pass(moved, **VIRTUAL)


@pytest.mark.parametrize("register", ["q", "r"])
@pytest.mark.parametrize("after", [[], [passes.Decompose()], [passes.BasicSwap(PAIR)]])
def test_a_layout_that_is_not_applied_places_no_observable(register, after):
    circuit = lopsided(register)
    if register == "r":
        after = after[:0]  # routing needs a register named q
    layouts = [[1, 0], Layout(dict(zip(circuit.qubits, [1, 0], strict=True)))]
    layouts += [] if after else [Layout.from_intlist([1, 0], *circuit.qregs)]
    for layout in layouts:
        with pytest.raises(MagicBoundsError, match="not applied"):
            in_pass(circuit, passes.SetLayout(layout), *after, **VIRTUAL)
    with pytest.raises(MagicBoundsError, match="not applied"):
        analyze(PassManager([passes.SetLayout([1, 0])]).run(circuit), **VIRTUAL)
    assert in_pass(circuit, passes.SetLayout([1, 0]), *after, num_samples=9).num_samples == 9


@pytest.mark.parametrize("level", range(4))
def test_an_applied_layout_is_followed(level):
    data = np.random.default_rng(0).uniform(0, 3, (6, 2))
    options = {"observable": "IZ", "observable_qubits": "virtual", "data": data.tolist()}
    circuit = lopsided()
    circuit.metadata = {"magic_bounds_options": options}
    # With the weight free, the supremum for each choice of signs is the length of Σ ε·exp(ix).
    signs = 1 - 2 * (np.arange(64)[:, None] >> np.arange(6) & 1)
    truth = np.abs(signs @ np.exp(1j * data[:, 0])).mean() / 6
    settings = {"coupling_map": PAIR, "initial_layout": [1, 0]}
    preset = generate_preset_pass_manager(level, **settings)
    preset.post_scheduling = PassManager([RademacherReport(**options)])
    moved = preset.run(circuit)
    qpy.dump(moved, file := io.BytesIO())
    reports = [
        preset.property_set["rademacher_report"],
        in_pass(circuit, passes.SetLayout([1, 0]), passes.ApplyLayout(), **options),
        in_pass(circuit, passes.BasicSwap(PAIR), **options),
        *(analyze(c, **options) for c in (moved.copy(), *qpy.load(io.BytesIO(file.getvalue())))),
    ]
    for stage in ("init_method", "scheduling_method"):
        for given in (settings, {}):
            out = transpile(circuit, optimization_level=level, **given, **{stage: "magic_bounds"})
            reports.append(Report.from_circuit(out))
    assert [report.best.value for report in reports] == pytest.approx([truth] * 9, rel=1e-6)


@pytest.mark.parametrize("samples", [[], ["--samples", "100"]])
def test_what_is_skipped_is_not_called_vacuous(samples, tmp_path, capsys):
    files = [saved(named("x y w"), tmp_path / name) for name in ("a.qpy", "b.qpy")]
    assert main([*files, *samples, "--full", "--max-bound", "0.5"]) == 1
    out, err = capsys.readouterr()
    assert "vacuous" not in out + err
    assert "is skipped" in out and "(others skipped)" in out and "skipped" in err


def test_plots_say_what_is_skipped():
    report = analyze(named("x y w"), num_samples=100)
    one, many = Figure().subplots(2)
    mb.plot_bounds(report, ax=one)
    mb.plot_comparison([report], ax=many)
    assert "skipped" in one.get_legend().get_texts()[0].get_text()
    assert "skipped" in many.texts[0].get_text()


@pytest.mark.parametrize("name", ["lie_algebra", "path_norm", "product_norm"])
def test_a_measure_with_a_second_feature_covers_the_named_one(name):
    import qiskit_magic_bounds

    circuit = QuantumCircuit(1)
    for gate, symbol in (("rx", "x"), ("rz", "y"), ("ry", "w")):
        getattr(circuit, gate)(Parameter(symbol), 0)
    measure = getattr(qiskit_magic_bounds, name)
    found, known = measure(circuit), measure(circuit, inputs=["x", "y"])
    assert found.kind == "upper"
    assert getattr(found, "dimension", found) >= getattr(known, "dimension", known)
