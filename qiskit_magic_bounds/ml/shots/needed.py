"""``shots_needed``, and the record that it returns."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike
from qiskit.providers import BackendV2

from qiskit_magic_bounds.bounds.sample_size import least_samples
from qiskit_magic_bounds.common.validation import as_float, check_count
from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.ml.acceleration.device import Device
from qiskit_magic_bounds.ml.acceleration.refusals import within_reach
from qiskit_magic_bounds.ml.models.kinds import adapt
from qiskit_magic_bounds.ml.models.machines import KernelMachine
from qiskit_magic_bounds.ml.reading.tables import Sample, in_column_order
from qiskit_magic_bounds.ml.reading.user_model import UserModel
from qiskit_magic_bounds.ml.shots.errors import of_machine, of_network
from qiskit_magic_bounds.quantity import Quantity
from qiskit_magic_bounds.report.display import axes as canvas
from qiskit_magic_bounds.report.display.tables import Printable, Section, Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_SHOTS = 2**28


def shots_needed(
    model: Any,
    X: ArrayLike,
    y: ArrayLike | None,
    *,
    tolerance: float = 0.01,
    backend: BackendV2 | None = None,
    weights: ArrayLike | None = None,
    seed: int = 0,
) -> ShotPlan:
    """Find the fewest shots with which a trained model predicts nearly as well as without noise.

    Where each shot is for one of two classes, the expected error is a sum of binomial tails, and
    exact. Otherwise it is estimated from drawn shots, and must pass by two standard errors.
    The search is a bisection. Where the error does not fall steadily, fewer shots may pass too.

    Args:
        model: A fitted model on a network or a kernel, as :func:`certify` takes it. Its primitive's
            noise model counts, and its primitive's shots do not.
        X: The rows to predict.
        y: Their labels.
        tolerance: The most by which shots may raise the error rate; for a regressor, the mean
            squared error, as a share of the labels' variance.
        backend: A device. The circuit is routed for it, and has its noise in place of the
            primitive's. Nothing runs on it.
        weights: The trained weights; by default the model's.
        seed: The seed of the draws and of the routing.

    Returns:
        The number of shots, and the error at others.

    Raises:
        MagicBoundsError: If the model is unfitted, cannot be simulated, or does not fit the data.

    A qubit that shows the right class in three shots of four errs in 0.9% of the votes of 19:

    >>> import numpy as np
    >>> from qiskit.circuit import Parameter, QuantumCircuit
    >>> from qiskit_machine_learning.neural_networks import EstimatorQNN
    >>> circuit, x, w = QuantumCircuit(1), Parameter("x"), Parameter("w")
    >>> _ = circuit.ry(x, 0), circuit.ry(w, 0)
    >>> qnn = EstimatorQNN(circuit=circuit, input_params=[x], weight_params=[w])
    >>> shots_needed(qnn, [[np.pi / 3], [2 * np.pi / 3]], [1, -1], weights=[0]).shots
    19
    """
    if not as_float(tolerance) > 0:
        raise MagicBoundsError(f"tolerance={tolerance!r}: pass a number above 0.")
    seed = check_count("seed", seed, least=0)
    device = None if backend is None else Device(backend, seed)
    X = in_column_order(X, getattr(model, "feature_names_in_", None), "X", "the fitted model")
    given = Sample.read(X, y)
    part = adapt(model).quantum_part(given)
    inner, sample = part.adapter, part.sample
    assert sample is not None
    if sample.y is not given.y:
        raise MagicBoundsError(
            "The model scales its labels, so its errors would be in other units than y. Pass its "
            "regressor_, with the scaled labels."
        )
    with within_reach(inner.model):
        if isinstance(inner, KernelMachine):
            errors = of_machine(inner, sample, device, seed)
        elif isinstance(inner, UserModel):
            errors = of_network(inner, sample, inner.trained_weights(weights), device, seed)
        else:
            raise MagicBoundsError(
                f"The {type(inner.model).__name__} takes no shots that we can follow. Pass a model "
                "on one quantum network or kernel."
            )
    error_at, allowed = cache(errors.at), errors.limit + as_float(tolerance) * errors.unit

    def is_enough(shots: int) -> bool:
        if shots > _MOST_SHOTS:
            return True
        found = error_at(shots)
        return found.value + 2 * (found.error or 0.0) <= allowed

    # An even number of shots can tie, so the error falls smoothly only along each parity.
    odd = least_samples(lambda pairs: is_enough(2 * pairs - 1)) or _MOST_SHOTS
    even = least_samples(lambda pairs: is_enough(2 * pairs)) or _MOST_SHOTS
    shots = min(2 * odd - 1, 2 * even)
    if shots > _MOST_SHOTS:
        raise MagicBoundsError(
            f"Even {_MOST_SHOTS:,} shots are too few, since some outputs all but tie. Raise "
            "tolerance, or train the model further."
        )
    counts = sorted({shots, *(2**k for k in range(max(11, shots.bit_length() + 2)))})
    curve = {count: error_at(count) for count in counts if count <= _MOST_SHOTS}
    return ShotPlan(shots, curve, errors.limit, allowed, errors.circuits, errors.seconds)


@dataclass(frozen=True, eq=False, repr=False)
class ShotPlan(Printable):
    """The shots that a model needs on some rows. It prints as a summary and a table.

    Attributes:
        shots: The fewest shots of each circuit at which the expected error is at most ``allowed``.
        errors: The expected error at that number, and at powers of two.
        without_shot_noise: The exact error with unlimited shots, and with any device's noise.
        allowed: That error, plus the tolerance.
        circuits: The number of circuits that run for all rows.
        seconds_per_shot: With a backend, the length of a circuit plus the delay before the next.
    """

    shots: int
    errors: dict[int, Quantity]
    without_shot_noise: float
    allowed: float
    circuits: int
    seconds_per_shot: float | None

    @property
    def seconds(self) -> float | None:
        """With a backend, an estimate of its time for all rows, without queueing and loading."""
        return self._seconds(self.shots)

    def _seconds(self, shots: int) -> float | None:
        return self.seconds_per_shot and self.seconds_per_shot * self.circuits * shots

    def rows(self) -> list[dict[str, Any]]:
        """Give a row of plain values for each number of shots, for ``pandas.DataFrame``.

        Returns:
            Dictionaries with ``shots``, the expected ``error``, its ``kind``, an estimate's
            ``standard_error``, and with a backend the estimated ``seconds``.
        """
        return [
            {
                "shots": shots,
                "error": error.value,
                "kind": error.kind,
                "standard_error": error.error,
                "seconds": self._seconds(shots),
            }
            for shots, error in self.errors.items()
        ]

    def plot(self, ax: Axes | None = None) -> Figure:
        """Draw the expected error against the shots.

        Args:
            ax: The axes to draw on; by default those of a new figure.

        Returns:
            The figure.
        """
        ax = canvas.axes(ax)
        [curve] = ax.plot(list(self.errors), [error.value for error in self.errors.values()], ".-")
        [ring] = ax.plot(self.shots, self.errors[self.shots].value, "ko", ms=11, mfc="none")
        band = ax.axhspan(self.without_shot_noise, self.allowed, color="C2", alpha=0.25)
        ax.set(xscale="log", xlabel="Shots of each circuit", ylabel="Error", ylim=(0, None))
        labels = "Expected error", f"{self.shots:,} shots", "Within the tolerance"
        canvas.legend(ax, list(zip((curve, ring, band), labels, strict=True)))
        return canvas.figure_of(ax)

    def __repr__(self) -> str:
        return f"<ShotPlan: {self.shots:,} shots>"

    def _blocks(self) -> list[Section]:
        summary = (
            f"{self.shots:,} shots of each circuit are enough: on these rows, the expected error "
            f"{self.errors[self.shots]}. Without shot noise it is {self.without_shot_noise:.4g}."
        )
        header = ["Shots", "Expected error"]
        cells = [[f"{shots:,}", str(error)] for shots, error in self.errors.items()]
        if self.seconds is not None:
            summary += (
                f" Both include the device's noise. The {self.circuits:,} circuits take about "
                f"{self.seconds:.3g} seconds there."
            )
            header.append("Seconds, estimated")
            for row, shots in zip(cells, self.errors, strict=True):
                row.append(f"{self._seconds(shots):.3g}")
        return [summary, Table(header, cells)]
