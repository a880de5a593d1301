import contextlib
import itertools
import pickle
import random
from pathlib import Path

import numpy as np
import pytest
from qiskit.quantum_info import DensityMatrix, SparsePauliOp, random_statevector

from qiskit_magic_bounds import LieAlgebra, MagicBoundsError, lie_algebra
from qiskit_magic_bounds.common.budget import Budget
from qiskit_magic_bounds.lie.classify import classify
from qiskit_magic_bounds.lie.structure.ideals import decompose, span_of
from tests.lie.families import (
    bonds,
    chain,
    equivariant,
    field,
    free_qaoa,
    label,
    qaoa,
    random_sums,
    ring,
)

CASES = [
    qaoa(4, ring(4)),
    free_qaoa(3, ring(3)),
    bonds(4, chain(4), "XYZ"),
    [{s: 2**0.5 * value for s, value in g.items()} for g in qaoa(3, chain(3))],
    [{"XXI": 0.37**0.5, "YYI": 0.37**0.5, "IXX": 1, "IYY": 1}, {"ZII": 1, "IZI": 0.2**0.5}],
    ["IIX", "IIZ", "IZI", {"XII": 1, "IZI": 2}],
]


def matrices(operators):
    return np.array([operator.to_matrix() for operator in operators])


@pytest.mark.parametrize("generators", CASES)
def test_structure_agrees_with_dense_matrices(generators):
    algebra = lie_algebra(generators)
    basis = matrices(algebra.basis())
    size = basis.shape[1]
    assert np.allclose(np.einsum("aij,bji->ab", basis, basis), size * np.eye(algebra.dimension))
    products = np.einsum("aij,bjk->abik", basis, basis)
    expected = 1j * np.einsum("abc,cik->abik", algebra.structure_constants(), basis)
    assert np.allclose(products - products.swapaxes(0, 1), expected)

    ideals = [matrices(algebra.basis(ideal)) for ideal in algebra.ideals()]
    assert sum(map(len, ideals)) == algebra.dimension
    for a, b in itertools.combinations(ideals, 2):
        assert np.allclose(a[:, None] @ b, b @ a[:, None])
    state = random_statevector(size, seed=0)
    rho = DensityMatrix(state).data
    purities = [np.sum(np.einsum("aij,ji->a", ideal, rho).real ** 2) / size for ideal in ideals]
    for thing in (state, DensityMatrix(state), SparsePauliOp.from_operator(rho, 1e-14, 1e-14)):
        assert algebra.purities(thing) == pytest.approx(purities)
    for terms in generators:
        norm = size * (1 if isinstance(terms, str) else sum(v * v for v in terms.values()))
        assert sum(algebra.purities(terms)) == pytest.approx(norm)


def test_random_algebras_split_into_simple_ideals():
    rng = random.Random(7)
    for _ in range(60):
        algebra = lie_algebra(random_sums(rng))
        assert sum(ideal.dimension for ideal in algebra.ideals()) == algebra.dimension
        for ideal in algebra.ideals():
            assert ideal.name.split()[-1] in algebra.name
            if 1 < ideal.dimension <= 15 and not ideal.is_centre:
                # Only in a simple algebra does one element's adjoint orbit span everything.
                basis = matrices(algebra.basis(ideal))
                span = basis[:1]
                for _ in range(3):
                    new = (basis[:, None] @ span - span @ basis[:, None]).reshape(-1, span[0].size)
                    _, values, rows = np.linalg.svd(new, full_matrices=False)
                    span = rows[values > 1e-8].reshape(-1, *span[0].shape)
                assert len(span) == ideal.dimension


@pytest.mark.parametrize("name", ["so(7)", "sp(4)", "so(8)", "su(8)"])
def test_roots_and_the_classification_give_one_name(name):
    rng = random.Random(0)
    while True:
        strings = [(rng.getrandbits(3), rng.getrandbits(3)) for _ in range(7)]
        found = [c for c in classify(strings) if c.factor.name == name]
        if found:
            break
    pieces = decompose(span_of(found[0], Budget(1e9)), Budget(1e9))
    assert [factor.name for factor, _ in pieces] == [name] * found[0].copies


def test_a_name_past_the_budget_is_left_open():
    algebra = lie_algebra(equivariant(12), budget=2e8)
    assert (algebra.dimension, algebra.kind, algebra.name) == (449, "exact", None)


def test_membership():
    ising = lie_algebra(qaoa(6, chain(6)))
    assert {label(6, "X", 0): 1, label(6, "X", 5): 1, "I" * 6: 3} in ising
    assert {label(6, "X", 0): 1, label(6, "X", 5): 1 + 1e-12} not in ising
    assert field(6, "Z") not in ising
    assert all(element in ising for element in ising.basis()[:3])
    wide = lie_algebra(free_qaoa(200, chain(200)))
    assert label(200, "YXZ", 3, 4, 5) in wide
    assert {label(200, "YZ", 3, 4): 1, label(200, "XX", 3, 4): 1e-20} not in wide
    with pytest.raises(MagicBoundsError, match="algebra's width"):
        assert "X" in ising


def test_the_record_is_its_four_fields():
    algebra = lie_algebra(qaoa(3, chain(3)))
    copy = pickle.loads(pickle.dumps(algebra))
    plain = LieAlgebra(dimension=9, lower=9, kind="exact", name="u(1) + su(3)")
    assert algebra == copy == plain
    assert hash(algebra) == hash(plain)
    assert len(copy.basis()) == 9
    with pytest.raises(MagicBoundsError, match="not its generators"):
        plain.ideals()


def test_a_basis_that_is_too_large_is_refused():
    with pytest.raises(MagicBoundsError, match="larger budget"):
        lie_algebra([*free_qaoa(40, chain(40)), *field(40, "Y")]).basis()


def test_faint_terms_beside_a_central_one_do_not_pass_for_a_centre():
    def beside(factor):
        centre = {"Z" + "I" * 4: 1.0}
        return [{"I" + s: factor * c for s, c in g.items()} | centre for g in equivariant(4)]

    expected = lie_algebra(beside(1.0)).name
    assert "su(5)" in expected
    assert lie_algebra(beside(1e-15)).name in (None, expected)


@pytest.mark.parametrize("seed", range(8))
def test_no_wrong_basis_hides_behind_faint_terms(seed):
    ratio = np.random.default_rng(seed).uniform(1, 2)
    algebra = lie_algebra([{"ZII": 1, "IXI": 1e-15, "IIX": ratio * 1e-15}, {"ZII": 1}])
    element = SparsePauliOp(["IXI", "IIX"], [1, ratio])
    with contextlib.suppress(MagicBoundsError):
        assert sum(algebra.purities(element)) == pytest.approx(8 * (1 + ratio**2))


def test_an_index_is_not_an_ideal():
    with pytest.raises(MagicBoundsError, match=r"ideals\(\)"):
        lie_algebra(["X", "Z"]).basis(0)


def test_an_algebra_that_release_0_2_pickled_still_answers():
    # It is that of XI, ZI and IZ.
    algebra = pickle.loads(Path(__file__).with_name("algebra-0.2.pickle").read_bytes())
    assert (algebra.name, len(algebra.basis())) == ("u(1) + su(2)", 4)
    assert SparsePauliOp("YI") in algebra and SparsePauliOp("XX") not in algebra
    observable = SparsePauliOp(["YI", "IZ", "XX"], [1, 2, 3])
    assert algebra.purities(observable) == pytest.approx((4 * 2**2, 4 * 1**2))
