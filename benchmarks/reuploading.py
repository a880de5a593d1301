"""The best bound over the lower estimate, on random re-uploading models of one or two qubits.

An optional argument gives the first seed.
"""

import statistics
import sys
import time
from itertools import count

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter, ParameterVector
from timing import print_table

from qiskit_magic_bounds import analyze, estimate_rademacher

GOAL = 2.2
MODELS = 28


def random_model(rng, num_inputs):
    def pick(*options):
        return options[rng.integers(len(options))]

    width = pick(1, 2) if num_inputs < 4 else 2
    layers, offsets = int(rng.integers(2, 9)), rng.random() < 0.3
    trained = pick(("ry", "rz"), ("ry", "rz"), ("ry",), ("rz", "ry", "rz"))
    entangler = pick("cx", "cz")
    circuit, inputs = QuantumCircuit(width), ParameterVector("x", num_inputs)
    weights = (Parameter(f"w{j}") for j in count())
    for _ in range(layers):
        for j in range(max(width, num_inputs)):
            angle = inputs[j % num_inputs] + (next(weights) if offsets else 0)
            getattr(circuit, ("rx", "rz", "ry")[j // width])(angle, j % width)
        for wire in range(width):
            for gate in trained:
                getattr(circuit, gate)(next(weights), wire)
        if width == 2:
            getattr(circuit, entangler)(0, 1)
    shape = pick(20, 50, 100, 200, 400, 1000), num_inputs
    data = rng.uniform(0, pick(1, np.pi, 2 * np.pi), shape)
    return circuit, "Z" if width == 1 else pick("ZZ", "IZ"), data, layers


def rows(first_seed, ratios):
    for seed in range(first_seed, first_seed + MODELS):
        num_inputs = (1, 2, 1, 2, 3, 2, 4)[seed % 7]
        circuit, observable, data, layers = random_model(np.random.default_rng(seed), num_inputs)
        start = time.perf_counter()
        report = analyze(circuit, observable=observable, data=data)
        seconds = time.perf_counter() - start
        lower = estimate_rademacher(circuit, data, observable=observable, draws=24, budget=2e10)
        ratio = report.best.value / lower.value
        ratios.setdefault(num_inputs, []).append(ratio)
        sizes = circuit.num_qubits, num_inputs, layers, circuit.num_parameters - num_inputs
        best = f"{report.best.value:.3f} `{report.best_name}`"
        estimate = f"{lower.value:.3f} ± {lower.error:.3f}"
        yield *sizes, len(data), estimate, best, f"{ratio:.2f}", f"{seconds:.1f} s"


if __name__ == "__main__":
    found = {}
    sizes = "Qubits", "Inputs", "Layers", "Weights", "Samples"
    print_table(
        (*sizes, "Lower estimate", "Best bound", "Ratio", "Report"),
        rows(int(sys.argv[1]) if len(sys.argv) > 1 else 700, found),
    )
    print_table(
        ("Inputs", "Models", f"Ratio at most {GOAL}", "Median", "Largest"),
        (
            (d, len(r), sum(v <= GOAL for v in r), f"{statistics.median(r):.2f}", f"{max(r):.2f}")
            for d, r in sorted(found.items())
        ),
    )
