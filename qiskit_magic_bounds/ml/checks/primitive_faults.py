"""Circuits and observables that the network's primitive rejects."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from qiskit.primitives import BaseEstimatorV2, BaseSamplerV2
from qiskit.primitives.containers import ObservablesArray
from qiskit.providers import BackendV2

from qiskit_magic_bounds.ml.checks.records import Finding
from qiskit_magic_bounds.ml.checks.stand_ins import quoted
from qiskit_magic_bounds.ml.reading.qnn import Network
from qiskit_magic_bounds.ml.reading.user_model import UserModel, is_accelerated
from qiskit_magic_bounds.model.parameters import describe


def primitive_faults(user_model: UserModel, network: Network) -> Iterator[Finding]:
    """Check that ``forward`` can run."""
    if is_accelerated(user_model.qnn) or network.rewritten:
        return
    if cause := _cause(user_model, network):
        yield Finding("forward_fails", "error", f"The network's forward() fails. {cause}")


def wrong_primitive(primitive: Any, network: Network) -> str | None:
    """Say why a primitive is not of the kind that the network, or its gradient, runs on."""
    other, role = (BaseEstimatorV2, "sampler") if network.readout else (BaseSamplerV2, "estimator")
    if isinstance(primitive, other | type) or not hasattr(primitive, "run"):
        return f"Its {role} is a {type(primitive).__name__}. Pass an instance of a V2 {role}."
    return None


def _cause(user_model: UserModel, network: Network) -> str | None:
    primitive, role = user_model.primitive, "sampler" if network.readout else "estimator"
    if cause := wrong_primitive(primitive, network):
        return cause
    for observable in () if network.readout else user_model.qnn.observables:
        try:
            ObservablesArray.coerce(observable)
        except (TypeError, ValueError) as error:
            return (
                f"Estimators reject its observable ({quoted(error)}). Pass a SparsePauliOp with "
                "real coefficients; SparsePauliOp.from_operator converts a matrix."
            )
    if unknown := _unknown_gates(primitive, network):
        return (
            f"{type(primitive).__name__} does not transpile, and its backend does not know "
            f"{describe(unknown)}. Build the network on the transpiled circuit, or leave out "
            f"{role}=, as raw_feature_vector needs."
        )
    return None


def _unknown_gates(primitive: Any, network: Network) -> list[str]:
    """List what neither the backend nor Aer, on which fake devices run, can execute."""
    backend = getattr(primitive, "backend", None)
    if not (isinstance(backend, BackendV2) or type(primitive).__module__.startswith("qiskit_aer.")):
        return []
    from qiskit_aer import AerSimulator

    known = {"barrier", *(backend.operation_names if isinstance(backend, BackendV2) else ())}
    known.update(AerSimulator().operation_names)
    names = network.circuit.count_ops()  # an open control adds a suffix such as _o0
    return sorted(name for name in names if re.sub(r"_o\d+$", "", name) not in known)
