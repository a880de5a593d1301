"""``from_pennylane``: trace a ``QNode``, and give its circuit and observables."""

from __future__ import annotations

import sys
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from qiskit.circuit import QuantumCircuit
from qiskit.quantum_info import SparsePauliOp

from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.common.validation import real_array
from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.model.qnodes.arguments import Model, input_first
from qiskit_magic_bounds.model.qnodes.gates import append_operation
from qiskit_magic_bounds.model.qnodes.measurements import read_measurement
from qiskit_magic_bounds.model.qnodes.outside_tensors import PASS_TENSORS, refuse_outside_tensors
from qiskit_magic_bounds.model.qnodes.symbols import (
    Symbol,
    ValueNeededError,
    cut,
    entries,
    symbols_like,
)
from qiskit_magic_bounds.model.qnodes.verification import verify
from qiskit_magic_bounds.pauli.from_pennylane import is_qubit_number

_STATES = ("AmplitudeEmbedding", "StatePrep", "MottonenStatePreparation", "BasisEmbedding")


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
        qnode: A ``QNode`` that returns ``qml.expval`` and ``qml.probs`` measurements.
        arguments: An example of each argument, in the ``QNode``'s order: one sample, not a batch.
        keywords: Examples of the arguments that are passed by name.

    Returns:
        The circuit, and a ``SparsePauliOp`` for each number that the ``QNode`` returns, in order.

    Raises:
        MagicBoundsError: If the names do not tell which argument is the input, or if the function
            reads a trainable tensor from outside, branches on its arguments, prepares amplitudes
            from them, or differs from the circuit in any other way.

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
    model = input_first(qnode.func, arguments, keywords)
    given: dict[int | str | None, Any] = dict(
        [(None, []), *enumerate(arguments), *keywords.items()]
    )
    examples = [_example(given[slot], slot) for slot in model.slots]
    shapes = [example.shape for example in examples]
    flat = np.concatenate([example.ravel() for example in examples])
    inputs, input_symbols = symbols_like("x", shapes[:1])
    trainable, weight_symbols = symbols_like("w", shapes[1:])
    # PennyLane's mathematics dispatches on the type of each value.
    sys.modules["autoray"].register_backend(Symbol, "numpy")
    with qml.QueuingManager.stop_recording():
        numeric = _example_tape(model, cut(flat.copy(), shapes))
        script = qml.tape.make_qscript(model)
        try:
            refuse_outside_tensors(lambda: script(*cut(flat.copy(), shapes)))
            traced = script(*input_symbols, *weight_symbols)
            converted = _convert(traced, qnode)
        except MagicBoundsError:
            raise
        except (Exception, ValueNeededError) as error:  # the user's function may raise anything
            raise _untraceable(numeric, error) from error
        example = dict(zip([*inputs, *trainable], flat.tolist(), strict=True))
        try:
            verify(model, qnode.device, traced, converted, example, lambda p: cut(p.copy(), shapes))
        except MagicBoundsError:
            raise
        except (Exception, ValueNeededError) as error:
            raise MagicBoundsError(
                f"The QNode could not be compared with its circuit: {error!r}. Make sure that it "
                "runs on NumPy arrays, on default.qubit or default.mixed."
            ) from error
    return converted


def _example(value: Any, slot: int | str | None) -> Floats:
    plain = value.detach().cpu().numpy() if hasattr(value, "detach") else value
    which = slot + 1 if isinstance(slot, int) else slot
    return real_array(plain, f"The example for argument {which} of the QNode")


def _example_tape(model: Model, arguments: list[Any]) -> Any:
    """Run the function on the examples, so that their faults are not blamed on the tracing."""
    try:
        tape = sys.modules["pennylane"].tape.make_qscript(model)(*arguments)
        batch = tape.batch_size
    except Exception as error:
        raise MagicBoundsError(
            f"The QNode fails on the example arguments, as arrays of floats: {error!r}. Pass the "
            "input and the weights in the function's order, and give any other argument a default. "
            + PASS_TENSORS
        ) from error
    if batch is not None:
        raise MagicBoundsError(
            f"The QNode broadcasts the example arguments over a batch of {batch}. Pass one sample, "
            "such as X[0], and one set of weights."
        )
    if not all(np.isfinite(entries(op.data)).all() for op in tape.operations):
        raise MagicBoundsError(
            "An angle of the QNode is NaN or infinite at the example arguments. Pass examples at "
            "which the model is defined."
        )
    return tape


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
        # Measuring every wire keeps the copies of the outcomes off those that are idle.
        everything = qml.tape.QuantumScript(operations, [qml.probs(wires=all_qubits)])
        (deferred,), _ = qml.defer_measurements(everything)
        operations = deferred.operations
    width = 1 + max([*all_qubits, *(int(w) for op in operations for w in op.wires)], default=0)
    circuit = QuantumCircuit(width, name=getattr(qnode.func, "__name__", "qnode"))
    for op in operations:
        append_operation(circuit, op, {})
    observables = [o for m in tape.measurements for o in read_measurement(m, all_qubits, width)]
    if not observables:
        raise MagicBoundsError("The QNode measures nothing. Return qml.expval(observable).")
    return circuit, observables


def _untraceable(numeric: Any, error: BaseException) -> MagicBoundsError:
    cause = f"The QNode cannot be traced ({type(error).__name__}: {error})."
    if name := next((op.name for op in numeric.operations if op.name in _STATES), None):
        return MagicBoundsError(
            f"{cause} If its {name} takes an argument, that has no circuit with fixed gates. Leave "
            "it out and convert the rest, with the weights alone: the bounds of a circuit without "
            "inputs hold for any encoded states. For amplitudes, you can then put Qiskit Machine "
            "Learning's raw_feature_vector in front, on the qubits in reverse order."
        )
    return MagicBoundsError(
        f"{cause} Its arguments may only enter the angles of gates, through arithmetic and NumPy's "
        "elementary functions: no branch, qml.cond or loop may depend on them. Move other steps "
        "into the preparation of the data."
    )
