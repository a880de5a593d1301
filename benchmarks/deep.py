"""``accelerate`` on deep, wide and noisy circuits, beside the fastest simulators for each.

Each tool gives the values and each row's gradient, warm and in double precision, and its results
are checked against ours. We make two calls, ``forward`` and ``backward``, and a peer makes one. Run
it with pennylane-lightning, mindquantum, tensorcircuit-ng and torch:

    python benchmarks/deep.py [tuning] [held-out] [noise] [memory] [first] [torch] [kernels] [shots]

The second half of the noisy circuits, hybrids, kernels and fits was held out too.
On a machine that is busy, add ``--cpu-time`` and set ``OMP_NUM_THREADS=1``.
"""

import multiprocessing
import os
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from unittest.mock import patch

import numpy as np
from accelerate import gates as plain_gates
from accelerate import network, z_on
from qiskit.circuit import ParameterVector
from qiskit.circuit.library import PauliEvolutionGate, real_amplitudes, zz_feature_map
from qiskit.primitives import StatevectorSampler
from qiskit.quantum_info import SparsePauliOp
from qiskit_machine_learning.algorithms import VQC
from qiskit_machine_learning.kernels import FidelityStatevectorKernel
from qiskit_machine_learning.optimizers import SPSA
from timing import print_table, require_default_threads

from qiskit_magic_bounds.ml import accelerate

CLOCK = time.process_time if "--cpu-time" in sys.argv else time.perf_counter

#: qubits, layers, rotations, entangler, whether it is a ring, encoding, rows
TUNING = [
    (10, 30, "yz", "cx", True, "again", 1),
    (10, 10, "yz", "cx", True, "again", 128),
    (12, 10, "xyz", "cz", False, "again", 8),
    (14, 20, "yz", "cx", True, "again", 1),
    (14, 10, "y", "cx", False, "once", 16),
    (16, 20, "yz", "cx", True, "again", 1),
    (18, 10, "yz", "cx", False, "once", 2),
    (20, 10, "yz", "cx", True, "again", 1),
    (12, 10, "x", "rzz", True, "once", 16),
    (16, 8, "yz", "cry", False, "again", 2),
]
HELD_OUT = [
    (10, 5, "zx", "cx", True, "again", 256),
    (11, 25, "zyz", "cx", True, "once", 1),
    (13, 15, "xy", "cz", True, "again", 32),
    (15, 12, "xyz", "cx", True, "again", 4),
    (17, 30, "y", "cz", True, "once", 1),
    (19, 6, "x", "cx", True, "again", 3),
    (22, 5, "yz", "cx", True, "again", 1),
    (11, 12, "yz", "rxx", True, "again", 64),
    (15, 10, "y", "crx", True, "once", 1),
    (18, 6, "xz", "rzz", False, "again", 1),
    (14, 8, "zy", "ryy", True, "once", 4),  # we get these as evolution gates
]
#: The circuits with depolarising noise after each CX.
NOISY = [
    (6, 10, "yz", "cx", True, "again", 8),
    (8, 5, "yz", "cx", True, "again", 2),
    (10, 5, "yz", "cx", True, "again", 1),
    (6, 6, "xyz", "cx", False, "once", 16),
    (8, 9, "y", "cx", True, "once", 4),
    (9, 4, "zx", "cx", True, "once", 2),
]
#: qubits, layers, rows
HYBRIDS = [(8, 4, 64), (12, 6, 32), (14, 4, 16), (8, 6, 16), (9, 3, 128), (11, 5, 8)]
#: qubits, rows
KERNELS = [(12, 100), (12, 500), (16, 200), (20, 100), (13, 150), (14, 100), (15, 400), (18, 120)]
FITS = [(2, 40), (4, 100), (8, 50), (3, 150), (5, 60), (6, 30)]
ERROR = 0.01


def warm(call, seconds=0.5):
    """Give the least time of some calls after the first, and the result."""
    result, times = call(), []
    while sum(times) < seconds and len(times) < 200:
        start = CLOCK()
        call()
        times.append(CLOCK() - start)
    return min(times), result


def gates(width, layers, rotations, entangler, *rest):
    """Yield the gates of ``accelerate.py``, for any entangler that has an angle too."""
    stand_in = entangler if entangler in ("cx", "cz") else "rzz"
    for name, wires, angle in plain_gates(width, layers, rotations, stand_in, *rest):
        yield entangler if len(wires) == 2 else name, wires, angle


def model(spec, reset=False):
    x, w = ParameterVector("x", spec[0]), ParameterVector("w", 5000)
    listed = list(gates(*spec[:6], x, w))
    if reset:
        listed.insert(len(listed) // 2, ("reset", (0,), None))
    qnn = network(spec[0], listed, z_on(spec[0], range(spec[0])), x)
    if spec[3] != "ryy":
        return qnn
    circuit = qnn.circuit.copy()
    for j, item in enumerate(circuit.data):
        if item.name == "ryy":
            evolution = PauliEvolutionGate(SparsePauliOp("YY", 0.5), item.params[0])
            circuit.data[j] = item.replace(operation=evolution)
    parameters = {"input_params": x, "weight_params": qnn.weight_params}
    return type(qnn)(circuit=circuit, observables=qnn.observables, **parameters)


def with_noise(qnn):
    from qiskit_aer.noise import NoiseModel, depolarizing_error
    from qiskit_aer.primitives import EstimatorV2

    noise = NoiseModel()
    noise.add_all_qubit_quantum_error(depolarizing_error(ERROR, 2), "cx")
    options = {"noise_model": noise, "method": "density_matrix"}
    qnn.estimator = EstimatorV2(options={"backend_options": options})
    return qnn


def arguments(spec, qnn):
    rng = np.random.default_rng(0)
    return rng.uniform(0, 3, (spec[6], spec[0])), rng.uniform(0, 3, qnn.num_weights)


def ours(qnn, rows, weights):
    return lambda: (qnn.forward(rows, weights)[:, 0], qnn.backward(rows, weights)[1][:, 0])


def lightning(spec, rows, weights):
    """Call the C++ adjoint directly, with the lists of gates built beforehand."""
    from pennylane_lightning import lightning_qubit_ops as ops

    width, names = spec[0], {"cx": "CNOT", "rzz": "IsingZZ", "rxx": "IsingXX", "ryy": "IsingYY"}
    marks = gates(*spec[:6], [False] * width, [True] * len(weights))
    trained = np.flatnonzero([mark for _, _, mark in marks if mark is not None]).tolist()
    factors = [ops.observables.NamedObsC128("PauliZ", [wire]) for wire in range(width)]
    observable, circuits = ops.observables.TensorProdObsC128(factors), []
    for row in rows:
        listed = [
            (names.get(name, name.upper()), list(wires), [] if angle is None else [angle])
            for name, wires, angle in gates(*spec[:6], row, weights)
        ]
        kinds, wires, angles = map(list, zip(*listed, strict=True))
        matrices, none = [np.zeros(0, complex)] * len(listed), [[]] * len(listed)
        record = ops.algorithms.create_ops_listC128(
            kinds, angles, wires, [False] * len(listed), matrices, none, none
        )
        circuits.append((listed, record))
    state, adjoint = ops.StateVectorC128(width), ops.algorithms.AdjointJacobianC128()

    def run(listed, record):
        state.resetStateVector()
        for kind, wires, angles in listed:
            getattr(state, kind)(wires, False, angles)
        value = ops.MeasurementsC128(state).expval(observable)
        return value, adjoint(state, [observable], record, trained)

    return lambda: tuple(zip(*(run(*circuit) for circuit in circuits), strict=True))


def mindquantum(spec, rows, weights):
    from mindquantum.core import gates as kinds
    from mindquantum.core.circuit import Circuit
    from mindquantum.core.operators import Hamiltonian, QubitOperator
    from mindquantum.simulator import Simulator

    x, w = [f"x{j}" for j in range(spec[0])], [f"w{j}" for j in range(len(weights))]
    circuit, pairs = Circuit(), {"rzz": kinds.Rzz, "rxx": kinds.Rxx, "ryy": kinds.Ryy}
    for name, wires, angle in gates(*spec[:6], x, w):
        if name in pairs:
            gate = pairs[name](angle).on(list(wires))
        else:
            gate = getattr(kinds, name.removeprefix("c").upper())
            gate = (gate if angle is None else gate(angle)).on(wires[-1], list(wires[:-1]))
        part = Circuit([gate])
        circuit += part.as_encoder().no_grad() if angle in x else part
    observable = Hamiltonian(QubitOperator(" ".join(f"Z{j}" for j in range(spec[0]))))
    job = Simulator("mqvector", spec[0]).get_expectation_with_grad(observable, circuit)

    def run():
        values, _, slopes = job(rows, weights)
        return values[:, 0].real, slopes[:, 0].real

    return run


def tensorcircuit(spec, rows, weights, noisy=False):
    """Compile one layer, and repeat it under ``scan``."""
    import jax
    import tensorcircuit as tc

    jax.config.update("jax_enable_x64", True)
    tc.set_backend("jax"), tc.set_dtype("complex128")
    width, layers = spec[:2]
    last = width * len(spec[2])

    def apply(state, listed):
        circuit = tc.DMCircuit(width, dminputs=state) if noisy else tc.Circuit(width, inputs=state)
        for name, wires, angle in listed:
            getattr(circuit, name)(*wires, **({} if angle is None else {"theta": angle}))
            if noisy and name == "cx":
                circuit.generaldepolarizing(*wires, p=ERROR / 16, num_qubits=2)
        return circuit

    def value(x, w):
        def layer(state, own):
            listed = list(gates(width, 1, *spec[2:6], x, jax.numpy.append(own, w[-last:])))
            return apply(state, listed[width * (spec[5] == "once") : -last]).state(), None

        final = list(gates(width, 0, *spec[2:6], x, w[-last:]))
        state = apply(None, final[:width] if spec[5] == "once" else []).state()
        state = jax.lax.scan(layer, state, w[:-last].reshape(layers, -1))[0]
        return apply(state, final[width:]).expectation_ps(z=range(width)).real

    job = jax.jit(jax.vmap(jax.value_and_grad(value, 1), (0, None)))
    return lambda: jax.block_until_ready(job(rows, weights))


def peer_time(call, expected):
    seconds, found = warm(call)
    for theirs, own in zip(found, expected, strict=True):
        np.testing.assert_allclose(theirs, own, atol=1e-9)
    return seconds


def beside_the_peers(specs):
    for spec in specs:
        qnn = accelerate(model(spec))
        given = arguments(spec, qnn)
        seconds, expected = warm(ours(qnn, *given))
        # On wider circuits TensorCircuit keeps gigabytes of states, and is far behind the others.
        peers = [lightning, mindquantum, tensorcircuit][: 2 if spec[0] > 14 else 3]
        times = [peer_time(peer(spec, *given), expected) for peer in peers]
        shown = [f"{1e3 * t:.3g}" for t in (seconds, *times)] + [""] * (3 - len(times))
        goal = 3 if spec[3] not in ("cx", "cz") else 4 if len(spec[2]) == 1 else 6
        yield " ".join(map(str, spec)), *shown, f"{min(times) / seconds:.1f}", goal


def under_noise():
    for spec in NOISY:
        qnn = accelerate(with_noise(model(spec)))
        given = arguments(spec, qnn)
        seconds, expected = warm(ours(qnn, *given))
        theirs = peer_time(tensorcircuit(spec, *given, noisy=True), expected)
        shown = (f"{1e3 * t:.3g}" for t in (seconds, theirs))
        yield " ".join(map(str, spec)), *shown, f"{theirs / seconds:.1f}"


def alone(spec, kind):
    """Give the time up to the first gradient, that of a later step, and the peak memory."""
    slow = with_noise(model(spec)) if kind == "noise" else model(spec, reset=kind == "reset")
    start = CLOCK()
    step = ours(accelerate(slow), *arguments(spec, slow))
    step()
    first = CLOCK() - start
    seconds = warm(step)[0]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return f"{first:.2g}", f"{seconds:.3g}", f"{peak:.0f}"


def memory():
    jobs = [(24, 10, 1, "pure"), (12, 5, 1, "noise")]
    jobs += [(n, 10, rows, kind) for n, rows in ((12, 16), (20, 1)) for kind in ("pure", "reset")]
    for width, layers, rows, kind in jobs:
        spec = width, layers, "yz", "cx", True, "again", rows
        yield in_a_new_process(spec, kind)


def first_calls():
    """Time one circuit for each compiled engine, with nothing in numba's cache."""
    narrow, shallow = (4, 3, "y", "cx", False, "once", 100), (14, 2, "y", "cx", False, "once", 100)
    for spec, kind in (
        (narrow, "pure"),
        (shallow, "pure"),
        (TUNING[3], "pure"),
        (NOISY[1], "noise"),
    ):
        with tempfile.TemporaryDirectory() as empty, patch.dict(os.environ, NUMBA_CACHE_DIR=empty):
            row = in_a_new_process(spec, kind)
        yield row


def in_a_new_process(spec, kind):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return " ".join(map(str, (*spec, kind))), *pool.submit(alone, spec, kind).result()


def torch_steps():
    import pennylane as qml
    import torch

    def circuit(inputs, weights):
        wires = range(weights.shape[1])
        qml.AngleEmbedding(inputs, wires)
        qml.StronglyEntanglingLayers(weights, wires)
        return [qml.expval(qml.Z(wire)) for wire in wires]

    for width, layers, rows in HYBRIDS:
        node = qml.QNode(circuit, qml.device("default.qubit", wires=width))
        layer = qml.qnn.TorchLayer(node, {"weights": (layers, width, 3)})
        ends = torch.nn.Linear(4, width), torch.nn.Linear(width, 2)
        slow, data = torch.nn.Sequential(ends[0], layer, ends[1]), torch.rand(rows, 4)
        fast, theirs = (
            warm(lambda m=module, x=data: m(x).square().mean().backward())[0]
            for module in (accelerate(slow), slow)
        )
        yield (
            f"{width} {layers} {rows}",
            f"{1e3 * fast:.3g}",
            f"{1e3 * theirs:.3g}",
            f"{theirs / fast:.0f}",
        )


def kernels():
    rng = np.random.default_rng(0)
    for width, count in KERNELS:
        kernel = accelerate(FidelityStatevectorKernel(feature_map=zz_feature_map(width)))
        rows = rng.uniform(0, 3, (count, width))
        seconds = warm(lambda k=kernel, x=rows: k.evaluate(x))[0]
        bras, kets = np.full((2, count, 2**width), 1 + 1j)
        product = warm(lambda a=bras, b=kets: a @ b.T)[0]
        yield f"{width} {count}", f"{seconds:.3g}", f"{product:.3g}", f"{seconds / product:.2f}"
    chain = FidelityStatevectorKernel(feature_map=zz_feature_map(100, entanglement="linear"))
    kernel, rows = accelerate(chain), rng.uniform(0, 3, (100, 100))
    yield "chain of 100, 100", f"{warm(lambda: kernel.evaluate(rows))[0]:.3g}", "", ""


def spsa():
    """Time ``accelerate`` and ``fit`` for 100 steps. Qiskit ML's time is scaled from 2 steps."""
    rng = np.random.default_rng(0)
    for width, count in FITS:
        rows = rng.uniform(0, 1, (count, width))
        labels = (rows[:, 0] > 0.5).astype(int)

        def fit(steps, prepare, width=width, rows=rows, labels=labels):
            vqc = VQC(
                feature_map=zz_feature_map(width, reps=1),
                ansatz=real_amplitudes(width),
                sampler=StatevectorSampler(default_shots=256),
                optimizer=SPSA(steps, learning_rate=0.1, perturbation=0.1),
            )
            prepare(vqc).fit(rows, labels)

        fast = warm(lambda: fit(100, lambda vqc: accelerate(vqc, shots=True, seed=0)))[0]
        start = CLOCK()
        fit(2, lambda vqc: vqc)
        theirs = (CLOCK() - start) * 201 / 5  # two evaluations in a step, and one at the end
        yield f"{width} {count}", f"{fast:.3g}", f"{theirs:.3g}", f"{theirs / fast:.0f}"


if __name__ == "__main__":
    if CLOCK is time.perf_counter:
        require_default_threads()
    peers = ["Circuit", "Ours (ms)", "Lightning", "MindQuantum", "TensorCircuit", "Ratio", "Goal"]
    single = ["Circuit", "First gradient (s)", "Later (s)", "Peak (MB)"]
    tables = {
        "memory": (single, memory()),
        "first": (single, first_calls()),
        "tuning": (peers, beside_the_peers(TUNING)),
        "held-out": (peers, beside_the_peers(HELD_OUT)),
        "noise": (["Circuit", "Ours (ms)", "TensorCircuit", "Ratio"], under_noise()),
        "torch": (["Qubits, layers, rows", "Ours (ms)", "TorchLayer", "Ratio"], torch_steps()),
        "kernels": (["Qubits, rows", "Ours (s)", "Matrix product", "Ratio"], kernels()),
        "shots": (["Qubits, rows", "Ours (s)", "Qiskit ML", "Ratio"], spsa()),
    }
    for name in [part for part in sys.argv[1:] if part != "--cpu-time"] or tables:
        print_table(*tables[name])
