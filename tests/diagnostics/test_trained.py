"""A trained circuit measures as the circuit that it was, and gets no Rademacher complexity."""

import numpy as np
import pytest
from qiskit.circuit.library import real_amplitudes, z_feature_map
from qiskit.quantum_info import Pauli

import qiskit_magic_bounds as package
from tests.diagnostics.oracles import diagnostics, entropy, state, uniform

FREE = z_feature_map(2, reps=1).compose(real_amplitudes(2, reps=1))
VALUES, DATA = [0.3, 2.0, -1.1, 4.0], uniform(0, 3, 2)
TRAINED = FREE.assign_parameters(dict(zip(FREE.parameters[2:], VALUES, strict=True)))


@pytest.mark.parametrize(
    "name",
    [
        "expressibility",
        "entangling_capability",
        "fisher_rank",
        "gradient_variance",
        "loss_variance",
    ],
)
def test_its_rotations_are_its_weights(name):
    results = (getattr(package, name)(circuit, data=DATA) for circuit in (TRAINED, FREE))
    for found, free in zip(*map(np.atleast_1d, results), strict=True):
        errors = np.hypot(found.error or 0, free.error or 0)
        assert found.value == pytest.approx(free.value, abs=4 * errors) and found.value > 0


def test_measures_at_one_point_take_its_own_angles():
    found = diagnostics(TRAINED, data=DATA, draws=50)
    assert not found.skipped and len(found.layers) == 2
    states = [state(TRAINED, row) for row in DATA]
    mean = np.mean([entropy(vector, 2) for vector in states])
    assert package.stabilizer_entropy(TRAINED, data=DATA).value == pytest.approx(mean)
    assert found.measures["stabilizer_entropy"].value == pytest.approx(mean)
    for series in (package.fourier_coefficients(TRAINED), found.measures["fourier_coefficients"]):
        values = np.exp(1j * DATA @ np.array(list(series)).T) @ list(series.values())
        assert values == pytest.approx([vector.expectation_value(Pauli("ZZ")) for vector in states])
    with pytest.raises(package.MagicBoundsError, match="data="):
        package.stabilizer_entropy(TRAINED)


def test_it_gets_no_rademacher_complexity():
    with pytest.raises(package.MagicBoundsError, match="trained circuit does not show"):
        package.estimate_rademacher(TRAINED, DATA)
    with pytest.raises(package.MagicBoundsError, match="trained circuit does not show"):
        package.analyze(TRAINED, data=DATA, estimate=True)
    with pytest.raises(package.MagicBoundsError, match="depend on the data"):
        package.magic_bound(TRAINED, 100)
