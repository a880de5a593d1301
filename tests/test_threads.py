"""Threads keep to the process's cores, and the simulator works from any thread or child."""

import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from qiskit.circuit.library import efficient_su2, zz_feature_map
from qiskit_machine_learning.algorithms import VQC
from qiskit_machine_learning.kernels import FidelityQuantumKernel

from qiskit_magic_bounds.common import jit
from qiskit_magic_bounds.ml import accelerate

LIMITS = "NUMBA_NUM_THREADS", "OMP_NUM_THREADS"


@pytest.fixture
def four_cores(monkeypatch):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 4)
    for name in LIMITS:
        monkeypatch.delenv(name, raising=False)
    jit.cores.cache_clear(), jit._pool.cache_clear()
    yield
    jit.cores.cache_clear(), jit._pool.cache_clear()


@pytest.mark.parametrize(
    ("limits", "expected"),
    [(("", "many"), 4), (("3", "2,1"), 2), (("1", "8"), 1), (("64", "0"), 4)],
)
def test_as_many_threads_work_as_are_allowed(four_cores, monkeypatch, limits, expected):
    for name, limit in zip(LIMITS, limits, strict=True):
        monkeypatch.setenv(name, limit)
    together = threading.Barrier(expected, timeout=30)

    def work(part):
        if part < expected:
            together.wait()
        time.sleep(0.002)
        return part, threading.get_ident()

    parts, threads = zip(*jit.on_all_cores(work, range(24)), strict=True)
    assert parts == tuple(range(24))
    assert len(set(threads)) == expected


def test_an_error_reaches_the_caller_and_ends_the_work(four_cores):
    started = []

    def work(part):
        started.append(part)
        time.sleep(0.002)
        return 1 / (part - 2)

    with pytest.raises(ZeroDivisionError):
        list(jit.on_all_cores(work, range(1000)))
    jit._pool().shutdown()
    assert len(started) < 1000


def test_one_model_from_several_threads(four_cores):
    encoding = zz_feature_map(5, reps=1)
    qnn = VQC(feature_map=encoding, ansatz=efficient_su2(5)).neural_network
    kernel, rng = FidelityQuantumKernel(feature_map=encoding), np.random.default_rng(0)
    jobs = [(rng.random((1 + 5 * j, 5)), rng.random(40)) for j in range(80)]

    def results(each):
        fast, gram = accelerate(qnn), accelerate(kernel).evaluate
        found = each(lambda j: (fast.forward(*j), fast.backward(*j)[1], gram(j[0][:9])), jobs)
        return np.concatenate([array.ravel() for arrays in found for array in arrays])

    with ThreadPoolExecutor(6) as pool:
        np.testing.assert_allclose(results(pool.map), results(map), atol=1e-12)


PROGRAM = """
import os, threading, numpy as np
from qiskit.circuit.library import efficient_su2, zz_feature_map
from qiskit_machine_learning.algorithms import VQC
from qiskit_magic_bounds.ml import accelerate
os.cpu_count = lambda: 64
qnn = accelerate(VQC(feature_map=zz_feature_map(7, reps=1), ansatz=efficient_su2(7))).neural_network
X = np.random.rand(2000, 7)
run = lambda: qnn.backward(X, np.ones(qnn.num_weights))[1]
first = run()
print(threading.active_count() <= len(os.sched_getaffinity(0)), flush=True)
if not os.fork():
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    print(np.allclose(run(), first) and threading.active_count() == 1, flush=True)
    os._exit(0)
os.wait()
late = lambda: (threading.main_thread().join(), print(np.allclose(run(), first)))
threading.Thread(target=late).start()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it forks, and sets an affinity mask")
def test_on_a_large_machine_after_a_fork_and_after_the_main_thread():
    env = {name: value for name, value in os.environ.items() if name not in LIMITS}
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM], env=env, capture_output=True, text=True, timeout=300
    )
    assert done.stdout.split() == ["True"] * 3, done.stderr
