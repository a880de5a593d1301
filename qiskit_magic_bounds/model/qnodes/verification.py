"""Compare a converted circuit with the ``QNode`` that it came from, and refuse a mismatch."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from qiskit.circuit import Parameter, QuantumCircuit
from qiskit.quantum_info import DensityMatrix, SparsePauliOp, Statevector
from scipy.sparse import SparseEfficiencyWarning

from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.model.qnodes.symbols import Symbol, entries

#: The most entries of a state, and the most entries times gates, for which outputs are compared.
_MAX_ENTRIES, _MAX_WORK = 2**20, 3e8
_TOLERANCE = 1e-8
#: The devices that are run as they are: for pure states, and for mixed ones.
_OWN_DEVICES = ("default.qubit", "default.mixed")


def verify(
    model: Callable[..., Any],
    device: Any,
    traced: Any,
    converted: tuple[QuantumCircuit, list[SparsePauliOp]],
    example: dict[Parameter, float],
    arguments: Callable[[Floats], list[Any]],
) -> None:
    """Compare the operations, and the outputs if that is affordable, at two points.

    Args:
        model: The quantum function.
        device: The device of its ``QNode``.
        traced: The tape that the function gave for symbols.
        converted: The circuit and the observables.
        example: The value of each parameter in the example arguments.
        arguments: What makes the function's arguments from values in that order.
    """
    circuit, observables = converted
    noisy = "kraus" in circuit.count_ops()
    size = (4 if noisy else 2) ** circuit.num_qubits
    # Qiskit simulates an evolution by its dense matrix.
    matrices = (4 ** len(gate.qubits) for gate in circuit.data if gate.name == "PauliEvolution")
    affordable = max([size, *matrices]) <= _MAX_ENTRIES and size * len(circuit.data) <= _MAX_WORK
    for where, point, tape in _points(model, np.array([*example.values()]), arguments):
        values = dict(zip(example, point.tolist(), strict=True))
        if not _same_tape(traced, tape, values):
            raise _mismatch(f"applies other operations at {where} than it did when it was traced")
        if not affordable:
            continue
        expected = np.array(entries(_analytic(model, device, noisy)(*arguments(point))), float)
        bound = circuit.assign_parameters(values, strict=False)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", SparseEfficiencyWarning)
            state = DensityMatrix(bound) if noisy else Statevector(bound)
        found = _expectations(state, observables)
        sizes = np.array([np.abs(observable.coeffs).sum() for observable in observables])
        if expected.shape != found.shape or not (abs(expected - found) <= _TOLERANCE * sizes).all():
            raise _mismatch(f"gives other outputs at {where} than the converted circuit")


def _points(
    model: Callable[..., Any], example: Floats, arguments: Callable[[Floats], list[Any]]
) -> Iterator[tuple[str, Floats, Any]]:
    """Yield the example and one random point at which the function is defined, with their tapes."""
    script = sys.modules["pennylane"].tape.make_qscript(model)
    yield "the example arguments", example, script(*arguments(example))
    rng = np.random.default_rng(0)
    near = example * rng.uniform(0.99, 1, len(example))
    for point in (rng.uniform(-3, 3, len(example)), rng.uniform(0.1, 0.9, len(example)), near):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", RuntimeWarning)
            tape = script(*arguments(point))
        if all(np.isfinite(entries(op.data)).all() for op in tape.operations):
            yield "a random point", point, tape
            return


def _same_tape(traced: Any, tape: Any, values: dict[Parameter, float]) -> bool:
    qml = sys.modules["pennylane"]

    def numbers(op: Any) -> list[complex]:
        return [
            complex(entry.expression.bind_all(values) if isinstance(entry, Symbol) else entry)
            for entry in entries(op.data)
        ]

    def settings(op: Any) -> dict[str, Any]:
        known = {**op.hyperparameters, "controls": str(getattr(op, "control_values", ""))}
        return {k: v for k, v in known.items() if isinstance(v, str | int) and "id" not in k}

    def same(a: Any, b: Any) -> bool:
        if type(a) is not type(b) or a.wires != b.wires:
            return False
        if isinstance(a, qml.measurements.MeasurementProcess):
            return a.obs is b.obs or bool(qml.equal(a.obs, b.obs))
        first, second = numbers(a), numbers(b)
        alike = a.name == b.name and len(first) == len(second) and settings(a) == settings(b)
        return alike and np.allclose(first, second, rtol=1e-10, atol=1e-10)

    return len(traced) == len(tape) and all(map(same, traced, tape))


def _analytic(model: Callable[..., Any], device: Any, noisy: bool) -> Any:
    """Give the ``QNode`` without shots. Any device but a default simulator is replaced by one.

    Another device may be remote, or charge for its time.
    """
    qml = sys.modules["pennylane"]
    if device.name not in _OWN_DEVICES:
        device = qml.device(_OWN_DEVICES[noisy], wires=device.wires)
    return qml.set_shots(qml.QNode(model, device, diff_method=None), shots=None)


def _expectations(state: Statevector | DensityMatrix, observables: list[SparsePauliOp]) -> Floats:
    """Evaluate the observables. Those of one ``probs`` share their strings, and so the work."""
    found = []
    strings, means = None, np.zeros(0)
    for observable in observables:
        if strings is None or len(observable) != len(strings) or observable.paulis != strings:
            strings = observable.paulis
            means = np.array([state.expectation_value(string) for string in strings])
        found.append((observable.coeffs @ means).real)
    return np.array(found)


def _mismatch(what: str) -> MagicBoundsError:
    return MagicBoundsError(
        f"The QNode {what}, so the circuit would be another model. Make its function depend on its "
        "arguments alone, through the angles of its gates, with no random choices; and leave noise "
        "out of its device."
    )
