import itertools
import random

import pytest

from qiskit_magic_bounds.lie.classify import components as module
from qiskit_magic_bounds.lie.classify.components import StringAlgebra, classify
from qiskit_magic_bounds.pauli.arrays import anticommutation
from qiskit_magic_bounds.pauli.strings import from_label, to_label
from tests.lie.oracle import enumerate_strings, product


def random_labels(rng):
    n = rng.randint(1, 5)
    if rng.random() < 0.3:  # Majorana pairs, some with a Z on a spare qubit
        modes = ["Z" * j + letter + "I" * (n - j - 1) for j in range(n) for letter in "XY"]
        return [
            product(*rng.sample(modes, 2))[0] + rng.choice("IIIIZ")
            for _ in range(rng.randint(1, 12))
        ]
    letters = rng.choice(["IXYZ", "IIIXYZ", "IIIIZZX", "IZZIZIZIY"])
    return ["".join(rng.choices(letters, k=n)) for _ in range(rng.randint(1, 12))]


@pytest.mark.parametrize("many", [0, 2**15])
def test_components_agree_with_enumeration(many, monkeypatch):
    monkeypatch.setattr(module, "_MANY", many)
    rng = random.Random(0)
    families = set()
    for _ in range(700):
        labels = random_labels(rng)
        components = classify(map(from_label, labels))
        members = [[to_label(s, len(labels[0])) for s in c.strings] for c in components]
        assert sorted(itertools.chain(*members)) == sorted({s for s in labels if s.strip("I")})
        assert [c.dimension for c in components] == [len(enumerate_strings(m)) for m in members]
        for a, b in itertools.combinations(members, 2):
            assert not any(product(p, q)[1] % 2 for p in a for q in b)
        families |= {(c.family, c.free_fermion) for c in components}
    assert families == {("u", False), ("so", True), ("so", False), ("su", False), ("sp", False)}


@pytest.mark.parametrize("many", [0, 2**15])
@pytest.mark.parametrize("chunk", [2, 3, 256])
def test_batches_agree_with_enumeration_whatever_the_chunk(chunk, many, monkeypatch):
    monkeypatch.setattr(module, "_LEAST_CHUNK", chunk)
    monkeypatch.setattr(module, "_LARGEST_CHUNK", chunk)
    monkeypatch.setattr(module, "_MANY", many)
    rng = random.Random(chunk)
    for _ in range(200):
        labels = random_labels(rng)
        cuts = [0, *sorted(rng.choices(range(len(labels)), k=3)), len(labels)]
        batches = [map(from_label, labels[a:b]) for a, b in itertools.pairwise(cuts)]
        expected = [len(enumerate_strings(labels[:cut])) for cut in cuts[1:]]
        assert StringAlgebra(batches).dimensions == expected


@pytest.mark.parametrize("n", [3, 8, 64, 65, 300])
def test_anticommutation_of_many_strings(n):
    rng = random.Random(n)
    rows, columns = (["".join(rng.choices("IXYZ", k=n)) for _ in range(k)] for k in (9, 70))
    found = anticommutation([*map(from_label, rows)], [*map(from_label, columns)])
    assert found == [sum(product(a, b)[1] % 2 << j for j, b in enumerate(columns)) for a in rows]


def test_many_real_strings_stay_orthogonal_until_a_complex_one_comes():
    n, rng = 12, random.Random(1)
    strings = [(rng.getrandbits(n), rng.getrandbits(n)) for _ in range(3000)]
    real = [(x, z) for x, z in strings if (x & z).bit_count() % 2]
    assert StringAlgebra([real, [(1, 0)]]).dimensions == [2**n * (2**n - 1) // 2, 4**n - 1]


@pytest.mark.parametrize("n", [60, 270])
def test_many_commuting_strings_and_one_that_meets_some(n):
    pairs = [(0, 1 << i | 1 << j) for i, j in itertools.combinations(range(n), 2)]
    star = 3 * 2 ** (n - 2)
    assert StringAlgebra([pairs, [(1, 0)]]).dimensions == [len(pairs), len(pairs) - n + 1 + star]
