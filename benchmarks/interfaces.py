"""Each interface on each kind of circuit, beside a level-2 transpile; then how cost scales."""

import contextlib
import io
import tempfile
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
from qiskit import qpy, transpile
from qiskit.circuit.library import efficient_su2
from qiskit.transpiler import PassManager
from qiskit_aer.noise import NoiseModel
from qiskit_machine_learning.neural_networks import EstimatorQNN
from timing import best_time, print_table
from workloads import WORKLOADS, device, encoded

from qiskit_magic_bounds import (
    DLAAnalysis,
    MagicNormAnalysis,
    RademacherReport,
    analyze,
    cli,
    lie_algebra,
    magic_norm,
)
from qiskit_magic_bounds.ml import check_qnn


def milliseconds(call):
    return 1e3 * best_time(call, repeats=3, seconds=1)


def peak_megabytes(call):
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 2**20


def command(circuit):
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        with (path := Path(folder, "model.qpy")).open("wb") as file:
            qpy.dump(circuit, file)
        return milliseconds(lambda: cli.main([str(path), "--samples", "1000", "--inputs", "x"]))


def row(name, circuit):
    backend = device(circuit.num_qubits)
    noise = {"noise_model": NoiseModel.from_backend(backend)} if "noisy" in name else {}
    options = {"num_samples": 1000} | noise
    inputs = [parameter for parameter in circuit.parameters if parameter.name.startswith("x[")]
    weights = [parameter for parameter in circuit.parameters if parameter not in inputs]
    data = np.random.default_rng(0).uniform(0, np.pi, (200, len(inputs)))
    network = EstimatorQNN(circuit=circuit, input_params=inputs, weight_params=weights)
    passes = PassManager([MagicNormAnalysis(**noise), DLAAnalysis(), RademacherReport(**options)])
    marked = circuit.copy()
    marked.metadata = {"magic_bounds_options": options}
    settings = {"backend": backend, "optimization_level": 2, "seed_transpiler": 0}
    times = [
        milliseconds(lambda: transpile(circuit, **settings)),
        milliseconds(lambda: analyze(circuit, **options)),
        milliseconds(lambda: passes.run(circuit)),
        milliseconds(lambda: transpile(marked, init_method="magic_bounds", **settings)),
        command(circuit),
        milliseconds(lambda: analyze(circuit, data=data, **noise)),
        milliseconds(lambda: check_qnn(network, data)),
        milliseconds(lambda: lie_algebra(circuit)),
        milliseconds(lambda: magic_norm(circuit, **noise)),
        peak_megabytes(lambda: analyze(circuit, **options)),
    ]
    return name, circuit.num_qubits, len(circuit.data), *(f"{value:.0f}" for value in times)


def scaling():
    rng, small = np.random.default_rng(0), encoded(efficient_su2(4))
    for reps in (30, 300):
        circuit = encoded(efficient_su2(100, reps=reps))
        yield f"{len(circuit.data):,} gates", partial(analyze, circuit, num_samples=1000)
    for count in (10**4, 10**5, 10**6):
        yield f"{count:,} samples", partial(analyze, small, data=rng.random((count, 4)))


if __name__ == "__main__":
    print_table(
        (
            *("Circuit", "Qubits", "Gates", "`transpile`", "`analyze`", "Passes"),
            *("`transpile` with plugin", "Command", "`analyze`, 200 rows", "`check_qnn`"),
            *("`lie_algebra`", "`magic_norm`", "Peak MB of `analyze`"),
        ),
        (row(name, build(width)) for name, (build, *ws) in WORKLOADS.items() for width in ws),
    )
    print_table(
        ("`analyze` on", "ms", "Peak MB"),
        ((name, f"{milliseconds(c):.0f}", f"{peak_megabytes(c):.0f}") for name, c in scaling()),
    )
