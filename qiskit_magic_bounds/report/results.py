"""The numbers in a report and in its layers, and the gaps and sample counts that follow."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from qiskit_magic_bounds.bounds.sample_size import Curve, generalisation_gap, least_samples
from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.common.validation import check_count, check_number
from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.lie.algebra import LieAlgebra
from qiskit_magic_bounds.lie.per_layer import LayerDimension
from qiskit_magic_bounds.model.reader import CircuitModel
from qiskit_magic_bounds.model.representation.angles import Angle
from qiskit_magic_bounds.model.representation.gate_parts import Evolution, Rotation
from qiskit_magic_bounds.model.representation.layers import Layer
from qiskit_magic_bounds.quantity import Kind, Quantity
from qiskit_magic_bounds.simulate.observable_magic import angle_evaluator


@dataclass(frozen=True)
class LayerRecord:
    """What one layer of the ansatz holds, with its magic and its algebra, in ``Report.layers``.

    The fields from ``weights`` on are ``None`` in a report that an earlier release stored.

    Attributes:
        magic: The (p, q) norm of its Pauli transfer matrix, exact or an upper bound.
        own: The dimension of the Lie algebra of its own generators, each conjugated by the fixed
            gates before it.
        cumulative: The same for all layers up to and including it.
        kind: Whether the two dimensions are ``"exact"`` or ``"upper"``.
        weights: The names of its weights, in the order of ``Report.weights``.
        qubits: The qubits of its non-Clifford gates.
        gates: The positions of its gates in the analysed circuit's ``data``.
        observable_magic: The sum of the sizes of the observable's Pauli coefficients, once it is
            carried back from the end through this layer. It is exact at given weights, and an
            upper bound over all weights or past the budget.
        pauli_terms: The number of those coefficients, likewise.
        qubit_magic: At given weights, a number for each of ``qubits``: the sum over its rotations
            of ``log₂(|cos θ| + |sin θ|)``. The qubits of a gate share its part equally, and an
            angle that holds an input counts as the most, ½.

    Two RY gates have two commuting generators, and a norm of at most ``√2`` each:

    >>> from qiskit.circuit.library import real_amplitudes
    >>> from qiskit_magic_bounds import analyze
    >>> layer = analyze(real_amplitudes(2)).layers[0]
    >>> layer.weights, str(layer.magic), layer.own, layer.kind
    (('θ[0]', 'θ[1]'), '≤ 2', 2, 'exact')
    """

    magic: Quantity
    own: int
    cumulative: int
    kind: Kind
    weights: tuple[str, ...] | None = None
    qubits: tuple[int, ...] | None = None
    gates: tuple[int, ...] | None = None
    observable_magic: Quantity | None = None
    pauli_terms: Quantity | None = None
    qubit_magic: tuple[float, ...] | None = None


def layer_records(
    model: CircuitModel,
    values: Floats | None,
    norms: Sequence[Quantity],
    dimensions: Sequence[LayerDimension],
    seen: Sequence[tuple[Quantity, Quantity]],
) -> tuple[LayerRecord, ...]:
    """Gather each layer's measures. ``seen`` has the observable's magic and its terms."""
    names = [weight.name for weight in model.parameters.weights]
    value = None if values is None else angle_evaluator(model.parameters, values)
    records = []
    for layer, contents, norm, size, (magic, terms) in zip(
        model.written_layers, model.layer_contents, norms, dimensions, seen, strict=True
    ):
        records.append(
            LayerRecord(
                magic=norm,
                own=size.own,
                cumulative=size.cumulative,
                kind=size.kind,
                weights=tuple(names[position] for position in contents.weights),
                qubits=contents.qubits,
                gates=contents.gates,
                observable_magic=magic,
                pauli_terms=terms,
                qubit_magic=None if value is None else _by_qubit(layer, contents.qubits, value),
            )
        )
    return tuple(records)


def _by_qubit(
    layer: Layer, qubits: Sequence[int], value: Callable[[Angle], float]
) -> tuple[float, ...]:
    totals = dict.fromkeys(qubits, 0.0)
    for gate in layer:
        bits = 0.0
        for part in gate.parts:
            if isinstance(part, Rotation | Evolution) and not gate.noise:
                # An evolution counts as one step of its product formula.
                for factor in part.terms.values() if isinstance(part, Evolution) else [1.0]:
                    turn = math.pi / 4 if part.angle.inputs else factor * value(part.angle)
                    bits += math.log2(abs(math.cos(turn)) + abs(math.sin(turn)))
        for qubit in gate.qubits if bits else ():
            totals[qubit] += bits / len(gate.qubits)
    return tuple(totals.values())


@dataclass(frozen=True, repr=False)
class Results:
    """The fields of a ``Report``, which describes them, and adds printing and storing."""

    name: str
    num_qubits: int
    inputs: tuple[str, ...]
    weights: tuple[str, ...]
    num_samples: int | None
    p: float
    q: float
    unital: bool
    delta: float
    layers: tuple[LayerRecord, ...]
    magic: Quantity
    dla: LieAlgebra
    bounds: dict[str, Quantity]
    skipped: dict[str, str]
    curves: dict[str, tuple[Curve, ...]]
    failure: float
    estimate: Quantity | None
    assumptions: tuple[str, ...]
    stage: str | None = None
    dead_weights: tuple[int, ...] | None = None
    has_data: bool | None = None
    trained: bool = False
    ansatz_qubits: int | None = None
    observable_magic: Quantity | None = None

    @property
    def best_name(self) -> str:
        """The name of the least bound."""
        return min(self.bounds, key=lambda name: (self.bounds[name].log2, name != "trivial"))

    @property
    def best(self) -> Quantity:
        """The least upper bound on the Rademacher complexity in ``bounds``."""
        return self.bounds[self.best_name]

    @property
    def vacuous(self) -> bool:
        """Whether no bound is below the trivial one, ``‖O‖``; ``skipped`` may say why."""
        return self.best_name == "trivial"

    def bounds_at(self, num_samples: int) -> dict[str, Quantity]:
        """Give the bounds on the Rademacher complexity for another number of samples.

        Args:
            num_samples: The number of samples.

        Returns:
            Upper bounds by name, which hold for any data. Those that need the data are left out.

        >>> from qiskit.circuit.library import real_amplitudes
        >>> from qiskit_magic_bounds import analyze
        >>> print(analyze(real_amplitudes(2)).bounds_at(30_000)["orbit"])  # √(3/30000)
        ≤ 0.01
        """
        count = check_count("num_samples", num_samples, least=1)
        return {"trivial": self.bounds["trivial"]} | {
            name: min((curve.at(count) for curve in curves), key=lambda bound: bound.log2)
            for name, curves in self.curves.items()
        }

    def gap(
        self, num_samples: int | None = None, *, lipschitz: float = 1, loss_range: float = 1
    ) -> Quantity:
        """Bound true risk minus training risk, for all weights, with probability ``1 − delta``.

        For ``m`` independent samples the bound is
        ``2·lipschitz·R + k·loss_range·√(ln(1/delta)/(2m))``, and at most ``loss_range``. If ``R``
        is the best bound on the Rademacher complexity that holds for any data, ``k`` is 1. If it is
        the best for the report's data, ``k`` is 2. A report with data gives the lesser of the two,
        and shares ``delta`` between them and ``failure``.

        Args:
            num_samples: The number of training samples; by default the report's. For any other
                number, only the bounds that do not need the data are used.
            lipschitz: The Lipschitz constant of the loss in the model's value.
            loss_range: The loss lies between 0 and this.

        Returns:
            An upper bound on the generalisation gap.

        >>> from qiskit.circuit.library import real_amplitudes
        >>> from qiskit_magic_bounds import analyze
        >>> print(analyze(real_amplitudes(2)).gap(30_000))  # 2·0.01 + √(ln 20/60000)
        ≤ 0.02707
        """
        if num_samples is None and self.num_samples is None:
            raise MagicBoundsError("The report has no number of samples. Pass it: gap(1000).")
        count = self.num_samples if num_samples is None else num_samples
        return self._gap(count, lipschitz, loss_range, own=count == self.num_samples)

    def samples_needed(self, gap: float, *, lipschitz: float = 1, loss_range: float = 1) -> int:
        """Give the least number of samples for which :meth:`gap` is at most ``gap`` on any data.

        Args:
            gap: The generalisation gap to guarantee.
            lipschitz: The Lipschitz constant of the loss in the model's value.
            loss_range: The loss lies between 0 and this.

        Returns:
            A count that is enough, and so an upper bound on what the model really needs.

        Raises:
            MagicBoundsError: If no bound reaches that gap without the data.

        >>> from qiskit.circuit.library import real_amplitudes
        >>> from qiskit_magic_bounds import analyze
        >>> analyze(real_amplitudes(2)).samples_needed(0.1)  # (2·√3 + √(ln 20/2))²/0.1²
        2198
        """
        target = check_number("gap", gap)
        needed = least_samples(
            lambda count: self._gap(count, lipschitz, loss_range, own=False).value <= target
        )
        if needed is None:
            reason = self.skipped.get("parameter_covering", "each one here depends on the data")
            raise MagicBoundsError(f"No bound guarantees a gap of {gap} on all data: {reason}.")
        return needed

    def _gap(
        self, num_samples: int | None, lipschitz: float, loss_range: float, *, own: bool
    ) -> Quantity:
        count = check_count("num_samples", num_samples, least=1)
        gap = partial(
            generalisation_gap,
            num_samples=count,
            lipschitz=check_number("lipschitz", lipschitz),
            loss_range=check_number("loss_range", loss_range),
        )
        for_any = min(map(float, self.bounds_at(count).values()))
        if not own:
            return gap(for_any, delta=self.delta, any_sample=True)
        if self.has_data is False and not self.failure:
            return gap(self.best.value, delta=self.delta, any_sample=True)
        # ``delta`` has to be divided without looking at the rows, and ``failure`` can depend on
        # them. So set a fixed allowance aside, and use the data's bound only if ``failure`` fits.
        allowance, share = min(self.delta / 2, max(self.delta / 100, 1e-5)), self.delta / 20
        for_these = self.best.value if self.failure <= allowance else for_any
        return min(
            gap(for_any, delta=share, any_sample=True),
            gap(for_these, delta=self.delta - share - allowance),
            key=float,
        )
