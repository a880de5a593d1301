"""The routes for wide or many strings give what the plain definitions give."""

import random

import numpy as np
import pytest
from qiskit.circuit.random import random_clifford_circuit

from qiskit_magic_bounds.lie import classify
from qiskit_magic_bounds.lie.classify import StringAlgebra
from qiskit_magic_bounds.model.reader import read_circuit
from qiskit_magic_bounds.pauli.arrays import anticommutation
from qiskit_magic_bounds.pauli.matrices import matrix_entries
from qiskit_magic_bounds.pauli.span import Coordinates, Span
from qiskit_magic_bounds.pauli.strings import anticommute, to_sparse


def walk(rng, width, count, diagonal=0.0):
    """Strings that mostly differ from a recent one in a letter or two."""
    past = [(0, 0)] * 8
    for _ in range(count):
        x, z = past[-rng.choice([1, 1, 2, 4, 8])]
        if rng.random() < 0.05:
            x, z = 0, rng.getrandbits(width) if rng.random() < 0.5 else 0
        x ^= (rng.random() >= diagonal) << rng.randrange(width)
        z ^= 1 << rng.randrange(width)
        past.append((x, z))
        yield x, z


@pytest.mark.parametrize("seed", range(60))
def test_both_bases_give_one_algebra(seed, monkeypatch):
    rng = random.Random(seed)
    width = rng.choice([3, 4, 6, 40, 300])
    batches = [list(walk(rng, width, min(width, 40))) for _ in range(rng.choice([2, 3, 12]))]
    found = []
    for widest in (0, 1000):
        monkeypatch.setattr(classify, "WIDEST_IN_LISTS", widest)
        algebra = StringAlgebra(batches)
        shapes = sorted((part.family, part.size, part.copies) for part in algebra.components())
        found.append((algebra.dimensions, shapes))
    assert found[0] == found[1]


def test_anticommutation_of_strings_that_change_slowly():
    strings = list(walk(random.Random(0), 1200, 500))
    expected = [sum(anticommute(a, b) << j for j, b in enumerate(strings)) for a in strings]
    assert anticommutation(strings, strings) == expected


@pytest.mark.parametrize("diagonal", [0.5, 0.99, 1])
def test_a_long_span(diagonal):
    rng, span, plain, answers = random.Random(1), Span(), Coordinates([]), set()
    questions = walk(rng, 500, 900, 0.95)
    for string, question in zip(walk(rng, 500, 900, diagonal), questions, strict=True):
        assert span.add(string) == bool(plain.add(string[0] << 500 | string[1])[0])
        commutes = not any(anticommute(question, other) for other in span.basis)
        assert span.commutes(question) == commutes
        answers.add(commutes)
    assert answers == {True, False}


def test_a_long_sum_is_pulled_as_its_strings_are():
    rng = random.Random(2)
    frame = read_circuit(random_clifford_circuit(63, 600, seed=0)).form.frame
    terms = {(rng.getrandbits(63), rng.getrandbits(63)): rng.random() for _ in range(200)}
    pulled = [(*frame.pull(string), value) for string, value in terms.items()]
    assert frame.pull_sum(terms) == {string: sign * value for string, sign, value in pulled}


def test_matrix_entries():
    rng = random.Random(3)
    terms = {(rng.getrandbits(4), rng.getrandbits(4)): rng.random() for _ in range(50)}
    rows, columns, values = matrix_entries(terms, 4)
    matrix = np.zeros((16, 16), complex)
    matrix[rows, columns] = values
    assert np.allclose(matrix, to_sparse(terms, 4).to_matrix())
