"""Dimensions and names that are known in closed form or from brute force."""

import itertools
from math import comb

import pytest
from qiskit.circuit.library import efficient_su2, real_amplitudes

from qiskit_magic_bounds import lie_algebra
from tests.lie.families import (
    bonds,
    chain,
    complete,
    equivariant,
    field,
    free_qaoa,
    label,
    qaoa,
    ring,
)
from tests.lie.oracle import enumerate_strings


def exact(thing):
    algebra = lie_algebra(thing)
    assert (algebra.kind, algebra.lower) == ("exact", algebra.dimension)
    return algebra.dimension


@pytest.mark.parametrize(
    ("ansatz", "n", "reps", "dimension"),
    [
        (real_amplitudes, 2, 3, 6),
        (real_amplitudes, 3, 1, 21),
        (real_amplitudes, 4, 3, 120),
        (real_amplitudes, 5, 5, 496),
        (efficient_su2, 2, 3, 15),
        (efficient_su2, 4, 1, 255),
        (efficient_su2, 6, 6, 4095),
    ],
)
def test_library_circuits(ansatz, n, reps, dimension):
    assert exact(ansatz(n, reps=reps)) == dimension


@pytest.mark.parametrize("n", [3, 4, 5, 8, 28, 31, 32, 33, 63, 64, 65])
def test_ising(n):
    assert exact(free_qaoa(n, chain(n))) == 2 * n * n - n
    assert exact(free_qaoa(n, ring(n))) == 4 * n * n - 2 * n
    assert exact(qaoa(n, chain(n))) == n * n
    assert exact(qaoa(n, ring(n))) == 3 * n - 1


@pytest.mark.parametrize("n", [3, 4, 5, 6, 9, 20, 30, 33])
def test_permutation_symmetric_families(n):
    assert 12 * exact(qaoa(n, complete(n))) == n**3 + 6 * n * n + (18 - n if n % 2 else 2 * n + 12)
    if n <= 20:
        assert exact(equivariant(n)) == comb(n + 3, 3) - n // 2


def test_qaoa_on_a_graph_with_one_symmetry():
    assert exact(qaoa(6, [(0, 1), (0, 4), (0, 5), (1, 2), (1, 3), (2, 4)])) == 470


def test_ising_chain_with_random_couplings():
    sums = [{s: 0.1 + (j * 0.754877) % 1 for j, s in enumerate(g)} for g in qaoa(16, chain(16))]
    assert lie_algebra(sums).name == "so(32)"


def test_free_qaoa():
    assert [exact(free_qaoa(n, complete(n))) for n in (4, 5)] == [126, 510]
    for (a, b), dimension in {(1, 3): 72, (2, 3): 255, (2, 4): 992, (3, 3): 1056}.items():
        assert exact(free_qaoa(a + b, itertools.product(range(a), range(a, a + b)))) == dimension


@pytest.mark.parametrize(("n", "on_ring", "on_complete"), [(3, 8, 8), (4, 12, 31), (5, 24, 123)])
def test_hopping(n, on_ring, on_complete):
    graphs = [bonds(n, graph(n), "XY") for graph in (chain, ring, complete)]
    assert [*map(exact, graphs)] == [n * (n - 1) // 2, on_ring, on_complete]
    with_z = [exact([*hops, *field(n, "Z")]) for hops in graphs]
    assert with_z == [n * n, 2 * n * n - 1, comb(2 * n, n) - n]


def test_heisenberg():
    assert [exact(bonds(n, chain(n), "XYZ")) for n in range(3, 8)] == [4, 12, 40, 129, 426]
    assert exact([s for terms in bonds(4, chain(4), "XYZ") for s in terms]) == 60


def test_scale_identity_and_repeats_do_not_count():
    cases = [[{"X": 1e-15}, "Z"], [{"I": 1, "X": 1}, "Z"], ["X", {"X": 2}], [], ["II"]]
    assert [*map(exact, cases)] == [3, 3, 1, 0, 0]


@pytest.mark.parametrize(
    ("generators", "name"),
    [
        (free_qaoa(8, chain(8)), "so(16)"),
        (free_qaoa(8, ring(8)), "2 so(16)"),
        (free_qaoa(4, complete(4)), "2 su(8)"),
        (qaoa(7, chain(7)), "u(1) + su(7)"),
        (qaoa(6, ring(6)), "2 u(1) + 5 su(2)"),
        (bonds(7, chain(7), "XY"), "so(7)"),
        (bonds(8, chain(8), "XY"), "so(8)"),
        (bonds(5, chain(5), "XYZ"), "u(1) + su(4) + su(5)"),
        (equivariant(4), "u(1) + su(3) + su(5)"),
        (equivariant(6), "u(1) + su(3) + su(5) + su(7)"),
        (qaoa(7, complete(7)), "2 u(1) + 2 su(2) + 2 su(3) + 2 su(4)"),
        (qaoa(24, ring(24)), "2 u(1) + 23 su(2)"),
        ([], "0"),
    ],
)
def test_names(generators, name):
    assert lie_algebra(generators).name == name


TWO_LOCAL = [a + b for a in "IXYZ" for b in "IXYZ"][1:]


@pytest.mark.parametrize("graph", [chain, ring])
def test_every_two_local_chain(graph):
    """Wiersema et al. put on each bond a subalgebra of su(4) that strings generate."""
    algebras = {frozenset(enumerate_strings([s])): (s,) for s in TWO_LOCAL}
    queue = list(algebras.values())
    for known in queue:
        for extra in TWO_LOCAL:
            closed = frozenset(enumerate_strings([*known, extra]))
            if closed not in algebras:
                algebras[closed] = (*known, extra)
                queue.append(algebras[closed])
    assert len(algebras) == 202
    for n, generators in itertools.product((3, 4), queue):
        labels = [label(n, letters, *edge) for letters in generators for edge in graph(n)]
        assert exact(labels) == len(enumerate_strings(labels))
