"""Sweeps give the serial results, in order, on every executor."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Gate, library

from qiskit_magic_bounds import MagicBoundsError, analyze, sweep


class KillsItsWorker:
    """Ends any other process that unpickles it."""

    def __init__(self):
        self.home = os.getpid()

    def __setstate__(self, state):
        if state["home"] != os.getpid():
            os._exit(1)
        self.home = state["home"]


@contextmanager
def dask_executor():
    import dask
    from distributed import Client, LocalCluster

    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 1}),
        LocalCluster(host="127.0.0.1", **options) as cluster,
        Client(cluster) as client,
    ):
        yield client.get_executor()


def process_pool():
    return ProcessPoolExecutor(2, mp_context=multiprocessing.get_context("spawn"))


def family(count):
    return [
        library.z_feature_map(2 + j % 3, reps=1).compose(
            library.real_amplitudes(2 + j % 3, reps=j % 4)
        )
        for j in range(count)
    ]


@pytest.mark.parametrize("start", [ThreadPoolExecutor, process_pool, dask_executor])
def test_results_equal_the_serial_ones_and_a_bad_circuit_loses_no_other(start):
    circuits = family(24)
    expected = [analyze(circuit, num_samples=100) for circuit in circuits]
    opaque = QuantumCircuit(1)
    opaque.append(Gate("mystery", 1, []), [0])
    with start() as executor, pytest.warns(UserWarning, match="1 of 25.*index 5.*mystery"):
        found = sweep([*circuits[:5], opaque, *circuits[5:]], executor=executor, num_samples=100)
    assert isinstance(found.pop(5), MagicBoundsError)
    assert found == expected == sweep(iter(circuits), num_samples=100)


@pytest.mark.parametrize("start", [process_pool, dask_executor])
def test_killed_worker_loses_no_other_result(start):
    circuits = family(12)
    expected = sweep(circuits)
    circuits[3].metadata = {"poison": KillsItsWorker()}
    with start() as executor, pytest.warns(UserWarning, match="1 of 12.*index 3"):
        found = sweep(circuits, executor=executor)
    assert isinstance(found.pop(3), MagicBoundsError)
    assert found == expected[:3] + expected[4:]


@pytest.mark.parametrize(
    ("circuits", "options", "message"),
    [
        (QuantumCircuit(1), {}, "analyze"),
        ([], {"num_sample": 3}, "num_samples"),
        ([], {"delta": 2}, "delta"),
        ([], {"executor": 4}, "Executor"),
    ],
)
def test_bad_input(circuits, options, message):
    with pytest.raises(MagicBoundsError, match=message):
        sweep(circuits, **options)
