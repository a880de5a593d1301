"""Run a ``QNode`` on numbers, and refuse it if its circuit would be another model.

That is so if the two differ, or if it reads trainable tensors that the circuit holds as constants.
"""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np
from qiskit.circuit import Parameter, QuantumCircuit
from qiskit.quantum_info import DensityMatrix, SparsePauliOp, Statevector
from scipy.sparse import SparseEfficiencyWarning

from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.model.qnodes.symbols import (
    contents,
    cut,
    encodable,
    entries,
    evaluate,
    is_built_in,
)

#: The most entries of a state, and the most entries times gates, for which outputs are compared.
_MAX_ENTRIES, _MAX_WORK = 2**20, 3e8
#: How far outputs may differ. With torch, a function's own constants have single precision.
_TOLERANCE, _TORCH_TOLERANCE = 1e-8, 1e-5
#: The devices that are run as they are: for pure states, and for mixed ones.
_OWN_DEVICES = ("default.qubit", "default.mixed")

#: A quantum function that takes the value of each parameter.
OnNumbers = Callable[[dict[Parameter, float]], Any]
#: What to do about a trainable tensor that is not an argument.
_PASS_TENSORS = (
    "Make each trainable tensor an argument of the function, and pass an example of it. If one is "
    "a constant, create it with requires_grad=False, or detach() it."
)
_NO_VALUES = ("shape", "ndim", "size", "dtype")


def _tape(function: OnNumbers, values: dict[Parameter, float]) -> Any:
    return sys.modules["pennylane"].tape.make_qscript(function)(values)


def run_example(
    model: Callable[..., Any], shapes: list[tuple[int, ...]], example: dict[Parameter, float]
) -> OnNumbers:
    """Find whether the function takes NumPy's arrays or torch's tensors, or refuse the example."""

    def run(make: Callable[[Any], Any], values: dict[Parameter, float]) -> Any:
        return model(*map(make, cut(np.array([*values.values()]), shapes)))

    functions = {"arrays": partial(run, lambda array: array)}
    if torch := sys.modules.get("torch"):
        functions["tensors"] = partial(run, torch.tensor)
    failures = []
    for kind, function in functions.items():
        try:
            tape = _refuse_outside_tensors(partial(_tape, function, example))
            batch = tape.batch_size
        except MagicBoundsError:
            raise
        except Exception as error:  # the user's function may raise anything
            failures.append(f"as {kind} of floats: {error!r}")
            continue
        if batch not in (None, 1):
            raise MagicBoundsError(
                f"The QNode broadcasts the example arguments over a batch of {batch}. Pass one "
                "sample, such as X[0] or X[:1], and one set of weights."
            )
        if not _is_finite(tape):
            raise MagicBoundsError(
                "An angle or an amplitude of the QNode is NaN or infinite at the example "
                "arguments. Pass examples at which the model is defined."
            )
        return function
    raise MagicBoundsError(
        f"The QNode fails on the example arguments, {', and '.join(failures)}. Pass the input and "
        f"the weights in order, and give any other argument a default. {_PASS_TENSORS}"
    )


def verify(
    function: OnNumbers,
    device: Any,
    traced: Any,
    converted: tuple[QuantumCircuit, list[SparsePauliOp]],
    example: dict[Parameter, float],
) -> None:
    """Compare the operations, and the outputs if that is affordable, at two points.

    Args:
        function: The quantum function.
        device: The device of its ``QNode``.
        traced: The tape that the function gave for symbols.
        converted: The circuit and the observables.
        example: The value of each parameter in the example arguments.
    """
    circuit, observables = converted
    noisy = "kraus" in circuit.count_ops()
    size = (4 if noisy else 2) ** circuit.num_qubits
    # Qiskit simulates an evolution by its dense matrix.
    matrices = (4 ** len(gate.qubits) for gate in circuit.data if gate.name == "PauliEvolution")
    affordable = max([size, *matrices]) <= _MAX_ENTRIES and size * len(circuit.data) <= _MAX_WORK
    for where, values, tape in _points(function, traced, example):
        has_tensors = any(hasattr(value, "detach") for value in contents(tape.operations))
        tolerance = _TORCH_TOLERANCE if has_tensors else _TOLERANCE
        if not _same_tape(traced, tape, values, tolerance):
            raise _mismatch(f"applies other operations at {where} than it did when it was traced")
        if not affordable:
            continue
        expected = np.array(entries(_analytic(partial(function, values), device, noisy)), float)
        bound = circuit.assign_parameters(values, strict=False)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", SparseEfficiencyWarning)
            state = DensityMatrix(bound) if noisy else Statevector(bound)
        found = _expectations(state, observables)
        sizes = np.array([np.abs(observable.coeffs).sum() for observable in observables])
        if expected.shape != found.shape or not (abs(expected - found) <= tolerance * sizes).all():
            raise _mismatch(f"gives other outputs at {where} than the converted circuit")


def _is_finite(tape: Any) -> bool:
    return all(np.isfinite(entries(op.data)).all() for op in tape.operations)


def _points(
    function: OnNumbers, traced: Any, example: dict[Parameter, float]
) -> Iterator[tuple[str, dict[Parameter, float], Any]]:
    """Yield the example and one random point at which the function is defined, with their tapes."""
    yield "the example arguments", example, _tape(function, example)
    rng = np.random.default_rng(0)
    near = rng.uniform(0.99, 1, len(example)) * [*example.values()]
    for point in (rng.uniform(-3, 3, len(example)), rng.uniform(0.1, 0.9, len(example)), near):
        values = encodable(traced, dict(zip(example, point.tolist(), strict=True)))
        try:
            with np.errstate(all="ignore"):
                tape = _tape(function, values)
        except ValueError:  # PennyLane's answer to what is no bit, or no unit vector
            continue
        if _is_finite(tape):
            yield "a random point", values, tape
            return


def _same_tape(traced: Any, tape: Any, values: dict[Parameter, float], tolerance: float) -> bool:
    qml = sys.modules["pennylane"]

    def numbers(op: Any) -> Any:
        data = evaluate(op.data, values)
        return data / np.linalg.norm(data) if isinstance(op, qml.StatePrep) else data

    def same(a: Any, b: Any) -> bool:
        if type(a) is not type(b) or a.wires != b.wires:
            return False
        if isinstance(a, qml.measurements.MeasurementProcess):
            return a.obs is b.obs or bool(qml.equal(a.obs, b.obs))
        first, second = numbers(a), numbers(b)
        alike = a.name == b.name and len(first) == len(second)
        return alike and np.allclose(first, second, rtol=tolerance, atol=tolerance)

    return len(traced) == len(tape) and all(map(same, traced, tape))


def _analytic(model: Callable[[], Any], device: Any, noisy: bool) -> Any:
    """Run the ``QNode`` without shots. Any device but a default simulator is replaced by one.

    Another device may be remote, or charge for its time.
    """
    qml = sys.modules["pennylane"]
    if device.name not in _OWN_DEVICES:
        device = qml.device(_OWN_DEVICES[noisy], wires=device.wires)
    return qml.set_shots(qml.QNode(model, device, diff_method=None), shots=None)()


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


def _refuse_outside_tensors(make_tape: Callable[[], Any]) -> Any:
    """Give a quantum function's tape, or refuse it if it reads a trainable tensor."""
    qml, torch = sys.modules["pennylane"], sys.modules.get("torch")
    # With gradients on, as they are outside inference mode, torch marks whatever is computed from
    # a trainable tensor.
    with torch.inference_mode(False) if torch else nullcontext(), _watch(qml.numpy.tensor) as read:
        tape = make_tape()
        for value in _opened(list(tape)):
            # Asking a PennyLane tensor is a reading, which the watch judges.
            if getattr(value, "requires_grad", False) and not isinstance(value, np.ndarray):
                read.append(value)
    if read:
        raise MagicBoundsError(
            "The QNode reads a tensor with requires_grad that is not one of its arguments, and the "
            f"bounds would not cover its training. {_PASS_TENSORS}"
        )
    return tape


def _opened(things: Any) -> Iterator[Any]:
    """Yield the contents, with the definitions of the user's classes, which may read anything."""
    operation = sys.modules["pennylane"].operation
    for thing in contents(things):
        yield thing
        if isinstance(thing, operation.Operator) and not is_built_in(thing):
            if thing.has_decomposition:
                yield from _opened(thing.decomposition())
            elif isinstance(thing, operation.Channel):
                yield from contents(thing.kraus_matrices())
            elif thing.has_matrix:
                yield thing.matrix()


@contextmanager
def _watch(tensor: Any) -> Iterator[list[Any]]:
    """Collect the trainable ``pennylane.numpy`` tensors that exist already and are read.

    The marks on results cannot tell: ``pennylane.numpy`` marks every constant that it makes, and
    any product with a plain array, while ``numpy.dot`` drops the mark. So for the length of the
    run, the class notes which tensors are made and which are used. It behaves as it did.
    """
    read: list[Any] = []
    made: dict[int, Any] = {}  # holding them keeps their ids apart
    attribute, own_finalize = np.ndarray.__getattribute__, tensor.__array_finalize__

    def note(value: Any) -> None:
        old = isinstance(value, tensor) and id(value) not in made
        if old and attribute(value, "requires_grad"):
            read.append(value)

    def finalize(self: Any, source: Any) -> None:
        made[id(self)] = self
        own_finalize(self, source)

    def get_attribute(self: Any, name: str) -> Any:
        if name not in _NO_VALUES and name != "__array_finalize__":
            note(self)
        return attribute(self, name)

    def array_function(self: Any, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function.__name__ not in _NO_VALUES:
            for value in contents([args, kwargs]):
                note(value)
        return np.ndarray.__array_function__(self, function, types, args, kwargs)

    def to_float(self: Any) -> float:
        note(self)
        return np.ndarray.__float__(self)

    with patch.multiple(
        tensor,
        __array_finalize__=finalize,
        __getattribute__=get_attribute,
        __array_function__=array_function,
        __float__=to_float,
    ):
        yield read
