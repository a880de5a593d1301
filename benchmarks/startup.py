"""The first call in a new process, and what the installed package costs those who never use it."""

import os
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

from timing import print_table

CIRCUIT = """
import numpy as np
from qiskit import transpile
from qiskit.circuit.library import real_amplitudes, zz_feature_map
circuit = zz_feature_map(4, reps=1).compose(real_amplitudes(4, reps=3))
data = np.random.default_rng(0).random((120, 4))
"""
TRANSPILE = "transpile(circuit, basis_gates=['rz', 'sx', 'x', 'cz'])"
FIRST_CALLS = {
    "`analyze`, printed": "str(package.analyze(circuit, num_samples=120))",
    "`analyze` with data, printed": "str(package.analyze(circuit, data=data))",
    "the plugin": f"{TRANSPILE[:-1]}, init_method='magic_bounds')",
    "`lie_algebra`": "package.lie_algebra(circuit)",
    "`magic_norm`, 7 qubits": "package.magic_norm(real_amplitudes(7), weights=np.arange(28))",
    "`estimate_rademacher`": "package.estimate_rademacher(circuit, data)",
}


def run(program, *flags, **environment):
    """Give a new process's time in seconds and its peak memory in MB."""
    start = time.perf_counter()
    command = [sys.executable, *flags, "-c", CIRCUIT + program]
    process = subprocess.Popen(command, env=os.environ | environment)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"This failed: {program}")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def first_calls():
    peer, memory = min(run(TRANSPILE) for _ in range(5))
    yield "`transpile`", f"{peer:.2f} s", "", f"{memory:.0f} MB"
    for name, call in FIRST_CALLS.items():
        program = f"import qiskit_magic_bounds as package\n{call}"
        cold, warm = [], []
        for _ in range(2):
            with tempfile.TemporaryDirectory() as cache:
                cold.append(run(program, NUMBA_CACHE_DIR=cache))
                warm.append(run(program, NUMBA_CACHE_DIR=cache))
        times = (f"{t:.2f} s ({t / peer:.2f}x)" for t, _ in (min(cold), min(warm)))
        yield name, *times, f"{min(cold)[1]:.0f} MB"


def cost_of_being_installed():
    """Transpile in two views of this environment, one of which hides the package's entry points."""
    times = {True: [], False: []}
    with tempfile.TemporaryDirectory() as folder:
        for installed in times:
            Path(folder, str(installed)).mkdir()
            for entry in Path(sysconfig.get_path("purelib")).iterdir():
                if installed or "qiskit_magic_bounds" not in entry.name:
                    Path(folder, str(installed), entry.name).symlink_to(entry)
        for _ in range(15):
            for installed, found in times.items():
                path = os.pathsep.join((f"{folder}/{installed}", str(Path(__file__).parents[1])))
                found.append(run(TRANSPILE, "-S", PYTHONPATH=path)[0])
    return statistics.median(a / b for a, b in zip(*times.values(), strict=True)) - 1


if __name__ == "__main__":
    print_table(("First call", "No kernels cached", "Kernels cached", "Peak memory"), first_calls())
    print(f"Installing the package changes a first transpile by {cost_of_being_installed():+.1%}.")
