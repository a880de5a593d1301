"""State vectors of deep and wide circuits, with many rotations in each pass over the memory.

On the real parts of the amplitudes followed by their imaginary parts, ``−i·P`` maps the component
``i`` to ``i ^ x`` with the sign ``±(−1)^|z & i|``, for two masks. So a rotation about any Pauli
string needs no table of indices, and Clifford gates, which only change the masks, cost nothing.

A *pass* applies three rotations, or up to 30 diagonal ones. A *sweep* is a run of passes that mix
components only within *tiles*. Each tile stays in the cache for the whole sweep, and the tiles are
independent, so that threads can share one vector.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial, reduce
from itertools import accumulate, groupby
from operator import or_, xor

import numpy as np

from qiskit_magic_bounds.common import costs
from qiskit_magic_bounds.common.budget import chunks
from qiskit_magic_bounds.common.jit import on_all_cores
from qiskit_magic_bounds.common.types import Floats, Indices
from qiskit_magic_bounds.model.parameters import Parameters
from qiskit_magic_bounds.model.representation.angles import Angle
from qiskit_magic_bounds.model.representation.clifford_frame import Step
from qiskit_magic_bounds.model.representation.gate_parts import Rotation
from qiskit_magic_bounds.pauli.span import Echelon
from qiskit_magic_bounds.pauli.strings import IDENTITY, PauliString, bits
from qiskit_magic_bounds.simulate.backends.dense import Backward, DenseEngine, Slot, vectors
from qiskit_magic_bounds.simulate.backends.engines import Start
from qiskit_magic_bounds.simulate.backends.program import loops
from qiskit_magic_bounds.simulate.backends.readout import Measurement
from qiskit_magic_bounds.simulate.binding import Batch, Binding

#: A rotation about a Pauli string, by an angle times a factor.
Turn = tuple[PauliString, Angle, float]
#: The masks and the angles of the rotations of one pass.
Pass = list[tuple[PauliString, Slot]]

# The most diagonal rotations in a pass, and the rows of the table that those need.
_MOST_PHASES, _TABLE_ROWS = 30, 576
# A tile has 2^12 cache lines, so that one of the state and one of the adjoint take 512 kB. It holds
# the 2^3 neighbours of each line, which memory delivers far faster than scattered lines.
_TILE_BITS, _NEIGHBOUR_BITS = 12, 3
# Rotations change places only within this many steps, which keeps the planning linear.
_WINDOW = 2048
# With more rotations about X strings in a row than this for each qubit, a change of basis pays.
_LONG_RUN = 4
# The work of a pass for one component, and of a diagonal rotation in it.
_PASS_WORK, _PHASE_WORK = 0.1, 0.006


class FusedEngine(DenseEngine):
    """Rotations of a state vector.

    Args:
        parameters: The circuit's inputs and weights.
        steps: The rotations, placed on a register.
        width: The register's width, at least 6.
        measurement: The outputs. With ``None``, they are the components of the final vector.
        start: Gives the first vector of each sample. By default it is ``|0…0⟩``.
        inputs: Whether derivatives in the inputs will be asked for.
    """

    def __init__(
        self,
        parameters: Parameters,
        steps: Sequence[Step],
        width: int,
        measurement: Measurement | None,
        start: Start | None = None,
        *,
        inputs: bool = False,
    ) -> None:
        self._width, self._measurement, self._start = width, measurement, start
        given = list(_turns(steps, width))
        passes = [p for some in chunks(len(given), _WINDOW) for p in _passes(given[some], width)]
        passes = passes or [_padded([])]
        turns = [turn for own in passes for turn in own]
        super().__init__(parameters, [slot for _, slot in turns])
        self._masks = np.array([masks for masks, _ in turns], np.int64)
        # Where every amplitude stays real, the imaginary parts are left out.
        real = measurement is not None and start is None and self._masks[:, 0].max() >> width == 0
        self.size = 1 << width if real else 2 << width
        self.memory = 3 * self.size  # the final vector, a copy to undo, and the adjoint
        live = self.size // 8 - 1 if start else 2**_NEIGHBOUR_BITS - 1
        self._plan(passes, live)
        # The walk back ends at the first pass that has a derivative.
        first = next((j for j, own in enumerate(passes) if _varies(own, inputs)), len(passes))
        self._sweeps_back = self._sweeps[self._sweeps[:, 1] > first][::-1].copy()
        self._sweeps_back[-1:, 0] = first
        self.num_outputs = self.size if measurement is None else measurement.num_outputs
        self.kept = self.size if start else 0
        reading = 1.0 if measurement is None else min(_reading_work(measurement))
        self.run_work += reading * self.size + 30 * len(turns)
        self.batch_work = 2 * costs.CALL_WORK

    def _plan(self, passes: Sequence[Pass], live: int) -> None:
        """Write the tables of ``run_sweeps``, and add up their work.

        A row of ``_sweeps`` has the first pass, the end, the bits that tell the tiles apart, and
        the number of tiles. A row of ``_passes`` has the first rotation, the end, the number of
        visits in a tile, and whether it is diagonal. From ``|0…0⟩``, a cache line is 0 unless its
        number has only ``live`` bits, which the passes add to.
        """
        sweeps, self.run_work = [], 0.0
        rows: list[tuple[int, ...]] = []
        repeats: list[int] = []
        self._jumps = np.zeros((len(passes), _TILE_BITS + 1, 2), np.int64)
        for group, tile, reached in _sweeps(passes, live):
            outer = reached & ~sum(1 << length - 1 for length in tile.rows)
            sweeps.append((len(rows), len(rows) + len(group), outer, 1 << outer.bit_count()))
            for own in group:
                jumps = _jumps(own, tile)
                self._jumps[len(rows), : len(jumps)] = jumps
                diagonal = own[0][0][0] == 1 << self._width  # it only mixes real and imaginary
                if diagonal:
                    times, work = 1, _PASS_WORK / 2 + _PHASE_WORK * len(own)
                else:  # a rotation within a line makes a pass load each line twice, and count it so
                    times = 2 ** (3 - len(_span(own).rows))
                    work = _PASS_WORK * times
                rows.append((len(repeats), len(repeats) + len(own), 2 ** len(jumps) // 2, diagonal))
                repeats += [times] * len(own)
                self.run_work += work * (8 << reached.bit_count())
        self._sweeps, self._passes = np.array(sweeps, np.int64), np.array(rows, np.int64)
        self._repeats = np.array(repeats, float)
        # The corners of each pass's cube: its rotations' masks in all combinations, in both orders.
        edges = self._masks[:, 0].take(self._passes[:, :1] + np.arange(3), mode="clip")
        chosen = np.arange(8)[:, None] >> np.arange(3) & 1
        self._corners = [
            np.bitwise_xor.reduce(edges[:, None, ::way] * chosen, 2) for way in (1, -1)
        ]

    def _forward(
        self, angles: Floats, binding: Binding, batch: Batch, shares: int
    ) -> tuple[Floats, Backward]:
        runs, tangents = len(angles), np.tan(angles)
        states = vectors(runs, self.size)
        if self._start:
            starts = binding.samples.cached(self._start)[batch[1]]
            states.reshape(-1, *starts.shape)[:] = starts
        else:
            states[:], states[:, 0] = 0, 1
        self._sweep(states, states, tangents, binding, shares)

        def backward(coefficients: Floats, last: bool) -> Floats:
            adjoints, undone = vectors(runs, self.size, 1), states
            adjoints[:] = 0
            self._reader(states, adjoints, coefficients, back=True)
            if not last:
                undone = vectors(runs, self.size)
                undone[:] = states
            return self._sweep(undone, adjoints, tangents, binding, shares) / self._repeats

        if self._measurement is None:
            return states, backward
        values = np.zeros((runs, self.num_outputs))
        self._reader(states, states, values, back=False)
        return values, backward

    def _sweep(
        self, states: Floats, adjoints: Floats, tangents: Floats, binding: Binding, shares: int
    ) -> Floats:
        """Apply all rotations; or with separate ``adjoints``, undo them and give their slopes."""
        back = adjoints is not states
        sweeps = self._sweeps_back if back else self._sweeps
        slopes = np.zeros((shares, *tangents.shape))
        tables = vectors(shares, 8 * _TABLE_ROWS, 2)
        loop = loops("dense_jit").run_sweeps
        circuit = self._corners[back], self._passes, self._jumps, self._masks

        def run(some: Indices, share: int) -> None:
            own = slopes[share], tables[share], back, share, shares
            loop(states, adjoints, tangents, *own, some, *circuit)

        if shares == 1 and self.run_work < costs.WORTH_COMPILING / 10:
            run(sweeps, 0)
        else:  # the threads meet after each sweep, and Ctrl-C gets its chance
            for sweep in self._watched(sweeps, binding, shares):
                list(on_all_cores(partial(run, sweep[None]), range(shares)))
        return np.asarray(slopes.sum(axis=0))

    @cached_property
    def _reader(self) -> Callable[..., None]:
        """The loop that reads the outputs, with the tables that it needs."""
        measurement, kernels = self._measurement, loops("dense_jit")
        assert measurement is not None
        by_entries, by_strings = _reading_work(measurement)
        if by_entries < by_strings:
            entries, heights = measurement.forms.entries, measurement.forms.heights
            used = entries[:, 1] < self.size
            return partial(kernels.read_entries, entries=entries[used], heights=heights[used])
        rows, values = [], []
        for output, terms in enumerate(measurement.sums):
            for string, value in terms.items():
                (x, z), sign = _on_reals(string, 0, self._width)
                if x < self.size:
                    rows.append((output, x, z))
                    values.append(sign * value)
        table = np.array(rows, np.int64).reshape(-1, 3)
        return partial(kernels.read_strings, terms=table, heights=np.array(values, float))


def _reading_work(measurement: Measurement) -> tuple[float, float]:
    """Give the work, for one component, of reading the outputs as forms and as Pauli strings."""
    by_entries = by_strings = math.inf
    if measurement.diagonal and measurement.has_forms:
        by_entries = 2.0 * measurement.entries
    if measurement.sums or not measurement.diagonal:  # outcomes have no strings
        by_strings = _PASS_WORK / 2 * sum(map(len, measurement.sums))
    return by_entries, by_strings


def _on_reals(string: PauliString, power: int, width: int) -> tuple[PauliString, int]:
    """Give the masks and the sign of ``i^power`` times a string, on real and imaginary parts."""
    x, z = string
    power += (x & z).bit_count()
    imaginary = (power & 1) << width
    return (x | imaginary, z | imaginary), 1 - (power & 2)


def _turns(steps: Sequence[Step], width: int) -> Iterator[Turn]:
    """Yield the rotations, with each long run about X strings in the basis where it is diagonal.

    The Clifford frame makes such runs of the phases behind Hadamard gates, as in a ZZ feature map.
    """
    turns = []
    for step in steps:
        assert isinstance(step.part, Rotation)
        if step.axes[0] != IDENTITY:  # that only gives a phase
            turns.append((step.axes[0], step.part.angle, step.signs[0]))
    ys, quarter = [(1 << qubit, 1 << qubit) for qubit in range(width)], Angle(math.pi / 2)
    for has_z, group in groupby(turns, key=lambda turn: turn[0][1] != 0):
        run = list(group)
        if has_z or len(run) <= _LONG_RUN * width:
            yield from run
        else:
            yield from ((y, quarter, -1) for y in ys)
            yield from (((0, x), angle, sign) for (x, _), angle, sign in run)
            yield from ((y, quarter, 1) for y in ys)


def _passes(turns: Sequence[Turn], width: int) -> Iterator[Pass]:
    """Order rotations into passes, and add up those about one axis that can meet.

    A rotation is ready once all earlier ones that anticommute with it are done. Diagonal ones wait
    until no other is ready, so that many of them come together.
    """
    x, z = np.array([axis for axis, _, _ in turns], np.int64).T
    odd = (np.bitwise_count(x[:, None] & z) & 1).astype(bool)
    blocks = np.triu(odd ^ odd.T)
    waiting = blocks.sum(axis=0)  # the earlier rotations that block each; -1 once it is done
    reals = [_on_reals(axis, 3, width) for axis, _, _ in turns]

    def take(first: int) -> tuple[PauliString, Slot]:
        slot = []
        for j in np.flatnonzero((waiting == 0) & (x == x[first]) & (z == z[first])).tolist():
            _, angle, sign = turns[j]
            slot.append((angle, reals[j][1] * sign / 2))
            waiting[:] -= blocks[j]
            waiting[j] = -1
        return reals[first][0], slot

    while (waiting == 0).any():
        own: Pass = []
        while len(own) < 3:
            ready, moves = np.flatnonzero((waiting == 0) & (x != 0)), _span(own)
            # A rotation that moves lines as the others do would make the pass twice as long.
            fitting = (j for j in ready if not own or moves.reduce(reals[j][0][0] >> 3)[0])
            if (chosen := next(fitting, None)) is None:
                break
            own.append(take(int(chosen)))
        if own:
            yield _padded(own)
            continue
        while len(own) < _MOST_PHASES and len(ready := np.flatnonzero((waiting == 0) & (x == 0))):
            own.append(take(int(ready[0])))
        yield own


def _padded(own: Pass) -> Pass:
    """Fill a pass up with rotations by 0 among neighbouring lines."""
    moves = _span(own)
    idle: Pass = [((8 << j, 8 << j), []) for j in range(_NEIGHBOUR_BITS) if moves.add(1 << j)[0]]
    return [*own, *idle][:3]


def _span(own: Pass) -> Echelon:
    """Give the span of the masks by which some rotations move from one cache line to another."""
    span = Echelon()
    for (x, _), _ in own:
        span.add(x >> 3)
    return span


def _varies(own: Pass, inputs: bool) -> bool:
    """Tell whether a pass has an angle whose derivative is wanted."""
    return any(a.trainable or (inputs and a.inputs) for _, slot in own for a, _ in slot)


def _jumps(own: Pass, tile: Echelon) -> Indices:
    """Give the jumps between the lines from which a pass covers a tile.

    Beside each is a mask of the rotations whose sign it changes.
    """
    covered, basis = _span(own), sorted(line for line, _ in tile.rows.values())
    jumps = np.array([*accumulate((line for line in basis if covered.add(line)[0]), xor), 0])
    odd = np.bitwise_count(jumps[:, None] & [z >> 3 for (_, z), _ in own]) & 1
    return np.column_stack((jumps, odd @ (1 << np.arange(len(own)))))


def _sweeps(passes: Sequence[Pass], live: int) -> Iterator[tuple[list[Pass], Echelon, int]]:
    """Yield the passes of each sweep, the span of its first tile, and the bits that are live."""
    position = 0
    while position < len(passes):
        group, tile = [], Echelon()
        live |= reduce(or_, [x >> 3 for (x, _), _ in passes[position]])
        for bit in range(_NEIGHBOUR_BITS):
            tile.add(1 << bit)
        while position < len(passes):
            lines = [x >> 3 for (x, _), _ in passes[position]]
            larger = Echelon()
            larger.rows.update(tile.rows)
            for line in lines:
                larger.add(line)
            if len(larger.rows) > _TILE_BITS or reduce(or_, lines) & ~live:
                break
            group.append(passes[position])
            tile, position = larger, position + 1
        for bit in bits(live):
            if len(tile.rows) < _TILE_BITS:
                tile.add(1 << bit)
        yield group, tile, live
