"""Which weights can change a network's outputs. Nothing here looks at the user's data."""

from __future__ import annotations

import math
from collections import defaultdict
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from qiskit_magic_bounds.bounds.certificates.weight_prior import WeightCode, half_turn_folds
from qiskit_magic_bounds.common import costs
from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.ml.reading.qnn import Network
from qiskit_magic_bounds.model.reader import CircuitModel
from qiskit_magic_bounds.model.representation.angles import common_period
from qiskit_magic_bounds.model.representation.clifford_frame import Step
from qiskit_magic_bounds.model.representation.dead_weights import acting_steps
from qiskit_magic_bounds.model.representation.gate_parts import Evolution, Rotation
from qiskit_magic_bounds.model.representation.light_cones import string_cone
from qiskit_magic_bounds.pauli.strings import PauliSum
from qiskit_magic_bounds.simulate.trotter import evolution_semantics

_DRAWS, _MOST_PARITIES = 6, 10


def steps_that_act(network: Network, model: CircuitModel) -> list[Step]:
    """Give some steps, such that no output depends on the angle of any other."""
    form, readout = model.form, network.readout
    if not readout:
        return acting_steps(form, network.strings)
    if len(readout.masks) <= _MOST_PARITIES:  # a sampler measures every product of its parities
        return acting_steps(form, [(0, z) for z in readout.products])
    measured = [form.frame.pull(string)[0] for string in network.strings]
    return string_cone([*form.encoding, *form.ansatz], measured)[0]


def live_weights(network: Network, model: CircuitModel) -> NDArray[np.bool_]:
    """Mark the weights, in the network's order, that are not dead for every output.

    A weight is dead if the circuit's structure shows it, as in a report. Where the circuit can be
    simulated, so is one whose derivative vanishes at random inputs and weights: the outputs are
    analytic, so it then vanishes everywhere.
    """
    live = np.zeros(len(network.weights), bool)
    unsure = np.zeros(len(network.weights), bool)
    for step in steps_that_act(network, model):
        if isinstance(step.part, Rotation | Evolution):
            live[list(step.part.angle.weights)] = True
            unsure[list(step.part.angle.nonlinear)] = True
    one_way = len(evolution_semantics([*model.form.encoding, *model.form.ansatz])) == 1
    if one_way and network.noise.model is None and (moving := _moving(network)) is not None:
        live &= moving | unsure
    return live


def _moving(network: Network) -> NDArray[np.bool_] | None:
    """Mark the weights that change a random mix of the outputs, if that can be computed."""
    rng = np.random.default_rng(0)
    mix = _mix(network, rng)
    size = math.fsum(map(abs, mix.values()))
    moving: NDArray[np.bool_] | None = None
    # Feature maps scale their inputs in many ways, and some are defined on (0, 1) only.
    for scale, least in ((1, 0.1), (30, 0.1), (1000, 0.1), (3, -0.9)):
        rows = scale * rng.uniform(least, 0.9, (_DRAWS, len(network.inputs)))
        weights = rng.uniform(-math.pi, math.pi, (_DRAWS, len(network.weights)))
        with suppress(MagicBoundsError):
            work = costs.CHECK["dead_weights"]
            simulator = network.simulator(rows, work, [mix], noiseless=True)
            if simulator is None or simulator.work(3 * _DRAWS) > work:
                return None
            _, slopes = simulator.weighted(weights, rng.normal(size=(_DRAWS, 1)), strict=False)
            found = ~(np.abs(slopes).max(axis=0) <= 1e-13 * size)
            moving = found if moving is None else moving | found
            if moving.all() or not network.inputs:
                break
    return moving


def _mix(network: Network, rng: np.random.Generator) -> PauliSum:
    if readout := network.readout:
        heights = rng.uniform(-1, 1, len(readout.reached))
        ranks = np.searchsorted(readout.reached, readout.table)
        return readout.diagonal(np.where(readout.table < 0, 0.0, np.append(heights, 0)[ranks]))
    mix: PauliSum = defaultdict(float)
    for output in range(network.num_outputs):
        terms = network.observable(output)
        factor = rng.uniform(1, 2) / max(map(abs, terms.values()), default=1.0)
        for string, value in terms.items():
            mix[string] += factor * value
    return dict(mix)


def weight_code(network: Network, *, proved: bool = False) -> WeightCode:
    """Give the code for a network's live weights, each in turns of its period if it has one.

    With ``proved``, it leaves out only the weights outside the light cone, and not those whose
    derivatives merely vanish at random points.
    """
    slopes: dict[int, list[float]] = defaultdict(list)
    periodic = np.ones(len(network.weights), bool)
    # A subclass's forward may do anything with the weights, and unread noise can bring any to life.
    opaque = network.rewritten or network.noise.unread
    try:
        model = network.noisy
    except MagicBoundsError:
        model, opaque = network.ideal, True
    measured = [model.form.frame.pull(string)[0] for string in network.strings]
    steps = model.form.ansatz if opaque else model.form.cone(measured)[0]
    in_cone = np.zeros(len(network.weights), bool)
    for step in steps:
        if isinstance(step.part, Rotation | Evolution):
            angle = step.part.angle
            in_cone[list(angle.weights)] = True
            irregular = angle.nonlinear if isinstance(step.part, Rotation) else angle.weights
            periodic[list(irregular)] = False
            for weight, slope in angle.slopes:
                slopes[weight].append(abs(slope))
    units = np.full(len(periodic), 2 * math.pi)
    for weight, found in slopes.items():
        period = common_period(found)
        periodic[weight] &= period * max(found) <= 2 * math.pi * 64
        units[weight] = period if periodic[weight] else 2 * math.pi / max(found)
    if opaque:
        periodic &= not network.rewritten
        return WeightCode(np.arange(len(units)), units, periodic, len(units))
    live = np.flatnonzero(in_cone if proved else live_weights(network, model))
    position = {weight: j for j, weight in enumerate(live.tolist())}
    # Noise such as damping is not symmetric under Pauli strings.
    folds = () if network.noise.model else half_turn_folds(steps, measured, position)
    return WeightCode(live, units[live], periodic[live], len(units), folds)
