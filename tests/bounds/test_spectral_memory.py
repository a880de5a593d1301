"""``spectral`` on observables with very many terms, and in a process that is short of memory."""

import tracemalloc

import numpy as np
import pytest
from qiskit.circuit.library import real_amplitudes, z_feature_map
from qiskit.quantum_info import random_hermitian

from qiskit_magic_bounds import MagicBoundsError, analyze
from qiskit_magic_bounds.bounds.shared.cones import whole_cone
from qiskit_magic_bounds.bounds.shared.signed_samples import signed_samples
from qiskit_magic_bounds.bounds.spectral import cuts
from qiskit_magic_bounds.bounds.spectral.methods import PerDrawBound
from qiskit_magic_bounds.common import budget
from tests.bounds.suprema import pose, uniform


def model(width):
    return z_feature_map(width, reps=1).compose(real_amplitudes(width, reps=1))


def test_long_rows_of_sums_are_taken_a_few_at_a_time():
    sums = np.broadcast_to(np.arange(256.0)[:, None], (256, 2**16))
    method = PerDrawBound("copying", 1.0, lambda some: some.copy().mean(axis=1))
    tracemalloc.start()
    try:
        bounds, peak = method(sums), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert np.array_equal(bounds[0], np.arange(256)) and peak < sums.size


def test_no_cut_is_sought_for_a_dense_observable(monkeypatch):
    monkeypatch.setattr(cuts, "_search", None)
    problem = pose(model(6), random_hermitian(64, seed=1), data=uniform(5, 6))
    cone, columns = whole_cone(problem), signed_samples(problem).columns
    assert cuts.free_rotations(cone.steps) and cuts.find_cuts(cone, columns, 1e9) == (None, None)


def test_where_the_draws_would_not_fit_the_bound_is_looser(monkeypatch):
    full = analyze(model(3), data=uniform(40, 3)).bounds["spectral"].value
    monkeypatch.setattr(budget, "MAX_NUMBERS", 1000)
    report = analyze(model(3), data=uniform(40, 3))
    assert full < report.bounds["spectral"].value < 1
    assert not any("budget=" in note for note in report.assumptions)


def test_without_memory_for_the_draws_the_call_is_refused(monkeypatch):
    def out_of_memory(*_):
        raise MemoryError

    monkeypatch.setattr(PerDrawBound, "__call__", out_of_memory)
    with pytest.raises(MagicBoundsError, match="too little memory"):
        analyze(model(3), data=uniform(40, 3))
