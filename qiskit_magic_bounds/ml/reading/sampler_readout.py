"""The way from a ``SamplerQNN``'s measured qubits to its outputs."""

from __future__ import annotations

import math
import numbers
import operator
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from qiskit.circuit import QuantumCircuit

from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.model.observable import final_positions
from qiskit_magic_bounds.pauli.matrices import walsh_hadamard
from qiskit_magic_bounds.pauli.strings import PauliSum, bits

#: The most measured qubits on all of whose outcomes ``interpret`` is called.
TABULATED_QUBITS = 16

#: In a table, an outcome that the network ignores, and one on which its ``forward`` raises.
DROPPED, OUTSIDE = -1, -2


@dataclass(frozen=True, eq=False)
class Readout:
    """Each output is the probability of some outcomes.

    Attributes:
        wires: For each bit of the integer that ``interpret`` gets, the wire that it reads, or
            ``None`` if it is always 0.
        intended: The same, had the network read each qubit as it was written.
        masks: Disjoint sets of wires. The outputs depend only on the parity of each.
        table: The output to which each value of those parities counts.
        num_outputs: The number of outputs.
        pooled: Whether ``forward`` gives every row of a batch the average over the batch.
        tabulated: Whether ``interpret`` was called on every outcome, not on a sample of them.
    """

    wires: tuple[int | None, ...]
    intended: tuple[int | None, ...]
    masks: tuple[int, ...]
    table: NDArray[np.int64]
    num_outputs: int
    pooled: bool
    tabulated: bool

    @cached_property
    def reached(self) -> list[int]:
        """The outputs to which some outcome counts."""
        return np.unique(self.table[self.table >= 0]).tolist()

    def projector(self, output: int) -> PauliSum:
        """Give the observable whose expectation is one output."""
        return self.diagonal(1.0 * (self.table == output))

    def diagonal(self, values: Floats) -> PauliSum:
        """Give the observable that takes one of ``values`` for each entry of the table."""
        spectrum = walsh_hadamard(values)
        return {
            (0, self.products[j]): float(spectrum[j]) / len(spectrum)
            for j in np.flatnonzero(spectrum).tolist()
        }

    @cached_property
    def products(self) -> list[int]:
        """The wires of each product of the measured parities."""
        return _all_unions(self.masks)


def read_readout(qnn: Any, circuit: QuantumCircuit, *, packs_bits: bool) -> Readout:
    """Follow ``SamplerQNN._postprocess``.

    Args:
        qnn: The network.
        circuit: What it runs, with the measurements.
        packs_bits: Whether its sampler leaves unmeasured bits out of a register.
    """
    registers = [register for register in circuit.cregs if register.name == "meas"]
    source = _measured_wires(circuit)
    read = [source.get(bit) for register in registers or circuit.cregs for bit in register]
    if all(wire is None for wire in read):
        raise MagicBoundsError(
            "The SamplerQNN's circuit has classical bits, but measures nothing into those that the "
            "network reads. Add the measurements, or remove the classical registers."
        )
    if packs_bits:
        read = [wire for wire in read if wire is not None]
    positions = final_positions(circuit.layout)
    width = qnn.num_virtual_qubits
    padded = read + [None] * circuit.num_qubits
    wires = tuple(padded[j] for j in positions or range(width))
    # Measurements that were added after transpiling put each wire into the bit of its own number.
    by_wire = positions is None or all(w in (None, j) for j, w in enumerate(read))
    by_wire &= positions is None or set(positions) <= set(read)
    intended = wires if by_wire else tuple(padded[:width])
    dropping = {wire for wire in read[width:] if wire is not None and positions is None}

    shape = tuple(qnn.output_shape)
    index_of = partial(_output_index, qnn.interpret, shape)
    key_bits: dict[int, int] = dict.fromkeys(dropping, 0)
    for j, wire in enumerate(wires):
        if wire is not None:
            key_bits[wire] = key_bits.get(wire, 0) | 1 << j
    dropped = sum(1 << wire for wire in dropping)

    def output(outcome: int) -> int:
        return DROPPED if outcome & dropped else index_of(sum(key_bits[w] for w in bits(outcome)))

    measured = [1 << wire for wire in sorted(key_bits)]
    tabulated = len(measured) <= TABULATED_QUBITS
    masks, table = _tabulate(output, measured) if tabulated else _probe(output, measured)
    return Readout(wires, intended, masks, table, math.prod(shape), not registers, tabulated)


def _measured_wires(circuit: QuantumCircuit) -> dict[Any, int]:
    """Give the wire that each classical bit ends up holding."""
    source, last_gate, measured_at = {}, {}, {}
    for position, instruction in enumerate(circuit.data):
        if instruction.name == "measure":
            source[instruction.clbits[0]] = instruction.qubits[0]
            measured_at[instruction.clbits[0]] = position
        elif instruction.name not in ("barrier", "delay"):
            last_gate.update(dict.fromkeys(instruction.qubits, position))
            if instruction.clbits:
                raise MagicBoundsError(
                    f"The SamplerQNN's circuit uses classical bits inside '{instruction.name}'. "
                    "Put all measurements at the end of the circuit itself."
                )
    for bit, qubit in source.items():
        if last_gate.get(qubit, -1) > measured_at[bit]:
            raise MagicBoundsError(
                f"The SamplerQNN's circuit acts on qubit {circuit.find_bit(qubit).index} after "
                "measuring it. Copy the qubit to an ancilla with a CX, and measure that at the end."
            )
    return {bit: circuit.find_bit(qubit).index for bit, qubit in source.items()}


def _output_index(interpret: Callable[[int], Any], shape: tuple[int, ...], key: int) -> int:
    """Give the position among the flattened outputs to which ``interpret`` sends an outcome."""
    try:
        answer, index = interpret(key), 0
        parts = (answer,) if isinstance(answer, numbers.Integral) else answer
        for part, size in zip(map(operator.index, parts), shape, strict=True):
            if not -size <= part < size:
                return OUTSIDE
            index = index * size + part % size
    except Exception as error:
        raise MagicBoundsError(
            f"The network's interpret function fails on the outcome {key}: {error}. Make it "
            f"return an int, or a tuple with an int for each axis of the output shape {shape}."
        ) from error
    return index


def _all_unions(masks: Sequence[int]) -> list[int]:
    unions = [0]
    for mask in masks:
        unions += [union | mask for union in unions]
    return unions


def _tabulate(
    output: Callable[[int], int], wires: list[int]
) -> tuple[tuple[int, ...], NDArray[np.int64]]:
    """Tabulate over one-wire masks; drop those that do not matter, and join those of one parity."""
    table = np.array([output(outcome) for outcome in _all_unions(wires)], dtype=np.int64)
    index = np.arange(len(table))
    groups: dict[int, int] = {}
    for j, wire in enumerate(wires):
        flipped = table[index ^ 1 << j]
        if not np.array_equal(flipped, table):
            twin = next((k for k in groups if np.array_equal(flipped, table[index ^ 1 << k])), j)
            groups[twin] = groups.get(twin, 0) | wire
    return tuple(groups.values()), table[_all_unions([1 << j for j in groups])]


def _probe(
    output: Callable[[int], int], wires: list[int]
) -> tuple[tuple[int, ...], NDArray[np.int64]]:
    """Recognise a function of a few wires, or of one parity, from a sample of outcomes."""
    draw = random.Random(0).random
    probes = [sum(wire for wire in wires if draw() < (j % 17) / 16) for j in range(1020)]
    answers = list(map(output, probes))
    first = list(zip(probes, answers, strict=True))[:34]
    used = [wire for wire in wires if any(output(p ^ wire) != answer for p, answer in first)]
    if len(used) <= TABULATED_QUBITS:
        masks, table = _tabulate(output, used)
    else:
        masks, table = (sum(used),), np.array([output(0), output(used[0])])
    for probe, answer in zip(probes, answers, strict=True):
        if table[sum((probe & m).bit_count() % 2 << j for j, m in enumerate(masks))] != answer:
            raise MagicBoundsError(
                f"The network measures {len(wires)} qubits, and its interpret function is neither "
                f"a parity nor a function of at most {TABULATED_QUBITS} of them, so its outputs "
                "cannot be written as observables. Measure fewer qubits, or use an EstimatorQNN."
            )
    return masks, table
