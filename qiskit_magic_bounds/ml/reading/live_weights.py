"""Which weights can change a network's outputs. Nothing here looks at the user's data."""

from __future__ import annotations

import math
from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

from qiskit_magic_bounds.bounds.certificates.weight_prior import WeightCode, half_turn_folds
from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.ml.reading.qnn import Network
from qiskit_magic_bounds.model.reader import CircuitModel
from qiskit_magic_bounds.model.representation.angles import common_period
from qiskit_magic_bounds.model.representation.clifford_frame import Step
from qiskit_magic_bounds.model.representation.dead_weights import acting_steps
from qiskit_magic_bounds.model.representation.gate_parts import Evolution, Rotation
from qiskit_magic_bounds.model.representation.light_cones import string_cone

_MOST_PARITIES = 10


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
    """Mark the weights that are not dead for every output, as a report finds them."""
    live = np.zeros(len(network.weights), bool)
    for step in steps_that_act(network, model):
        if isinstance(step.part, Rotation | Evolution):
            live[list(step.part.angle.weights)] = True
    return live


def weight_code(network: Network, *, whole_cone: bool = False) -> WeightCode:
    """Give the code for a network's live weights, each in turns of its period if it has one.

    With ``whole_cone``, it leaves out only the weights outside the light cone.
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
    live = np.flatnonzero(in_cone if whole_cone else live_weights(network, model))
    position = {weight: j for j, weight in enumerate(live.tolist())}
    # Noise such as damping is not symmetric under Pauli strings.
    folds = () if network.noise.model else half_turn_folds(steps, measured, position)
    return WeightCode(live, units[live], periodic[live], len(units), folds)
