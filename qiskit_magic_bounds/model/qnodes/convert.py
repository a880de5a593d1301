"""``from_pennylane``: find a ``QNode``'s input, trace it, and give its circuit and observables."""

from __future__ import annotations

import inspect
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from qiskit.circuit import QuantumCircuit
from qiskit.quantum_info import SparsePauliOp

from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.common.validation import real_array
from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.model.parameters import is_feature_name, is_weight_name
from qiskit_magic_bounds.model.qnodes.gates import append_operation, read_measurement
from qiskit_magic_bounds.model.qnodes.symbols import (
    Symbol,
    ValueNeededError,
    encodable,
    plain,
    states_of_symbols,
    symbols_like,
)
from qiskit_magic_bounds.model.qnodes.verification import run_example, verify
from qiskit_magic_bounds.pauli.from_pennylane import is_qubit_number

_UNTRACEABLE = (
    "The QNode cannot be traced ({!r}). Its arguments may only enter the angles of gates and a "
    "basis or amplitude encoding, through arithmetic and elementary functions: no branch, qml.cond "
    "or loop may depend on them. Move other steps into the preparation of the data."
)
_UNCOMPARED = (
    "The QNode could not be compared with its circuit: {!r}. Make sure that it runs on "
    "default.qubit or default.mixed."
)
#: A conversion replaces methods of PennyLane's classes, and must put back the originals.
_CONVERTING = threading.RLock()
_PLAIN_INPUTS = ("x", "input", "inputs", "data", "feature", "features")


def from_pennylane(
    qnode: Any, *arguments: ArrayLike, **keywords: ArrayLike
) -> tuple[QuantumCircuit, list[SparsePauliOp]]:
    """Convert a PennyLane ``QNode`` into a Qiskit circuit and its observables.

    The quantum function is run on symbols, and its templates are decomposed. The result is then
    compared with the ``QNode`` at the example arguments and at a random point: operation by
    operation at any width, and by its outputs up to about 20 qubits. It describes the exact
    expectations, without the shots or the noise of a device.

    The input is the argument that is named like one (``x``, ``inputs``, ``data``, ``features``), or
    else the first. Its entries, flattened, become ``x[i]``. Those of the others become ``w[j]``, in
    the order of the signature. A single argument named like a weight means that there is no input.

    Wire ``k`` is qubit ``k``. Wires with other labels take the free qubits in the order of the
    device's wires, or else of their first use.

    Args:
        qnode: A ``QNode`` that returns ``qml.expval`` and ``qml.probs`` measurements, or a
            ``functools.partial`` of one, whose bound arguments are constants.
        arguments: An example of each argument, in the ``QNode``'s order. The input is one sample,
            or a batch of one.
        keywords: Examples of the arguments that are passed by name.

    Returns:
        The circuit, and a ``SparsePauliOp`` for each number that the ``QNode`` returns, in order.

    Raises:
        MagicBoundsError: If the names do not tell which argument is the input, or if the function
            reads a trainable tensor from outside, branches on its arguments, or differs from the
            circuit in any other way.

    >>> import pytest
    >>> qml = pytest.importorskip("pennylane")
    >>> @qml.qnode(qml.device("default.qubit", wires=2))
    ... def model(x, weights):
    ...     qml.AngleEmbedding(x, wires=[0, 1])
    ...     qml.BasicEntanglerLayers(weights, wires=[0, 1], rotation=qml.RY)
    ...     return qml.expval(qml.Z(0))
    >>> circuit, observables = from_pennylane(model, np.zeros(2), np.zeros((3, 2)))
    >>> circuit.num_parameters, observables[0].paulis.to_labels()
    (8, ['IZ'])
    """
    qml = sys.modules.get("pennylane")
    function: Any = getattr(qnode, "func", None)
    if isinstance(qnode, partial) and hasattr(function, "func"):
        qnode, function = qnode.func, partial(function.func, *qnode.args, **qnode.keywords)
    if qml is None or not isinstance(qnode, qml.QNode):
        raise MagicBoundsError(
            f"from_pennylane got a {type(qnode).__name__}. Pass a QNode: qml.QNode(function, "
            "device) makes one, and a TorchLayer has its own in .qnode."
        )
    if len(qnode.compile_pipeline):
        raise MagicBoundsError(
            "The QNode has transforms, which may change its circuit or its outputs. Pass it "
            "without them: qml.QNode(qnode.func, qnode.device)."
        )
    model, examples = _input_first(function, arguments, keywords)
    shapes = [example.shape for example in examples]
    flat = np.concatenate([example.ravel() for example in examples])
    inputs, input_symbols = symbols_like("x", shapes[:1])
    trainable, weight_symbols = symbols_like("w", shapes[1:])
    # PennyLane's mathematics dispatches on the type of each value.
    sys.modules["autoray"].register_backend(Symbol, "numpy")
    example = dict(zip([*inputs, *trainable], flat.tolist(), strict=True))
    with _CONVERTING, qml.QueuingManager.stop_recording(), states_of_symbols():
        with _refusing(_UNTRACEABLE):
            try:
                traced = qml.tape.make_qscript(model)(*input_symbols, *weight_symbols)
            except MagicBoundsError:
                raise
            except Exception:
                run_example(model, shapes, example)  # its faults are not those of the tracing
                raise
            example = encodable(traced, example, is_example=True)
            on_numbers = run_example(model, shapes, example)
            converted = _convert(traced, qnode)
        with _refusing(_UNCOMPARED):
            verify(on_numbers, qnode.device, traced, converted, example)
    return converted


@contextmanager
def _refusing(message: str) -> Iterator[None]:
    """Turn whatever the user's function raises into a refusal that quotes it."""
    try:
        yield
    except MagicBoundsError:
        raise
    except (Exception, ValueNeededError) as error:
        raise MagicBoundsError(message.format(error)) from error


def _convert(tape: Any, qnode: Any) -> tuple[QuantumCircuit, list[SparsePauliOp]]:
    qml = sys.modules["pennylane"]
    listed = qnode.device.wires
    labels = list(dict.fromkeys([*(listed or ()), *tape.wires]))
    qubit = {label: int(label) for label in labels if is_qubit_number(label)}
    taken = set(qubit.values())
    free = (number for number in count() if number not in taken)
    qubit |= {label: next(free) for label in labels if not is_qubit_number(label)}
    # A device without wires of its own keeps 0 … n − 1 in order, and other labels as first used.
    in_order = not listed and set(labels) == set(range(len(labels)))
    all_qubits = [qubit[label] for label in (sorted(labels) if in_order else labels)]
    if any(label != number for label, number in qubit.items()):
        (tape,), _ = qml.map_wires(tape, qubit)
    operations = tape.operations
    if any(isinstance(op, qml.ops.MidMeasure) for op in operations):
        # The identity keeps the copies of the outcomes off the wires that are idle.
        measured = {wire for m in tape.measurements for wire in m.wires or all_qubits}
        script = qml.tape.QuantumScript([qml.I(all_qubits), *operations], [qml.probs([*measured])])
        (deferred,), _ = qml.defer_measurements(script)
        operations = deferred.operations
    width = 1 + max([*all_qubits, *(int(w) for op in operations for w in op.wires)], default=0)
    circuit = QuantumCircuit(width, name=getattr(qnode.func, "__name__", "qnode"))
    for op in operations:
        append_operation(circuit, op, {})
    observables = [o for m in tape.measurements for o in read_measurement(m, all_qubits, width)]
    if not observables:
        raise MagicBoundsError("The QNode measures nothing. Return qml.expval(observable).")
    return circuit, observables


def _input_first(
    function: Callable[..., Any], arguments: tuple[Any, ...], keywords: dict[str, Any]
) -> tuple[Callable[..., Any], list[Floats]]:
    """Give the function as ``model(x, *weights)``, and the examples in that order.

    The weights keep the order of the signature. If there is no input, ``x`` is empty.
    """
    signature = inspect.signature(function, follow_wrapped=False)
    # A decorator that hands on *args has no names of its own. One with names may reorder them.
    if any(p.kind == p.VAR_POSITIONAL for p in signature.parameters.values()):
        signature = inspect.signature(function)
    try:
        bound = signature.bind(*range(len(arguments)), **{key: key for key in keywords})
    except TypeError as error:
        raise MagicBoundsError(
            f"The examples do not fit the QNode's arguments {signature}: {error}. Pass them as you "
            "would to the QNode itself."
        ) from None
    names: dict[int | str, str] = {}
    for name, slot in bound.arguments.items():
        if isinstance(slot, tuple):  # *args
            names.update(dict.fromkeys(slot, name))
        elif isinstance(slot, dict):  # **kwargs
            names.update(slot)
        else:
            names[slot] = name
    chosen = _input_slot(names)
    slots = [chosen, *(slot for slot in names if slot != chosen)]

    def model(*values: Any) -> Any:
        given = dict(zip(slots, values, strict=True))
        return function(
            *(given[j] for j in range(len(arguments))), **{k: given[k] for k in keywords}
        )

    examples: dict[int | str | None, Floats] = {None: np.zeros(0)}
    for slot, name in names.items():
        value = arguments[slot] if isinstance(slot, int) else keywords[slot]
        examples[slot] = real_array(plain(value), f"The example for the QNode's {name}")
    return model, [examples[slot] for slot in slots]


def _input_slot(names: dict[int | str, str]) -> int | str | None:
    if not names:
        raise MagicBoundsError("There are no examples. Pass one for each argument of the QNode.")
    first = next(iter(names))
    starts_with_weights = is_weight_name(names[first])
    if len(names) == 1:
        return None if starts_with_weights else first
    inputs = [s for s, name in names.items() if is_feature_name(name) and not is_weight_name(name)]
    listed = ", ".join(names.values())
    if len(inputs) > 1:
        raise MagicBoundsError(
            f"Several of the QNode's arguments ({listed}) are named like an input. Join the inputs "
            "in one argument named x, and give the others names such as weights or theta."
        )
    if inputs:
        [slot] = inputs
        # In (image, input_scale), the name that looks like an input is not the input.
        if slot == first or starts_with_weights or names[slot].casefold() in _PLAIN_INPUTS:
            return slot
    elif not starts_with_weights:
        return first
    raise MagicBoundsError(
        f"The names of the QNode's arguments ({listed}) do not tell which is the input. Name it x. "
        "If all are weights, add an argument x that the function ignores, and pass [] for it."
    )
