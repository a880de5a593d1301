"""Which weights can change a network's outputs. Nothing here looks at the user's data."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from qiskit_magic_bounds.bounds.certificates.weight_prior import WeightCode, half_turn_folds
from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.ml.reading.qnn import Network
from qiskit_magic_bounds.model.reader import CircuitModel
from qiskit_magic_bounds.model.representation.angles import common_period, slopes_by_weight
from qiskit_magic_bounds.model.representation.dead_weights import dead_weights
from qiskit_magic_bounds.model.representation.gate_parts import Evolution, Rotation
from qiskit_magic_bounds.model.representation.normal_form import NormalForm
from qiskit_magic_bounds.pauli.strings import PauliString

_MOST_PARITIES = 10


def as_searched(network: Network, model: CircuitModel) -> tuple[NormalForm, list[PauliString]]:
    """Give the circuit and the strings, for the search for gates that affect no output."""
    readout = network.readout
    if not readout:
        return model.form, network.strings
    if len(readout.masks) <= _MOST_PARITIES:  # a sampler measures every product of its parities
        return model.form, [(0, z) for z in readout.products]
    # Without inputs only the light cone is searched, which is that of all the products too.
    return replace(model.form, has_inputs=False), network.strings


def live_weights(network: Network, model: CircuitModel) -> NDArray[np.bool_]:
    """Mark the weights that are not dead for every output, as a report finds them."""
    count = len(network.weights)
    return ~np.isin(np.arange(count), dead_weights(*as_searched(network, model), count))


def weight_code(network: Network, *, whole_cone: bool = False) -> WeightCode:
    """Give the code for a network's live weights, each in turns of its period if it has one.

    With ``whole_cone``, it leaves out only the weights outside the light cone.
    """
    periodic = np.ones(len(network.weights), bool)
    # A subclass's forward may do anything with the weights, and unread noise can bring any to life.
    opaque = network.rewritten or network.noise.unread
    try:
        model = network.noisy
    except MagicBoundsError:
        model, opaque = network.ideal, True
    measured = [model.form.frame.pull(string)[0] for string in network.strings]
    steps = model.form.ansatz if opaque else model.form.cone(measured)[0]
    in_cone = np.isin(np.arange(len(periodic)), [j for step in steps for j in step.weights])
    for step in steps:
        irregular = step.part.angle.nonlinear if isinstance(step.part, Rotation) else step.weights
        periodic[list(irregular)] = False
    angles = [step.part.angle for step in steps if isinstance(step.part, Rotation | Evolution)]
    units = np.full(len(periodic), 2 * math.pi)
    for weight, found in slopes_by_weight(angles).items():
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
