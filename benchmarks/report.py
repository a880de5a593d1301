"""A full default report beside a level-2 transpile of the same circuit to a line."""

from qiskit import transpile
from qiskit.circuit.library import efficient_su2, z_feature_map, zz_feature_map
from qiskit.transpiler import CouplingMap, PassManager
from timing import best_time, print_table

from qiskit_magic_bounds import DLAAnalysis, MagicNormAnalysis, RademacherReport, analyze


def row(name, circuit):
    line = CouplingMap.from_line(circuit.num_qubits)
    options = {"coupling_map": line, "basis_gates": ["rz", "sx", "x", "cz"], "seed_transpiler": 0}
    passes = PassManager([MagicNormAnalysis(), DLAAnalysis(), RademacherReport(num_samples=1000)])
    peer = best_time(lambda: transpile(circuit, optimization_level=2, **options))
    times = [
        best_time(lambda: analyze(circuit, num_samples=1000)),
        best_time(lambda: passes.run(circuit)),
    ]
    return name, f"{1e3 * peer:.0f} ms", *(f"{1e3 * t:.0f} ms ({t / peer:.2f}x)" for t in times)


if __name__ == "__main__":
    linear_map = zz_feature_map(100, reps=1, entanglement="linear")
    cases = {
        "`efficient_su2(100, reps=10)`": efficient_su2(100, reps=10),
        "behind `z_feature_map`": z_feature_map(100).compose(efficient_su2(100, reps=10)),
        "behind a linear `zz_feature_map`": linear_map.compose(efficient_su2(100, reps=10)),
        "the same with `reps=100`": linear_map.compose(efficient_su2(100, reps=100)),
    }
    print_table(
        ("Circuit", "`transpile`", "`analyze`", "The three passes"),
        (row(*case) for case in cases.items()),
    )
