"""The command, from files to its output and exit status."""

import gzip
import json
import os
import subprocess
import sys

import numpy as np
import pytest
from qiskit import QuantumCircuit, qasm2, qasm3, qpy, transpile
from qiskit.circuit import Parameter, ParameterVector
from qiskit.circuit.library import efficient_su2, real_amplitudes, zz_feature_map
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.quantum_info import SparsePauliOp

from qiskit_magic_bounds import Report, analyze
from qiskit_magic_bounds.cli import main
from tests.models import reuploading_circuit, scaled_input_circuit

PAIR = zz_feature_map(2).compose(real_amplitudes(2))
DATA = np.random.default_rng(0).uniform(0, np.pi, (10, 2))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save("pair.qpy", PAIR)
    np.save("data.npy", DATA)


@pytest.fixture
def run(capfd):
    def run(*arguments):
        status = main(list(map(str, arguments)))
        return status, *capfd.readouterr()

    return run


@pytest.fixture
def report(run):
    def report(*arguments):
        status, out, err = run(*arguments, "--json")
        assert (status, err) == (0, "")
        return Report.from_json(out)

    return report


@pytest.fixture
def refusal(run):
    def refusal(*arguments):
        status, out, err = run(*arguments)
        assert (status, out, err.count("\n")) == (2, "", 1), err
        return err

    return refusal


def save(name, content):
    with open(name, "wb") as file:
        if isinstance(content, str | bytes):
            file.write(content.encode() if isinstance(content, str) else content)
        else:
            qpy.dump(content, file)
    return name


def test_the_output_is_the_report_of_analyze(run):
    expected = analyze(PAIR, data=DATA, observable="IZ")
    arguments = "pair.qpy", "--data", "data.npy", "--observable", "IZ"
    assert run(*arguments, "--json") == (0, expected.to_json() + "\n", "")
    table = str(analyze(PAIR, num_samples=1000)).partition("Skipped")[0]
    assert run("pair.qpy", "--samples", "1e3")[1].startswith(table)


def test_gzipped_qpy(report):
    with gzip.open("pair.qpy.gz", "wb") as file:
        qpy.dump(PAIR, file)
    assert report("pair.qpy.gz") == analyze(PAIR)


def test_options_reach_analyze(report):
    flags = "-p 1.5 -q 2 --unital --layers dag --delta 0.01 --seed 3 --budget 1e7 --mean-order 2"
    options = {"p": 1.5, "q": 2, "unital": True, "layers": "dag", "delta": 0.01, "seed": 3}
    expected = analyze(PAIR, data=DATA, budget=1e7, mean_order=2, search=True, **options)
    assert report("pair.qpy", "--data", "data.npy", "--search", *flags.split()) == expected
    scaled = save("scaled.qpy", scaled_input_circuit())
    found = report(scaled, "--data", save("x.csv", "0.5\n1.5\n"), "--weight-range", -1, 1)
    assert "parameter_covering" in found.bounds


def test_the_table_says_which_lines_were_read(run):
    save("data.csv", "Title\na;kind;b\n0,5;p;1\n\n0,25;q;2,5\n")
    out = run("pair.qpy", "--data", "data.csv", "--columns", "b,a")[1]
    assert "2 samples" in out and "Data: lines 3 to 5 of data.csv; columns b, a" in out


def test_inputs_and_weights_keep_their_order_through_openqasm_3(report):
    circuit, x, w = QuantumCircuit(2), ParameterVector("x", 12), ParameterVector("θ", 12)
    for j in range(12):
        circuit.ry((j + 1) * x[j], j % 2)
    for j in range(12):
        circuit.ry(w[j], 0)
        circuit.cx(0, 1)
        circuit.h(0)
    rng = np.random.default_rng(1)
    data, weights = rng.random((8, 12)), rng.random(12)
    np.save("wide.npy", data)
    np.savetxt("weights.txt", weights)
    name = save("wide.qasm", qasm3.dumps(circuit))
    found = report(name, "--data", "wide.npy", "--weights", "weights.txt")
    expected = analyze(circuit, data=data, weights=weights)
    assert found.inputs == tuple(f"_x_{j}_" for j in range(12))
    assert found.best.value == pytest.approx(expected.best.value)
    magic = [[layer.magic.value for layer in r.layers] for r in (found, expected)]
    assert magic[0] == pytest.approx(magic[1])


def test_inputs_can_be_named(run, report):
    name = save("t.qasm", qasm3.dumps(reuploading_circuit("t0")))
    assert "--inputs" in run(name, "--samples", 400)[1]
    assert report(name, "--samples", 400, "--inputs", "t0").bounds["fourier"].value < 0.16
    assert report("pair.qpy", "--inputs", "").inputs == ()


def test_openqasm_2_knows_legacy_gates_and_respects_a_files_own(report):
    circuit = QuantumCircuit(2)
    circuit.sx(0)
    circuit.rzz(1, 0, 1)
    found = report(save("legacy.qasm", qasm2.dumps(circuit).encode("utf-8-sig")))
    assert (found.name, found.magic.value) == ("legacy", pytest.approx(1.3817732907))
    own = 'OPENQASM 2.0; include "qelib1.inc"; gate sx a { t a; } qreg q[1]; sx q[0];'
    assert report(save("own.qasm", own)).magic.value == pytest.approx(2**0.5)


def test_transpiled_circuits(report, refusal):
    backend = GenericBackendV2(4, seed=0)
    placed = transpile(PAIR, backend, initial_layout=[3, 1], seed_transpiler=0)
    save("placed.qpy", placed)
    expected = analyze(placed, observable="IZ", data=DATA)
    for observable in ("IZ", "Z0"):
        assert report("placed.qpy", "--data", "data.npy", "--observable", observable) == expected
    hardware = save("placed.qasm", qasm3.dumps(placed))
    wire = f"Z{placed.layout.final_index_layout()[0]}"
    found = report(hardware, "--data", "data.npy", "--observable", wire)
    assert found.best.value == pytest.approx(expected.best.value)
    assert "no layout" in refusal(hardware, "--observable", "Z0", "--observable-qubits", "virtual")


def test_observables(report, refusal):
    operator = SparsePauliOp(["ZZ", "XI", "IY"], [0.5, -1, 2e-1])
    expected = analyze(PAIR, observable=operator, num_samples=50)
    assert report("pair.qpy", "--samples", 50, "--observable", "0.5*ZZ - X1 + 2e-1 Y0") == expected
    for wrong in ("", "ZZZ", "ZZ XX", "Z2", "Z0 X0", "ZZ + Z", "zz", "1j*ZZ"):
        assert "observable" in refusal("pair.qpy", "--observable", wrong)


def test_several_circuits_stand_side_by_side(run):
    other = zz_feature_map(2).compose(efficient_su2(2))
    save("both.qpy", [PAIR, other])
    status, out, _ = run("pair.qpy", "--samples", 100, "both.qpy")
    assert status == 0
    assert out.splitlines()[0].split() == ["pair.qpy", "both.qpy[0]", "both.qpy[1]"]
    row = next(line for line in out.splitlines() if line.startswith("Algebra"))
    assert row.split()[2:] == ["=", "6", "=", "6", "=", "15"]
    assert run("both.qpy", "--full")[1].count("Assumptions") == 2


def test_one_bad_file_stops_no_other(run):
    status, out, err = run("absent.qpy", "pair.qpy", "--json", "--max-bound", 0.1)
    first, second = json.loads(out)
    assert (status, first) == (2, None) and "absent.qpy" in err
    assert Report.from_json(json.dumps(second)) == analyze(PAIR)


def test_limits_set_the_exit_status(run):
    expected = analyze(PAIR, num_samples=100)
    for flag, value in (("--max-bound", expected.best.value), ("--max-gap", expected.gap().value)):
        assert run("pair.qpy", "--samples", 100, flag, value)[::2] == (0, "")
        status, out, err = run("pair.qpy", "--samples", 100, flag, 0.999 * value, "--json")
        assert status == 1 and flag in err and Report.from_json(out) == expected


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--samples 0", "--samples 0"),
        ("--samples 2.5", "'2.5'"),
        ("--samples 1.000", "'1.000'"),
        ("--samples 3 --data data.npy", "10 rows"),
        ("--max-bound nan", "'nan'"),
        ("--max-gap 0.1", "--samples"),
        ("--columns 1-2", "--data"),
        ("--inputs y", "--inputs names 'y'"),
        ("--data absent.csv", "absent.csv: No such file"),
        ("--data data.npy --inputs=", "no inputs"),
        ("--weights data.npy", "8 weights"),
        ("--delta 2", "--delta 2"),
        ("--sample 5", "--sample"),
    ],
)
def test_wrong_options_get_one_line(refusal, arguments, cause):
    assert cause in refusal("pair.qpy", *arguments.split())


def test_unreadable_circuits_get_one_line(refusal):
    with open("pair.qpy", "rb") as file:
        binary = file.read()
    text = qasm3.dumps(PAIR)
    number = text[: text.index("\nh ")].count("\n") + 2
    cases = [(binary[:size], "cut short") for size in range(6, len(binary), 97)] + [
        (b"", "empty"),
        (text[:-5], "cut short"),
        (text[: text.index("\nh ")], "cut short"),
        (text.replace("\nh ", "\nhh ", 1), f"line {number}: gate 'hh'"),
        (text.replace("\nh ", "\n? ", 1), f"line {number}"),
        ("OPENQASM 2.0;\nqreg q[1];\nh q;", "line 3"),
        (b"\x89PNG\r\n\x1a\n\xff", "neither"),
    ]
    for content, cause in cases:
        line = refusal(save("bad file", content))
        assert line.startswith("magic-bounds: bad file: ") and cause in line
    assert "directory" in refusal(".")


def test_plot(run):
    assert run("pair.qpy", "--samples", 50, "--plot", "one.svg")[0] == 0
    assert run("pair.qpy", save("b.qpy", PAIR), "--plot", "two.png")[0] == 0
    assert min(map(os.path.getsize, ("one.svg", "two.png"))) > 1000
    assert run("pair.qpy", "--plot", "absent/one.png")[0] == 2
    assert run("pair.qpy", "--plot", "one.unknown")[0] == 2


def test_as_a_process_it_writes_utf_8_and_loads_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "qiskit_magic_bounds", "pair.qpy", "--json"],
        env=os.environ | {"PYTHONIOENCODING": "ascii"},
        capture_output=True,
        check=True,
    )
    assert Report.from_json(done.stdout) == analyze(PAIR)
    imported = {line.split()[-1] for line in done.stderr.decode().splitlines()}
    assert "numpy" in imported and not imported & {"matplotlib", "numba", "qiskit_aer"}


QASM = 'OPENQASM 2.0;\ninclude "qelib1.inc";\nqreg q[2];\nrx(0.3) q[0];\n{}\nt q[1];\n'


@pytest.mark.parametrize(
    "line",
    [
        "gphase(0.78) ;",
        "gphase(-(1e-3 + pi)/2) q[0],q[1]; // gphase(1",
    ],
)
def test_pennylanes_global_phases_change_nothing(report, line):
    plain = report(save("a.qasm", QASM.format("")), "--samples", 9)
    assert report(save("a.qasm", QASM.format(line)), "--samples", 9).bounds == plain.bounds


def test_no_gate_is_lost_with_a_global_phase(report, refusal):
    assert "line 5" in refusal(save("a.qasm", QASM.format("gphase(0.1)\nt q[0];")))
    assert "line 6" in refusal(save("a.qasm", QASM.format("gphase(0.1);\nfoo q[0];")))
    own = report(save("a.qasm", QASM.format("gate gphase(b) a { ry(b) a; } gphase(0.7) q[0];")))
    assert own.bounds == report(save("a.qasm", QASM.format("ry(0.7) q[0];"))).bounds


def test_openqasm_3_that_qiskit_cannot_read_back(refusal, report):
    circuit = QuantumCircuit(2)
    circuit.append(PAIR.to_gate(), [0, 1])
    assert "decompose()" in refusal(save("a.qasm", qasm3.dumps(circuit)))
    assert report(save("a.qasm", qasm3.dumps(circuit.decompose()))).num_qubits == 2
    for angle in (Parameter("w").sin(), Parameter("w") ** 2):
        circuit = QuantumCircuit(1)
        circuit.ry(angle, 0)
        message = refusal(save("a.qasm", qasm3.dumps(circuit.decompose())))
        assert "qpy.dump" in message and "decompose()" not in message


@pytest.mark.parametrize("ending", ["\r", "\r\n"])
@pytest.mark.parametrize("dumps", [qasm2.dumps, qasm3.dumps])
def test_a_comment_ends_with_any_line_ending(report, dumps, ending):
    circuit = QuantumCircuit(2)
    circuit.h(0)
    circuit.t([0, 1])
    text = dumps(circuit).replace("h q[0];", "h q[0]; // first").replace("\n", ending)
    assert report(save("a.qasm", text)).magic.value == pytest.approx(2)


def test_values_that_start_with_a_minus(report):
    found = report("pair.qpy", "--observable", "-2*ZI", "--weight-range", "-1e-2", "1e-2")
    observable = SparsePauliOp("ZI", -2)
    assert found.bounds == analyze(PAIR, observable=observable, weight_range=(-0.01, 0.01)).bounds


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("OPENQASM 2.0; qreg q[3000]; qreg r[3000]; CX q[0], q[1];", "1 to 4096"),
        ("OPENQASM 2.0; qreg q[5000]; CX q[0], q[1];", "size 5000. Pass one of at most 4096"),
        ("OPENQASM 2.0; qreg q[2]; creg c [ 3000000 ]; CX q[0], q[1];", "at most 2000000"),
        ("OPENQASM 3.0; qubit[5000] q; U(0, 0, 1) q[0];", "at most 4096"),
        ("OPENQASM 3.0; qubit q; bit[3000000] c; U(0, 0, 1) q;", "at most 2000000"),
    ],
)
def test_a_circuit_that_is_too_wide(refusal, text, limit):
    assert limit in refusal(save("a.qasm", text))


@pytest.mark.parametrize("step", ["analyze", "NumberFile", "_text", "plot_bounds"])
@pytest.mark.parametrize("failure", [MemoryError, type("Panic", (BaseException,), {})])
def test_no_failure_looks_like_an_exceeded_bound(run, monkeypatch, step, failure):
    def fail(*_, **__):
        raise failure

    monkeypatch.setattr(f"qiskit_magic_bounds.cli.command.{step}", fail)
    status, _, err = run("pair.qpy", "--data", "data.npy", "--plot", "a.png")
    assert (status, err.count("\n")) == (2, 1)


def test_a_plot_format_whose_program_is_missing(run, monkeypatch):
    monkeypatch.setenv("PATH", "")
    status, _, err = run("pair.qpy", "--samples", 9, "--plot", "a.pgf")
    assert status == 2 and ".png" in err


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full and names of any bytes")
def test_a_full_disk_and_a_name_that_is_not_utf_8(run, monkeypatch):
    name = save(os.fsdecode(b"caf\xe9.qasm"), QASM.format(""))
    assert run(name, "--json")[0] == 0
    status, out, _ = run(name, "pair.qpy", "--samples", 9, "--plot", "a.png")
    assert status == 0 and r"caf\xe9" in out
    with open("/dev/full", "w") as full, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", full)
        status, _, err = run(name)
    assert status == 2 and "No space left" in err
    with open("/dev/full", "w") as full, monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", full)
        assert run("absent.qpy")[0] == 2
