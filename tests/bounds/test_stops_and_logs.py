"""What a report and the log say about the methods that ran, and the work that a budget stopped."""

import logging
import re

import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.circuit.library import real_amplitudes, zz_feature_map
from qiskit_aer.noise import amplitude_damping_error

from qiskit_magic_bounds import analyze, lie_algebra
from qiskit_magic_bounds.common import progress
from tests.bounds.suprema import uniform

PLAIN = zz_feature_map(3, reps=1).compose(real_amplitudes(3, reps=2))
ISING = [{"XII": 1, "IXI": 1, "IIX": 1}, {"ZZI": 1, "IZZ": 1}]


def reuploading(scaled):
    circuit, (x,), weights = QuantumCircuit(1), ParameterVector("x", 1), ParameterVector("w", 6)
    for scale, turn in zip(weights[::2], weights[1::2], strict=True):
        circuit.rx(scale * x if scaled else x, 0)
        circuit.ry(turn, 0)
    return circuit


def damped():
    circuit = PLAIN.copy()
    circuit.append(amplitude_damping_error(0.1).to_instruction(), [0])
    return circuit


def budget_notes(report):
    return [note for note in report.assumptions if note.startswith("A larger budget=")]


@pytest.mark.parametrize(
    ("circuit", "options", "budget", "task"),
    [
        (PLAIN, {"data": uniform(40, 3)}, 1e5, "simulating the encoding"),
        (PLAIN, {"data": uniform(40, 3)}, 1.5e7, "a tighter method of spectral"),
        (damped(), {"num_samples": 40}, 1e5, "through the noise"),
        (reuploading(False), {"data": uniform(40, 1)}, 1e5, "fourier"),
        (reuploading(True), {"data": uniform(40, 1), "weight_range": (-1, 1)}, 1e5, "fourier"),
    ],
)
def test_a_report_names_what_its_budget_stopped(circuit, options, budget, task):
    (note,) = budget_notes(analyze(circuit, budget=budget, **options))
    assert task in note
    assert budget_notes(analyze(circuit, **options)) == []


def test_the_log_names_the_methods_and_the_stops(caplog):
    def logged(call, *arguments, **options):
        caplog.clear()
        with caplog.at_level(logging.DEBUG, logger="qiskit_magic_bounds"):
            call(*arguments, **options)
        assert all(record.levelno <= logging.INFO for record in caplog.records)
        return caplog.text

    text = logged(analyze, PLAIN, data=uniform(40, 3))
    assert "The bound orbit gives" in text and "draws by eigenvalues" in text
    assert re.search(r"The bound spectral gives ≤ [\d.]+, in [\d.]+ s", text)
    assert "The budget stopped" not in text
    text = logged(analyze, PLAIN, data=uniform(40, 3), budget=1e5)
    assert "The budget stopped simulating the encoding" in text
    assert "Classifying the strings gives the algebra su(2)" in logged(lie_algebra, ["X", "Z"])
    assert "reached the dimension 9" in logged(lie_algebra, ISING)
    assert "The budget stopped a Lie closure" in logged(lie_algebra, ISING, budget=3e5)


def test_the_progress_bar_names_the_method_that_takes_the_time(monkeypatch):
    bars = []
    monkeypatch.setattr(progress, "DELAY", 0)
    monkeypatch.setattr(progress, "_open_bar", lambda _, title, total: bars.append(title) or float)
    shallow = zz_feature_map(3, reps=1).compose(real_amplitudes(3, reps=2))
    analyze(shallow, observable="IIZ", data=uniform(100, 3))
    assert re.fullmatch(r"spectral: \d+ draws by a semidefinite relaxation", bars[-1])
    analyze(reuploading(False), data=uniform(40, 1))
    assert re.fullmatch(r"fourier: \d+ draws by .+", bars[-1])
