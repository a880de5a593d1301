"""The stage plugins."""

import io
import os
import subprocess
import sys

import numpy as np
import pytest
from qiskit import qpy, transpile
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.transpiler import CouplingMap

from qiskit_magic_bounds import MagicBoundsError, Report, analyze
from tests.models import iris_circuit

STAGES = ["init", "scheduling"]


def line(width):
    return GenericBackendV2(width, coupling_map=CouplingMap.from_line(width), seed=0)


def with_options(**options):
    circuit = iris_circuit()
    circuit.metadata = {"magic_bounds_options": options, "mine": 1}
    return circuit


@pytest.mark.parametrize("width", [None, 4, 6])
@pytest.mark.parametrize("level", range(4))
@pytest.mark.parametrize("stage", STAGES)
def test_plugin_reports_and_changes_nothing(stage, level, width):
    options = {"num_samples": 120, "observable": "IZIZ"}
    circuit, backend = with_options(**options), width and line(width)
    settings = {"optimization_level": level, "seed_transpiler": 1}
    out = transpile(circuit, backend, **settings, **{f"{stage}_method": "magic_bounds"})
    plain = transpile(circuit, backend, **settings)
    assert (out, out.layout) == (plain, plain.layout)
    assert (out.metadata["mine"], "magic_bounds" in circuit.metadata) == (1, False)
    report = Report.from_circuit(out)
    assert (report.stage, report.dla.dimension, report.magic.value) == (stage, 120, 256)
    assert report.best == analyze(circuit, **options).best
    assert report.num_qubits == (width if width and stage == "scheduling" else 4)


@pytest.mark.parametrize("stage", STAGES)
def test_report_survives_qpy(stage):
    circuit = with_options(num_samples=120)
    circuit.measure_all()
    out = transpile(circuit, line(5), **{f"{stage}_method": "magic_bounds"})
    qpy.dump(out, buffer := io.BytesIO())
    assert Report.from_circuit(qpy.load(io.BytesIO(buffer.getvalue()))[0]) == Report.from_circuit(
        out
    )


def test_scheduling_report_goes_stale():
    out = transpile(iris_circuit(), line(5), scheduling_method="magic_bounds")
    edited = out.copy()
    edited.t(0)
    bound = out.assign_parameters({out.parameters[-1]: 0.5})
    for changed in (edited, bound, transpile(out, basis_gates=["u", "cz"])):
        with pytest.raises(MagicBoundsError, match="stale"):
            Report.from_circuit(changed)


@pytest.mark.parametrize("stage", STAGES)
@pytest.mark.parametrize(
    ("circuit", "message"),
    [(with_options(weights=[0.1]), "weights has shape"), (with_options(samples=3), "num_samples")],
)
def test_refusal_is_a_warning_until_the_report_is_read(stage, circuit, message):
    with pytest.warns(UserWarning, match=message):
        out = transpile(circuit, line(4), **{f"{stage}_method": "magic_bounds"})
    with pytest.raises(MagicBoundsError, match=message):
        Report.from_circuit(out)


def test_circuit_without_a_report():
    with pytest.raises(MagicBoundsError, match="init_method"):
        Report.from_circuit(iris_circuit())


def test_scheduled_circuit_with_delays_keeps_its_bound():
    out = transpile(iris_circuit(), line(7), scheduling_method="alap")
    data = np.random.default_rng(0).uniform(size=(8, 4))
    assert analyze(out, data=data).best.value == pytest.approx(
        analyze(iris_circuit(), data=data).best.value, rel=1e-3
    )


@pytest.mark.parametrize("parallel", ["TRUE", "FALSE"])
def test_lists_of_circuits(parallel):
    program = """
from qiskit import transpile
from qiskit.circuit.library import real_amplitudes
from qiskit.utils import should_run_in_parallel
from qiskit_magic_bounds import Report
circuits = [real_amplitudes(n, reps=5) for n in (2, 4, 5)]
print(should_run_in_parallel(2))
for stage in ("init", "scheduling"):
    options = {stage + "_method": "magic_bounds", "basis_gates": ["u", "cz"], "num_processes": 2}
    print([Report.from_circuit(out).dla.dimension for out in transpile(circuits, **options)])
"""
    environment = os.environ | {"QISKIT_PARALLEL": parallel}
    output = subprocess.run(
        [sys.executable, "-c", program], env=environment, capture_output=True, text=True
    )
    assert output.stdout.splitlines() == [parallel.title(), "[6, 120, 496]", "[6, 120, 496]"]


@pytest.mark.parametrize("stage", STAGES)
def test_observable_is_not_read_again_after_its_qubits_have_moved(stage):
    both = {"init_method": "magic_bounds", "scheduling_method": "magic_bounds"}
    once = transpile(with_options(observable="IIIZ"), line(4), initial_layout=[3, 2, 1, 0], **both)
    assert Report.from_circuit(once).stage == "scheduling"
    with pytest.warns(UserWarning, match="transpiled before"):
        transpile(once, line(4), **{f"{stage}_method": "magic_bounds"})
