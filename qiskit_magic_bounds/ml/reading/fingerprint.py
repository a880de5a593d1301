"""A hash of what a model computes, whichever primitive it runs on."""

from __future__ import annotations

import hashlib
import inspect
import numbers
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
from qiskit.circuit import Parameter, QuantumCircuit
from qiskit.exceptions import QiskitError
from qiskit_machine_learning.algorithms import TrainableModel
from qiskit_machine_learning.kernels import BaseKernel
from qiskit_machine_learning.neural_networks import EstimatorQNN, NeuralNetwork, SamplerQNN

from qiskit_magic_bounds.dependencies import machine_learning
from qiskit_magic_bounds.ml.reading.tables import to_numpy
from qiskit_magic_bounds.ml.reading.torch_modules import is_pennylane_layer, weight_tensors
from qiskit_magic_bounds.ml.reading.user_model import original_class
from qiskit_magic_bounds.report import report

#: The attribute in which a model remembers how it was certified. It is no part of the hash.
MEMORY = "_certified_fit"


def fingerprint(*things: Any) -> str:
    """Hash everything that some objects hold. Copies, saved or not, have the same hash."""
    hashed = hashlib.sha256()
    try:
        for piece in _pieces(things, ()):
            hashed.update(piece)
    except (TypeError, ValueError):  # something cannot be read, so a change would go unseen
        return ""
    return hashed.hexdigest()


def _pieces(thing: Any, holders: tuple[int, ...]) -> Iterator[bytes]:
    if hasattr(thing, "detach") and not inspect.isclass(thing):
        thing = to_numpy(thing)
    if isinstance(thing, np.ndarray) and thing.dtype.kind in "biufcU":
        yield repr(thing.shape).encode() + thing.tobytes()
    elif thing is None or isinstance(thing, str | bytes | numbers.Number | Parameter | np.dtype):
        yield f"{thing!s}\0".encode()
    elif id(thing) not in holders:
        yield b"("
        for part in _parts(thing):
            yield from _pieces(part, (*holders, id(thing)))
        yield b")"


def _parts(thing: Any) -> Any:
    """List what decides an object's results. Primitives, optimizers and callbacks do not."""
    if isinstance(thing, dict):
        return [item for item in thing.items() if not (type(item[0]) is str and item[0] == MEMORY)]
    if isinstance(thing, np.ndarray):
        return thing.ravel().tolist()
    if isinstance(thing, list | tuple):
        return thing
    if isinstance(thing, set | frozenset):
        return sorted(map(repr, thing))
    if isinstance(thing, QuantumCircuit):
        return report.fingerprint(thing), *_beyond_names(thing)
    if inspect.ismethod(thing):
        return thing.__name__, thing.__self__
    if inspect.iscode(thing):
        return thing.co_code, thing.co_consts, thing.co_names
    if inspect.isfunction(thing):
        cells = [cell.cell_contents for cell in thing.__closure__ or ()]
        return thing.__code__, thing.__defaults__, thing.__kwdefaults__, cells
    if inspect.isclass(thing) or inspect.isroutine(thing) or inspect.ismodule(thing):
        return [thing.__name__]
    kind = original_class(thing)
    if isinstance(thing, TrainableModel | NeuralNetwork | BaseKernel):
        replaced = vars(thing).keys() & {"predict", "forward", "evaluate"}
        if replaced or not kind.__module__.startswith("qiskit_machine_learning."):
            raise TypeError("the user's own code may read any attribute")
    if isinstance(thing, TrainableModel):
        weights = getattr(machine_learning.fit_result(thing), "x", None)
        return kind, thing.neural_network, weights, machine_learning.target_encoder.find(thing)
    if isinstance(thing, EstimatorQNN | SamplerQNN):
        circuit = machine_learning.circuit(thing)
        outputs = getattr(thing, "observables", None) or (thing.interpret, thing.output_shape)
        return kind, circuit, list(thing.input_params), list(thing.weight_params), outputs
    if isinstance(thing, BaseKernel):
        return kind, thing.feature_map, getattr(thing, "parameter_values", None)
    if is_pennylane_layer(thing):
        return kind, thing.qnode.func, weight_tensors(thing)
    if isinstance(thing, np.random.Generator | np.random.RandomState):
        return []  # a prediction may advance it
    saved = thing.__reduce_ex__(4)  # what pickle would save, which compiled classes tell too
    return kind, saved[2:] if kind is not type(thing) else saved[1:]


def _beyond_names(circuit: QuantumCircuit) -> Iterator[Any]:
    """Yield what the names and angles of a circuit's instructions do not tell."""
    for instruction in circuit.data:
        if not instruction.is_standard_gate():
            yield [circuit.find_bit(bit).index for bit in instruction.clbits]
            if not any(isinstance(value, np.ndarray) for value in instruction.params):
                with suppress(QiskitError):  # an amplitude encoding has none until it is bound
                    yield getattr(instruction.operation, "definition", None)
