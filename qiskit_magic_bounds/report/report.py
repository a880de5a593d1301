"""``Report``, the result of ``analyze``, and the form in which it is stored.

In its JSON, infinities are the strings ``"inf"`` and ``"-inf"``, and integers that a double cannot
hold are strings of digits, so that every parser keeps them.
"""

from __future__ import annotations

import hashlib
import json
import math
import zlib
from dataclasses import dataclass, fields, is_dataclass
from typing import Any

import msgspec
import numpy as np
from qiskit.circuit import ParameterExpression, QuantumCircuit

from qiskit_magic_bounds.bounds.sample_size import Covering, Curve
from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.quantity import Quantity
from qiskit_magic_bounds.report.display.summary import summary
from qiskit_magic_bounds.report.display.tables import Printable, Section
from qiskit_magic_bounds.report.results import LayerRecord as LayerRecord  # old pickles look here
from qiskit_magic_bounds.report.results import Results

#: Where the plugin leaves its report in a circuit's metadata.
METADATA_KEY = "magic_bounds"
FORMAT_VERSION = 3


@dataclass(frozen=True, repr=False)
class Report(Results, Printable):
    """Magic, the Lie algebra and the Rademacher bounds of one model.

    :func:`analyze` and :class:`RademacherReport` make one. It prints as a table, in a terminal and
    in a notebook.

    Attributes:
        name: The circuit's name, or ``"Model"`` if that only names one part from Qiskit's library.
        num_qubits: Its width.
        inputs: The names of the parameters that were taken as inputs.
        weights: The names of those that were taken as weights.
        num_samples: The number of samples, if it is known.
        p: The norm of each row of a transfer matrix.
        q: The order of the mean over its rows.
        unital: Whether the identity's row and column were dropped.
        delta: The probability with which the gap may fail.
        layers: A record for each layer of the ansatz.
        magic: The product of the layers' norms, exact or an upper bound.
        dla: The dynamical Lie algebra of the ansatz, at the circuit's output.
        bounds: Upper bounds on the Rademacher complexity, by name.
        skipped: The reason for each bound that is not in ``bounds``.
        curves: For each bound that does not need the data, its forms for any number of samples.
        failure: The probability that one of ``bounds`` that rests on random draws is wrong.
        estimate: The lower estimate of the complexity, if it was asked for.
        assumptions: What the numbers take for granted.
        stage: The transpiler stage at which the plugin made the report, if it did.
        dead_weights: The positions in ``weights`` of those that provably cannot affect the
            observable, for any input. It is ``None``, for unknown, in a report that was stored in
            format 1.
        has_data: Whether the report was made with ``data=``; ``None`` if that was not stored.
        trained: Whether the circuit had inputs and no free weights. Its ``weights`` are then its
            rotations by other than Clifford angles, and it has no bound but the trivial one.
        ansatz_qubits: On how many qubits the ansatz acts, so that ``4**ansatz_qubits - 1`` is the
            most that its algebra's dimension could be; ``None`` if that was not stored.
        observable_magic: The sum of the sizes of the observable's own Pauli coefficients; ``None``
            if that was not stored.

    >>> from qiskit.circuit.library import real_amplitudes
    >>> from qiskit_magic_bounds import analyze
    >>> report = analyze(real_amplitudes(2), num_samples=300)
    >>> report.dla.dimension, report.best_name, str(report.best)  # √(3/300)
    (6, 'orbit', '≤ 0.1')
    """

    def __repr__(self) -> str:
        return f"<Report of {self.name!r}: Rademacher complexity {self.best} ({self.best_name})>"

    def _blocks(self) -> list[Section]:
        return summary(self)

    def bound_rows(self) -> list[dict[str, Any]]:
        """Give a row for each bound, given or skipped, for ``pandas.DataFrame``.

        Returns:
            Dictionaries with the keys ``circuit``, ``bound``, ``value``, ``log2``, ``kind``,
            ``best`` and ``skipped``. A skipped bound has its reason in the last, and ``None`` for a
            value.

        >>> from qiskit.circuit.library import real_amplitudes
        >>> from qiskit_magic_bounds import analyze
        >>> rows = analyze(real_amplitudes(2), num_samples=300).bound_rows()
        >>> [(row["bound"], row["kind"]) for row in rows if row["best"]]
        [('orbit', 'upper')]
        """
        empty = {"value": None, "log2": None, "kind": None}
        given = {n: {key: getattr(b, key) for key in empty} for n, b in self.bounds.items()}
        return [
            {"circuit": self.name, "bound": name}
            | given.get(name, empty)
            | {"best": name == self.best_name, "skipped": self.skipped.get(name)}
            for name in (*self.bounds, *self.skipped)
        ]

    def layer_rows(self) -> list[dict[str, Any]]:
        """Give a row for each layer, for ``pandas.DataFrame``.

        Returns:
            Dictionaries with the keys ``circuit``, ``layer`` (counted from 1) and
            the fields of :class:`LayerRecord`. Each ``Quantity`` is a float,
            with its own ``_log2`` and ``_kind`` beside it.

        >>> from qiskit.circuit.library import real_amplitudes
        >>> from qiskit_magic_bounds import analyze
        >>> rows = analyze(real_amplitudes(2, reps=1)).layer_rows()
        >>> [(row["layer"], row["own"]) for row in rows]
        [(1, 2), (2, 2)]
        """
        rows = []
        for number, layer in enumerate(self.layers, 1):
            row: dict[str, Any] = {"circuit": self.name, "layer": number}
            row |= {field.name: getattr(layer, field.name) for field in fields(layer)}
            for name in ("magic", "observable_magic", "pauli_terms"):
                quantity = row[name]
                for suffix, part in (("", "value"), ("_log2", "log2"), ("_kind", "kind")):
                    row[name + suffix] = getattr(quantity, part, None)
            rows.append(row)
        return rows

    def to_json(self) -> str:
        """Write the report as strict JSON, which :meth:`from_json` reads in every release.

        Returns:
            The text, which also has ``best``, ``best_name`` and ``gap`` for other programs to read.
            Infinities, and integers that a double cannot hold, are written as strings.

        >>> from qiskit.circuit.library import real_amplitudes
        >>> from qiskit_magic_bounds import analyze
        >>> stored = json.loads(analyze(real_amplitudes(2)).to_json())
        >>> stored["format_version"], stored["num_qubits"], stored["q"]
        (3, 2, 'inf')
        """
        gap = None if self.num_samples is None else self.gap()
        stored = to_builtins(self, best=self.best, best_name=self.best_name, gap=gap)
        return msgspec.json.format(msgspec.json.encode(stored)).decode()

    @classmethod
    def from_json(cls, text: str | bytes) -> Report:
        """Read a report from JSON.

        Args:
            text: What :meth:`to_json` wrote.

        Returns:
            A report equal to the one that was written.

        Raises:
            MagicBoundsError: If the text is damaged, or has an unknown format version.

        >>> from qiskit.circuit.library import real_amplitudes
        >>> from qiskit_magic_bounds import analyze
        >>> report = analyze(real_amplitudes(2), num_samples=300)
        >>> Report.from_json(report.to_json()) == report
        True
        """
        if not isinstance(text, str | bytes):
            raise MagicBoundsError(
                f"from_json got a {type(text).__name__}. Pass the text that to_json() gave, such "
                "as path.read_bytes()."
            )
        try:
            stored = json.loads(text.encode() if isinstance(text, str) else text)
        except (ValueError, RecursionError) as error:
            raise _damaged(f"it is not JSON ({error})") from None
        return _from_builtins(stored)

    @classmethod
    def from_circuit(cls, circuit: QuantumCircuit) -> Report:
        """Read the report that the ``magic_bounds`` plugin left in a transpiled circuit.

        Args:
            circuit: A circuit that was transpiled with ``init_method="magic_bounds"`` or
                ``scheduling_method="magic_bounds"``.

        Returns:
            The report in its metadata.

        Raises:
            MagicBoundsError: If there is none, if the plugin refused the circuit, or if the report
                is from the ``scheduling`` stage and the circuit has changed since.

        >>> from qiskit import transpile
        >>> from qiskit.circuit.library import real_amplitudes
        >>> report = Report.from_circuit(transpile(real_amplitudes(2), init_method="magic_bounds"))
        >>> report.stage, report.dla.dimension
        ('init', 6)
        """
        if not isinstance(circuit, QuantumCircuit):
            raise MagicBoundsError(
                f"from_circuit got a {type(circuit).__name__}. Pass one transpiled circuit."
            )
        stored = circuit.metadata.get(METADATA_KEY)
        if not isinstance(stored, dict):
            raise MagicBoundsError(
                "The circuit holds no report. Transpile it with init_method='magic_bounds' or "
                "scheduling_method='magic_bounds', or call analyze()."
            )
        if "error" in stored:
            raise MagicBoundsError(str(stored["error"]))
        report = _from_builtins(stored)
        if report.stage == "scheduling" and stored.get("fingerprint") != fingerprint(circuit):
            raise MagicBoundsError(
                "The report is stale: the circuit has changed since it was scheduled. Transpile "
                "it with the plugin again, or call analyze()."
            )
        return report


def to_builtins(report: Report, **derived: Any) -> dict[str, Any]:
    """Give a report, and some ``derived`` values, as dictionaries, lists, strings and numbers."""
    return {"format_version": FORMAT_VERSION, **plain(derived), **plain(report)}


def _from_builtins(stored: Any) -> Report:
    """Rebuild a report from what :func:`to_builtins` gave in any release, or refuse it."""
    version = stored.get("format_version") if isinstance(stored, dict) else None
    if version is None:
        raise _damaged("it has no format_version")
    if type(version) is not int or not 1 <= version <= FORMAT_VERSION:
        raise MagicBoundsError(
            f"The stored report has format version {version!r}, and this release reads versions "
            f"1 to {FORMAT_VERSION}. Upgrade qiskit-magic-bounds."
        )
    try:  # the fields that an earlier format lacks have their defaults
        report = msgspec.convert(stored, Report, strict=False)
    except (msgspec.ValidationError, ValueError) as error:
        raise _damaged(str(error)) from None
    for part, sound in _checks(report).items():
        if not sound:
            raise _damaged(f"no analysis gives such {part}")
    return report


def _checks(report: Report) -> dict[str, bool]:
    """Tell for each part of a stored report whether it is in range, which its type does not."""
    bounds, dead = report.bounds, list(report.dead_weights or ())
    quantities = [report.magic, report.estimate, *bounds.values()]
    quantities += [layer.magic for layer in report.layers]
    return {
        "values and logarithms": all(map(_agrees, filter(None, quantities))),
        "bounds": "trivial" in bounds and all(b.kind == "upper" for b in bounds.values()),
        "curves": all(curves and all(map(_in_range, curves)) for curves in report.curves.values()),
        "layers": min((min(row.own, row.cumulative) for row in report.layers), default=-1) >= 0,
        "an algebra": 0 <= report.dla.lower <= report.dla.dimension,
        "a p or q": report.p > 0 and report.q > 0,
        "a delta": 0 < report.delta < 1,
        "a failure": 0 <= report.failure < 1,
        "a num_samples": report.num_samples is None or 0 < report.num_samples < 2**1000,
        "dead_weights": dead == sorted(set(dead).intersection(range(len(report.weights)))),
    }


def _agrees(quantity: Quantity) -> bool:
    expected = Quantity.from_log2(quantity.log2, quantity.kind).value
    return math.isclose(quantity.value, expected, rel_tol=1e-9, abs_tol=1e-300)


def _in_range(curve: Curve) -> bool:
    if isinstance(curve, Covering):
        sizes = [curve.shift, curve.norm, *(size for term in curve.terms for size in term)]
        return all(0 <= size < math.inf for size in sizes)
    return 0 <= curve.exponent <= 0.5 and curve.shift >= 0 and not math.isnan(curve.log2_scale)


def _damaged(cause: str) -> MagicBoundsError:
    """Give the error for a stored report that cannot be trusted."""
    return MagicBoundsError(
        f"The stored report is damaged: {cause}. Restore it, or analyse the circuit again."
    )


def plain(value: Any) -> Any:
    """Give a record as the dictionaries, lists, strings and numbers of strict JSON."""
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else str(float(value))
    if isinstance(value, int):
        return value if abs(value) <= 2**53 else str(value)
    if isinstance(value, tuple | list):
        if value and type(value[0]) in (str, int):  # names and positions, of which there are many
            return list(value)
        return [plain(item) for item in value]
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, msgspec.Struct):
        return plain(msgspec.to_builtins(value))
    if is_dataclass(value):
        return {f.name: plain(getattr(value, f.name)) for f in fields(value) if f.compare}
    return value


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
