"""Reports as strict JSON, and the circuit fingerprint that shows a stored report to be stale.

Infinities are the strings ``"inf"`` and ``"-inf"``, and integers that a double cannot hold are
strings of digits, so that every JSON parser keeps them.
"""

from __future__ import annotations

import hashlib
import math
import zlib
from dataclasses import fields, is_dataclass
from typing import Any, TypeVar

import msgspec
import numpy as np
from qiskit.circuit import ParameterExpression, QuantumCircuit

from qiskit_magic_bounds.bounds.sample_size import Covering, Curve
from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.model.limits import MAX_QUBITS
from qiskit_magic_bounds.quantity import Quantity
from qiskit_magic_bounds.report.results import Results

_Report = TypeVar("_Report", bound=Results)

FORMAT_VERSION = 3

#: The fields that each format added. In a report of an earlier format they have their defaults.
_ADDED = {2: ("dead_weights", "has_data"), 3: ("trained", "ansatz_qubits", "observable_magic")}


def to_builtins(report: Results, **derived: Any) -> dict[str, Any]:
    """Give a report, and some ``derived`` values, as dictionaries, lists, strings and numbers."""
    return {"format_version": FORMAT_VERSION, **_plain(derived), **_plain(report)}


def from_builtins(stored: Any, cls: type[_Report]) -> _Report:
    """Rebuild a report from what :func:`to_builtins` gave in any release, or refuse it."""
    version = stored.get("format_version") if isinstance(stored, dict) else None
    if version is None:
        raise damaged("it has no format_version")
    if type(version) is not int or not 1 <= version <= FORMAT_VERSION:
        raise MagicBoundsError(
            f"The stored report has format version {version!r}, and this release reads versions "
            f"1 to {FORMAT_VERSION}. Upgrade qiskit-magic-bounds."
        )
    expected = [name for since, names in _ADDED.items() if since <= version for name in names]
    if missing := [name for name in expected if name not in stored]:
        raise damaged(f"it has no {missing[0]}")
    try:
        report = msgspec.convert(stored, cls, strict=False)
    except (msgspec.ValidationError, ValueError) as error:
        raise damaged(str(error)) from None
    if fault := _fault(report):
        raise damaged(fault)
    return report


def damaged(cause: str) -> MagicBoundsError:
    """Give the error for a stored report that cannot be trusted."""
    return MagicBoundsError(
        f"The stored report is damaged: {cause}. Restore it, or analyse the circuit again."
    )


def _plain(value: Any) -> Any:
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else str(float(value))
    if isinstance(value, int):
        return value if abs(value) <= 2**53 else str(value)
    if isinstance(value, tuple | list):
        if value and type(value[0]) in (str, int):  # names and positions, of which there are many
            return list(value)
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, msgspec.Struct):
        return _plain(msgspec.to_builtins(value))
    if is_dataclass(value):
        return {f.name: _plain(getattr(value, f.name)) for f in fields(value) if f.compare}
    return value


def _fault(report: Results) -> str | None:
    """Name the first inconsistency in a stored report, or give ``None`` if there is none."""
    quantities = [report.magic, *report.bounds.values(), report.estimate, report.observable_magic]
    for row in report.layers:
        quantities += row.magic, row.observable_magic, row.pauli_terms
    dead = report.dead_weights or ()
    checks = {
        "a value disagrees with its logarithm": all(map(_consistent, filter(None, quantities))),
        "the trivial bound is missing": "trivial" in report.bounds,
        "a bound is not of kind 'upper'": all(b.kind == "upper" for b in report.bounds.values()),
        "a bound is both given and skipped": not report.bounds.keys() & report.skipped.keys(),
        "a probability is out of range": 0 < report.delta < 1 and 0 <= report.failure < 1,
        "p or q is out of range": report.p > 0 and report.q > 0,
        "the sample count is out of range": report.num_samples is None
        or 0 < report.num_samples < 2**1000,
        "a dimension is out of range": 0 <= report.dla.lower <= report.dla.dimension
        and all(row.own >= 0 and row.cumulative >= 0 for row in report.layers),
        "the dead weights are not positions of weights, in order": list(dead)
        == sorted(set(dead).intersection(range(len(report.weights)))),
        "it has no layers": bool(report.layers),
        "a qubit is out of range": 0
        <= (report.ansatz_qubits or 0)
        <= min(report.num_qubits, MAX_QUBITS),
        "a curve is out of range": all(
            curves and all(map(_in_range, curves)) for curves in report.curves.values()
        ),
    }
    return next((fault for fault, holds in checks.items() if not holds), None)


def _consistent(quantity: Quantity) -> bool:
    expected = Quantity.from_log2(quantity.log2, quantity.kind).value
    return math.isclose(quantity.value, expected, rel_tol=1e-9, abs_tol=1e-300)


def _in_range(curve: Curve) -> bool:
    if isinstance(curve, Covering):
        sizes = [curve.norm, *(size for term in curve.terms for size in term)]
    else:
        sizes = [curve.exponent, 0.5 - curve.exponent, -1 if math.isnan(curve.log2_scale) else 0]
    return all(0 <= size < math.inf for size in (curve.shift, *sizes))


def fingerprint(circuit: QuantumCircuit) -> str:
    """Hash the instructions wire by wire, so that reordering independent ones changes nothing."""
    index = {qubit: j for j, qubit in enumerate(circuit.qubits)}
    wires: list[list[str]] = [[] for _ in index]
    for instruction in circuit.data:
        qubits = [index[qubit] for qubit in instruction.qubits]
        text = f"{instruction.name}{qubits}{[*map(_value, instruction.params)]}{instruction.label}"
        for qubit in qubits:
            wires[qubit].append(text)
    return hashlib.sha256(repr(wires).encode()).hexdigest()


def _value(value: Any) -> Any:
    """Describe a gate's parameter in a way that survives QPY, which may reorder an expression."""
    if isinstance(value, ParameterExpression):
        point = {s: zlib.crc32(s.name.encode()) / 2**32 for s in value.parameters}
        return sorted(s.name for s in point), f"{complex(value.bind_all(point)):.9e}"
    if isinstance(value, QuantumCircuit):
        return fingerprint(value)
    if isinstance(value, np.ndarray):
        return value.tolist()
    return complex(value) if isinstance(value, int | float | np.number) else str(value)
