"""A full default report beside a level-2 transpile of the same circuit to a line."""

import numpy as np
from qiskit import transpile
from qiskit.circuit.library import (
    efficient_su2,
    excitation_preserving,
    real_amplitudes,
    z_feature_map,
    zz_feature_map,
)
from qiskit.circuit.random import random_circuit
from qiskit.transpiler import CouplingMap, PassManager
from qiskit_aer.noise import NoiseModel, depolarizing_error
from timing import best_time, print_table, require_default_threads
from workloads import WORKLOADS, device, encoded, qaoa, qcnn, qft, trotter

from qiskit_magic_bounds import DLAAnalysis, MagicNormAnalysis, RademacherReport, analyze


def transpile_time(circuit):
    line = CouplingMap.from_line(circuit.num_qubits)
    options = {"coupling_map": line, "basis_gates": ["rz", "sx", "x", "cz"], "seed_transpiler": 0}
    return best_time(lambda: transpile(circuit, optimization_level=2, **options))


def beside(peer, *calls):
    times = map(best_time, calls)
    return f"{1e3 * peer:.1f} ms", *(f"{1e3 * t:.0f} ms ({t / peer:.2f}x)" for t in times)


def wide_row(name, circuit):
    passes = PassManager([MagicNormAnalysis(), DLAAnalysis(), RademacherReport(num_samples=1000)])
    calls = lambda: analyze(circuit, num_samples=1000), lambda: passes.run(circuit)
    return name, *beside(transpile_time(circuit), *calls)


def other_row(name, circuit, options):
    options = options if "data" in options else {"num_samples": 1000, **options}
    return name, *beside(transpile_time(circuit), lambda: analyze(circuit, **options))


def wide_cases():
    linear_map = zz_feature_map(100, reps=1, entanglement="linear")
    return {
        "`efficient_su2(100, reps=10)`": efficient_su2(100, reps=10),
        "behind `z_feature_map`": z_feature_map(100).compose(efficient_su2(100, reps=10)),
        "behind a linear `zz_feature_map`": linear_map.compose(efficient_su2(100, reps=10)),
        "the same with `reps=100`": linear_map.compose(efficient_su2(100, reps=100)),
    }


def small_cases():
    four = zz_feature_map(4).compose(real_amplitudes(4))
    yield "`real_amplitudes(2)`", zz_feature_map(2).compose(real_amplitudes(2)), {}
    yield "`real_amplitudes(4)`", four, {}
    yield (
        "the same with 100 rows of data",
        four,
        {"data": np.random.default_rng(0).random((100, 4))},
    )
    yield "`efficient_su2(8)`", z_feature_map(8).compose(efficient_su2(8)), {}
    yield "`excitation_preserving(4)`", z_feature_map(4).compose(excitation_preserving(4)), {}
    for name, (build, width, _) in WORKLOADS.items():
        if "noisy" not in name:
            yield f"{name} on {width} qubits", build(width), {}


def noisy_cases():
    circuit, simple = z_feature_map(60).compose(efficient_su2(60)), NoiseModel()
    simple.add_all_qubit_quantum_error(depolarizing_error(0.01, 2), ["cx"])
    simple.add_all_qubit_quantum_error(depolarizing_error(0.001, 1), ["ry", "rz"])
    yield "`efficient_su2(60)`, depolarised", circuit, {"noise_model": simple}
    build, *widths = WORKLOADS["noisy device"]
    for width in widths:
        options = {"noise_model": NoiseModel.from_backend(device(width))}
        yield f"a device of {width} qubits", build(width), options


def untuned_cases():
    """Circuits that played no part in the work on speed."""
    yield "QAOA on 7 qubits, depth 5", qaoa(7, 5), {}
    yield "6 Trotter steps on 5 qubits", trotter(5, 6), {}
    yield "QFT on 7 qubits", qft(7), {}
    yield "QCNN on 16 qubits", qcnn(16), {}
    for width, seed in (3, 11), (5, 12), (7, 13):
        first, last = (efficient_su2(width, reps=0, parameter_prefix=p) for p in "θφ")
        middle = random_circuit(width, 5, max_operands=2, seed=seed)
        yield f"random gates on {width} qubits", encoded(first & middle & last), {}
    for width in (3, 7, 30, 80):
        backend, ansatz = device(width), real_amplitudes(width, reps=2, entanglement="pairwise")
        circuit = transpile(encoded(ansatz), backend, seed_transpiler=1)
        options = {"noise_model": NoiseModel.from_backend(backend), "observable_qubits": "virtual"}
        yield (
            f"one `Z` on a device of {width} qubits",
            circuit,
            {"observable": "Z".rjust(width, "I"), **options},
        )


if __name__ == "__main__":
    require_default_threads()
    header = "Circuit", "`transpile`", "`analyze`"
    print_table((*header, "The three passes"), (wide_row(*case) for case in wide_cases().items()))
    print_table(header, (other_row(*case) for case in (*small_cases(), *noisy_cases())))
    print_table(header, (other_row(*case) for case in untuned_cases()))
