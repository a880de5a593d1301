"""Inputs past the stated limits are refused, and those within them finish, in bounded resources.

Each case runs in a process of its own, under caps on memory and on processor time. The caps are
several times what the cases need, and far below what they would need without the limits.
"""

import os
import subprocess
import sys

import pytest

PRELUDE = """
import resource
resource.setrlimit(resource.RLIMIT_AS, (4 * 2**30, 4 * 2**30))
resource.setrlimit(resource.RLIMIT_CPU, (120, 120))
import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import ForLoopOp, Gate, library
from qiskit.quantum_info import SparseObservable
import qiskit_magic_bounds as package
from qiskit_magic_bounds import MagicBoundsError, analyze

def nested(depth, copies):
    gate = library.TGate()
    for _ in range(depth):
        outer = Gate("wrapper", 1, [])
        outer.definition = QuantumCircuit(1)
        for _ in range(copies):
            outer.definition.append(gate, [0], copy=False)
        gate = outer
    return gate.definition

def looped(times):
    circuit = QuantumCircuit(1)
    circuit.append(ForLoopOp(range(times), None, nested(1, 1)), [0])
    return circuit

def model(width, reps=1):
    return library.z_feature_map(width, reps=1).compose(library.real_amplitudes(width, reps=reps))

def sampler(width):
    from qiskit_machine_learning.neural_networks import SamplerQNN
    from qiskit_magic_bounds import ml
    circuit = model(width)
    names = list(circuit.parameters)
    return ml, SamplerQNN(circuit=circuit, input_params=names[:width], weight_params=names[width:])

def labelled(rows, width):
    return np.random.default_rng(0).random((rows, width)), np.arange(rows) % 2

try:
    {call}
    print("finished")
except MagicBoundsError as error:
    print(error)
"""

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the caps are those of Linux")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("analyze(QuantumCircuit(5000))", "1 to 4096"),
        ("analyze(nested(60, 2))", "2,000,000 gates"),
        ("package.lie_algebra(looped(10**12))", "100,000 gates"),
        ("package.magic_norm(looped(10**12))", "100,000 gates"),
        ("analyze(nested(3000, 1))", "100 deep"),
        ("analyze(model(2), data=np.broadcast_to(0.5, (10**10, 2)))", "10,000,000 rows"),
        ("analyze(model(60), observable=SparseObservable('0' * 60))", "fewer qubits"),
        ("ml, qnn = sampler(13); ml.fit_certified(qnn, *labelled(20, 13))", "finished"),
        ("ml, qnn = sampler(12); ml.certify(qnn, *labelled(2000, 12), weights=[1] * 24)", "in all"),
        (
            "ml, qnn = sampler(12); ml.certify(qnn, *labelled(500, 12), weights=[1] * 24)",
            "finished",
        ),
        ("ml, qnn = sampler(14); ml.check_qnn(qnn, labelled(20, 14)[0])", "finished"),
        ("analyze(model(4096), num_samples=100, budget=0)", "finished"),
        ("analyze(nested(100, 1))", "finished"),
        (
            "from qiskit.quantum_info import random_hermitian as dense; "
            "analyze(model(8), observable=dense(256, seed=1), data=labelled(100, 8)[0])",
            "finished",
        ),
        ("analyze(model(1000, reps=5), num_samples=10**6)", "finished"),
        ("analyze(model(40, reps=3), data=np.ones((1000, 40)))", "finished"),
        ("analyze(model(3), data=np.random.default_rng(0).random((10**6, 3)))", "finished"),
    ],
)
def test_under_caps(call, message):
    output = subprocess.run(
        [sys.executable, "-c", PRELUDE.format(call=call)],
        capture_output=True,
        text=True,
        env=os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
    )
    assert message in output.stdout, output.stderr
