"""Basis and amplitude encodings, which PennyLane defines only for bits and for unit vectors."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import numpy as np
from qiskit.circuit import Parameter

from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.model.qnodes.symbols import contents, evaluate, parameters_of


@contextmanager
def states_of_symbols() -> Iterator[None]:
    """Let ``BasisState`` and ``StatePrep`` take symbols, whose values they would ask for.

    They treat numbers as always. A state of symbols is padded, and is left to be normalised.
    """
    qml = sys.modules["pennylane"]
    own_init, own_preprocess = qml.BasisState.__init__, qml.StatePrep._preprocess  # noqa: SLF001

    def init(self: Any, state: Any, wires: Any, id: str | None = None) -> None:
        if not parameters_of(state):
            own_init(self, state, wires, id)
        elif np.ndim(state) == 0:
            raise MagicBoundsError(
                f"The QNode's {type(self).__name__} takes a whole number from an argument. Pass "
                "its bits, one for each wire."
            )
        else:
            qml.operation.StatePrepBase.__init__(self, np.asarray(state), wires=wires, id=id)

    def preprocess(state: Any, wires: Any, pad_with: Any, **checks: bool) -> Any:
        if not parameters_of(state):
            return own_preprocess(state, wires, pad_with, **checks)
        missing = 2 ** len(qml.wires.Wires(wires)) - np.shape(state)[-1]
        padding = np.full((*np.shape(state)[:-1], missing), pad_with)
        return np.concatenate([state, padding], axis=-1)

    with (
        patch.object(qml.BasisState, "__init__", init),
        patch.object(qml.StatePrep, "_preprocess", staticmethod(preprocess)),
    ):
        yield


def encodable(
    traced: Any, values: dict[Parameter, float], *, is_example: bool = False
) -> dict[Parameter, float]:
    """Round the inputs that the tape takes as bits, and scale those that it takes as amplitudes."""
    qml = sys.modules["pennylane"]
    values = dict(values)
    for op in contents(traced.operations):
        if not isinstance(op, qml.BasisState | qml.StatePrep):
            continue
        used = parameters_of(op.data)
        if any(parameter.vector.name == "w" for parameter in used):
            raise MagicBoundsError(
                f"The QNode's {op.name} depends on a weight, and the bounds are for weights in "
                "the angles of gates. Prepare the state with rotations, or from the input alone."
            )
        if isinstance(op, qml.BasisState):
            values |= {parameter: float(round(values[parameter])) for parameter in used}
        elif used and (norm := float(np.linalg.norm(evaluate(op.data, values)))) > 0:
            options = op.hyperparameters
            checked = options["normalize"] or options["validate_norm"]
            unchecked = not checked and options["pad_with"] is None
            if is_example and unchecked and not np.isclose(norm, 1):
                raise MagicBoundsError(
                    f"The QNode's {op.name} gets a vector of norm {norm:.4g}, so PennyLane's "
                    "outputs are those of no state. Give it normalize=True, or normalise the data."
                )
            values |= {parameter: values[parameter] / norm for parameter in used}
    return values
