"""``accelerate`` beside TensorCircuit-NG and PennyLane under ``jax.jit``, and beside Qiskit ML.

Each tool gives the outputs for all rows, and then their derivatives in the weights, warm, in double
precision and with its default threads. A peer gets the better of two jobs: the same two calls, or
one call that gives only a squared loss and its gradient. Run it with the peers of requirements.txt:

    python benchmarks/accelerate.py [tuning] [held-out] [fit] [reach] [alone]

``alone`` needs no peers. It times our side of all circuits, to compare two versions of the package.
"""

import resource
import sys
import time

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.circuit.library import real_amplitudes, zz_feature_map
from qiskit.quantum_info import SparsePauliOp
from qiskit_machine_learning.algorithms import NeuralNetworkClassifier
from qiskit_machine_learning.kernels import FidelityStatevectorKernel
from qiskit_machine_learning.neural_networks import EstimatorQNN
from qiskit_machine_learning.optimizers import L_BFGS_B
from timing import best_time, print_table
from workloads import qcnn

from qiskit_magic_bounds import estimate_rademacher
from qiskit_magic_bounds.ml import accelerate

#: qubits, layers, rotations, entangler, whether it is a ring, encoding, outputs, rows
TUNING = [
    (2, 2, "y", "cx", False, "once", "all", 16),
    (2, 6, "yz", "cz", False, "scaled", "first", 2000),
    (4, 3, "y", "cx", False, "zz", "all", 120),
    (4, 4, "xz", "cz", True, "again", "each", 64),
    (6, 8, "yz", "cx", True, "once", "first", 500),
    (8, 3, "y", "cx", False, "zz", "all", 350),
    (8, 4, "yz", "rzz", False, "again", "each", 32),
    (10, 2, "yz", "cz", False, "once", "all", 200),
    (12, 6, "y", "cx", True, "again", "first", 32),
    (14, 2, "y", "cx", False, "once", "all", 100),
    (16, 1, "xy", "cz", False, "once", "each", 64),
]
HELD_OUT = [
    (2, 1, "zy", "cz", False, "again", "each", 24),
    (3, 5, "xyz", "cx", True, "scaled", "all", 300),
    (5, 2, "x", "rzz", True, "once", "each", 2000),
    (6, 3, "zx", "cx", False, "zz", "first", 16),
    (7, 12, "y", "cz", True, "again", "all", 100),
    (9, 1, "yx", "cx", True, "once", "first", 1000),
    (10, 5, "zy", "cx", True, "zz", "each", 16),
    (11, 3, "x", "cz", False, "scaled", "all", 64),
    (14, 2, "zy", "cz", False, "again", "all", 48),
    (15, 1, "y", "rzz", False, "once", "all", 400),
    (16, 3, "y", "cx", False, "once", "all", 32),
]


def gates(width, layers, rotations, entangler, ring, encoding, x, w):
    """Yield (name, wires, angle or None); ``x`` and ``w`` are symbols or arrays."""
    weights = (w[j] for j in range(10**6))
    bonds = [(q, (q + 1) % width) for q in range(width - (not ring))]
    for layer in range(layers + 1):
        if encoding == "zz" and layer == 0:
            for q in range(width):
                yield from (("h", (q,), None), ("rz", (q,), 2 * x[q]))
            for a, b in bonds:
                yield "rzz", (a, b), 2 * (np.pi - x[a]) * (np.pi - x[b])
        elif layer == 0 or (encoding in ("again", "scaled") and layer < layers):
            for q in range(width):
                yield "ry", (q,), x[q] * next(weights) if encoding == "scaled" else x[q]
        for axis in rotations:
            for q in range(width):
                yield f"r{axis}", (q,), next(weights)
        for bond in bonds if layer < layers else ():
            yield entangler, bond, next(weights) if entangler == "rzz" else None


def measured(width, outputs):
    return {"all": [[*range(width)]], "first": [[0]], "each": [[q] for q in range(width)]}[outputs]


def network(width, gate_list, observables, x):
    circuit = QuantumCircuit(width)
    for name, wires, angle in gate_list:
        getattr(circuit, name)(*([] if angle is None else [angle]), *wires)
    weights = [p for p in circuit.parameters if p not in x]
    return EstimatorQNN(
        circuit=circuit, observables=observables, input_params=x, weight_params=weights
    )


def z_on(width, *supports):
    terms = [("Z" * len(wires), wires, 1 / len(supports)) for wires in supports]
    return SparsePauliOp.from_sparse_list(terms, width)


def layered(spec):
    x, w = ParameterVector("x", spec[0]), ParameterVector("w", 2000)
    observables = [z_on(spec[0], wires) for wires in measured(spec[0], spec[6])]
    return network(spec[0], gates(*spec[:6], x, w), observables, x)


def tensorcircuit_model(spec):
    import tensorcircuit as tc

    tc.set_backend("jax"), tc.set_dtype("complex128")

    def model(x, w):
        circuit = tc.Circuit(spec[0])
        for name, wires, angle in gates(*spec[:6], x, w):
            getattr(circuit, name)(*wires, **({} if angle is None else {"theta": angle}))
        supports = measured(spec[0], spec[6])
        # Without a shared state, the whole network is contracted at once, which suits chains.
        reuse = len(supports) > 1 or spec[0] < 10 or spec[1] > 3
        found = [circuit.expectation_ps(z=wires, reuse=reuse).real for wires in supports]
        return tc.backend.stack(found)

    return model


def pennylane_model(spec):
    import jax.numpy as jnp
    import pennylane as qml

    names = {"h": "Hadamard", "cx": "CNOT", "rzz": "IsingZZ"}

    @qml.qnode(qml.device("default.qubit", wires=spec[0]), interface="jax")
    def node(x, w):
        for name, wires, angle in gates(*spec[:6], x, w):
            getattr(qml, names.get(name, name.upper()))(*([] if angle is None else [angle]), wires)
        return [qml.expval(qml.prod(*map(qml.Z, wires))) for wires in measured(spec[0], spec[6])]

    return lambda x, w: jnp.stack(node(x, w))


def peer_times(model, rows, weights, expected):
    """Give the time of a loss with its gradient, and of the values and then their derivatives."""
    import jax

    rows, weights = jax.numpy.asarray(rows), jax.numpy.asarray(weights)
    batched = jax.vmap(model, (0, None))
    values = jax.jit(batched)
    np.testing.assert_allclose(values(rows, weights), expected, atol=1e-9)
    loss = jax.jit(jax.value_and_grad(lambda w, x: ((batched(x, w) - 1) ** 2).mean()))
    slopes = jax.jit(jax.vmap(jax.jacrev(model, 1), (0, None)))
    jobs = lambda: loss(weights, rows), lambda: (values(rows, weights), slopes(rows, weights))
    return [warm(lambda job=job: jax.block_until_ready(job())) for job in jobs]


def warm(call):
    call()
    return best_time(call, repeats=200, seconds=0.3)


def our_time(spec):
    """Give the time of a step, and its rows, weights and outputs."""
    qnn, rng = accelerate(layered(spec)), np.random.default_rng(0)
    rows, weights = rng.uniform(0, 3, (spec[7], spec[0])), rng.uniform(0, 3, qnn.num_weights)

    def step():
        moved = weights + 1e-3 * rng.random()
        return qnn.forward(rows, moved), qnn.backward(rows, moved)

    return warm(step), rows, weights, qnn.forward(rows, weights)


def beside_the_peers(specs):
    import jax

    jax.config.update("jax_enable_x64", True)
    for spec in specs:
        ours, rows, weights, expected = our_time(spec)
        # On wider circuits PennyLane takes minutes, and is far slower than the other peer.
        models = [tensorcircuit_model, pennylane_model][: 1 + (spec[0] < 8)]
        peers = [peer_times(model(spec), rows, weights, expected) for model in models]
        times = [f"{1e3 * min(found):.3g}" for found in peers] + [""] * (2 - len(peers))
        ratios = [f"{best / ours:.1f}" for best in np.min(peers, axis=0)[::-1]]
        yield " ".join(map(str, spec)), f"{1e3 * ours:.3g}", *times, *ratios


def whole_jobs():
    """Time a first ``fit``. Qiskit ML's would take an hour, so its calls are timed and counted."""
    rng, circuit = np.random.default_rng(0), zz_feature_map(8, reps=1)
    inputs, rows = circuit.parameters, rng.uniform(0, 1, (350, 8))
    ansatz, labels = real_amplitudes(8), np.sign(rows[:, 0] - 0.5)
    qnn = EstimatorQNN(
        circuit=circuit.compose(ansatz), input_params=inputs, weight_params=ansatz.parameters
    )
    start = rng.uniform(0, 1, 32)
    model = NeuralNetworkClassifier(qnn, optimizer=L_BFGS_B(maxiter=100), initial_point=start)
    begun = time.perf_counter()
    result = accelerate(model).fit(rows, labels).fit_result
    ours = time.perf_counter() - begun
    step = best_time(lambda: (qnn.forward(rows, start), qnn.backward(rows, start)), 1)
    yield (
        f"fit, {result.nfev} gradients",
        f"{ours:.3g}",
        f"{step * result.nfev:.4g}",
        f"{step * result.nfev / ours:.0f}",
    )
    for width in (4, 10):
        kernel = FidelityStatevectorKernel(feature_map=zz_feature_map(width))
        points = rng.uniform(0, 3, (500, width))
        ours = best_time(lambda k=kernel, x=points: accelerate(k).evaluate(x), 1)
        theirs = best_time(lambda k=kernel, x=points: k.evaluate(x), 1)
        yield f"kernel, {width} qubits", f"{ours:.3g}", f"{theirs:.4g}", f"{theirs / ours:.0f}"


def wide_models():
    x, w = ParameterVector("x", 100), ParameterVector("w", 2000)
    chain = list(gates(100, 3, "y", "cx", False, "once", x, w))
    fermions = [("ry", (q,), x[q]) for q in range(50)]
    for layer in range(10):
        fermions += [("rzz", (q, q + 1), w[100 * layer + q]) for q in range(49)]
        fermions += [("rx", (q,), w[100 * layer + 50 + q]) for q in range(50)]
    convolutional = qcnn(16)
    inputs = [p for p in convolutional.parameters if p.name.startswith("x")]
    weights = [p for p in convolutional.parameters if p not in inputs]
    return {
        "QCNN, 16 qubits": EstimatorQNN(
            circuit=convolutional,
            observables=z_on(16, [15]),
            input_params=inputs,
            weight_params=weights,
        ),
        "chain, 100 qubits, Z on all": network(100, chain, z_on(100, range(100)), x),
        "chain, 100 qubits, mean of Z": network(100, chain, z_on(100, *measured(100, "each")), x),
        "free fermions, 50 qubits": network(50, fermions, z_on(50, [24, 25]), x[:50]),
    }


def reach():
    rng, models = np.random.default_rng(0), wide_models()
    for name, slow in models.items():
        rows, weights = rng.uniform(0, 3, (200, slow.num_inputs)), rng.normal(size=slow.num_weights)
        begun = time.perf_counter()
        qnn = accelerate(slow)
        qnn.backward(rows, weights)
        first = time.perf_counter() - begun
        later = best_time(lambda q=qnn, x=rows, w=weights: q.backward(x, w), 2)
        yield name, f"{first:.3g}", f"{later:.3g}", peak()
    slow, rows = models["QCNN, 16 qubits"], rng.uniform(0, 3, (50, 16))
    estimate = lambda: estimate_rademacher(slow.circuit, rows, observable=slow.observables[0])  # noqa: E731
    yield "lower estimate of the QCNN, 50 rows", f"{best_time(estimate, 1):.3g}", "", peak()


def peak():
    return f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f}"


if __name__ == "__main__":
    parts = sys.argv[1:] or ["fit", "reach", "tuning", "held-out"]
    if "fit" in parts:
        print_table(["Job", "Ours (s)", "Qiskit ML (s)", "Ratio"], whole_jobs())
    if "reach" in parts:
        print_table(["Model", "First gradient (s)", "Later (s)", "Peak so far (MB)"], reach())
    if "alone" in parts:
        specs = TUNING + HELD_OUT
        times = ((" ".join(map(str, spec)), f"{1e3 * our_time(spec)[0]:.3g}") for spec in specs)
        print_table(["Circuit", "Ours (ms)"], times)
    for name, specs in (("tuning", TUNING), ("held-out", HELD_OUT)):
        if name in parts:
            header = ["Circuit", "Ours (ms)", "TensorCircuit", "PennyLane", "Same job", "Loss only"]
            print_table(header, beside_the_peers(specs))
