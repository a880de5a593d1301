"""Why a primitive, or an object around one, may not compute what the library's plain one does."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from typing import Any

from qiskit_aer import AerSimulator

_LIBRARIES = "qiskit", "qiskit_aer", "qiskit_ibm_runtime", "qiskit_machine_learning"
_COMPUTE_NOTHING = "__init__", "__repr__", "__str__"

_EXACT_METHODS = (
    None,
    "automatic",
    "statevector",
    "density_matrix",
    "stabilizer",
    "matrix_product_state",
    "tensor_network",
)
# Aer's options that are read elsewhere, or that decide only where and how fast it computes. Any
# other has to be at its default, so one that a new release adds is not taken on trust.
_HARMLESS_OPTIONS = frozenset(
    {
        "accept_distributed_results",
        "batched_shots_gpu",
        "batched_shots_gpu_max_qubits",
        "blocking_enable",
        "blocking_qubits",
        "chunk_swap_buffer_qubits",
        "cuStateVec_enable",
        "device",
        "enable_truncation",  # of the qubits that affect no result
        "executor",
        "fusion_enable",
        "fusion_max_qubit",
        "fusion_threshold",
        "fusion_verbose",
        "max_job_size",
        "max_memory_mb",
        "max_parallel_experiments",
        "max_parallel_shots",
        "max_parallel_threads",
        "max_shot_size",
        "memory",
        "mps_lapack",
        "mps_log_data",
        "mps_omp_threads",
        "mps_parallel_threshold",
        "mps_sample_measure_algorithm",
        "mps_swap_direction",
        "noise_model",
        "num_threads_per_device",
        "runtime_parameter_bind_enable",
        "seed_simulator",
        "shot_branching_enable",
        "shot_branching_sampling_enable",
        "shots",
        "statevector_parallel_threshold",
        "statevector_sample_measure_opt",
        "target_gpus",
        "tensor_network_num_sampling_qubits",
        "use_cuTensorNet_autotuning",
        "validation_threshold",
    }
)
# What lies below these is dropped, so a value under the default is harmless too.
_CUTOFFS = "chop_threshold", "matrix_product_state_truncation_threshold", "zero_threshold"


def own_code(thing: Any) -> str | None:
    """Name a method of Qiskit's that a subclass, or the object itself, replaces.

    All methods count, private ones too. An object of no class of Qiskit's has its own ``run``.
    """
    kind = type(thing)
    base = next((k for k in kind.__mro__ if k.__module__.partition(".")[0] in _LIBRARIES), None)
    if base is None:
        return "run"
    for name in dir(base):
        original = inspect.getattr_static(base, name)
        computes = inspect.isroutine(original) or isinstance(original, property)
        if name in _COMPUTE_NOTHING or not computes:
            continue
        if inspect.getattr_static(thing, name) is not original:
            return name
    return None


def approximation(options: Mapping[str, Any]) -> str | None:
    """Name one of Aer's ``options``, with its value, that is not known to leave results exact."""
    defaults = AerSimulator().options
    for name, value in options.items():
        default = defaults.get(name)
        if name in _HARMLESS_OPTIONS or value is None:
            continue
        if name == "method":
            exact = value in _EXACT_METHODS
        elif name in _CUTOFFS:
            exact = value <= default
        else:
            exact = default is not None and value == default
        if not exact:
            return f"{name}={value!r}"
    return None
