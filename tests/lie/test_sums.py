import contextlib
import math
import random

import numpy as np
import pytest
from qiskit.circuit import Parameter, QuantumCircuit
from qiskit.quantum_info import Pauli, PauliList, SparsePauliOp

from qiskit_magic_bounds import MagicBoundsError, dla_growth, lie_algebra
from qiskit_magic_bounds.common.budget import Budget
from qiskit_magic_bounds.lie import dimension
from qiskit_magic_bounds.lie.closure import exact as closures
from qiskit_magic_bounds.lie.closure.commutator_table import CommutatorTable
from qiskit_magic_bounds.lie.closure.exact import DenseClosure, SparseClosure
from qiskit_magic_bounds.lie.closure.prime_field import PRIME, Residues
from qiskit_magic_bounds.lie.structure.invariant_subspace import invariant_subspace
from qiskit_magic_bounds.model.representation.generators import Generator
from qiskit_magic_bounds.pauli.strings import from_label, to_label
from tests.lie.families import (
    bonds,
    chain,
    complete,
    equivariant,
    field,
    free_qaoa,
    label,
    qaoa,
    random_sums,
    ring,
)
from tests.lie.oracle import bracket, closure_dimension


def packed(terms):
    return {from_label(s): float(value) for s, value in terms.items() if s.strip("I")}


@pytest.mark.parametrize("seed", range(4))
def test_random_sums_agree_with_the_oracle(seed, monkeypatch):
    monkeypatch.setattr(dimension, "_SMALL", 0)
    rng, residues = random.Random(seed), Residues()
    for _ in range(60):
        sums = random_sums(rng)
        expected = closure_dimension(sums)
        algebra = lie_algebra(sums)
        assert (algebra.dimension, algebra.kind) == (expected, "exact")
        for budget in (0, 2e5, 1e6):
            found = lie_algebra(sums, budget=budget)
            assert found.lower <= expected <= found.dimension
            assert (found.kind == "exact") == (found.lower == found.dimension)
        exact = [residues.sum(terms) for terms in map(packed, sums) if terms]
        methods = (SparseClosure, 0), (DenseClosure, 0), (DenseClosure, math.inf)
        for method, compiled_from in methods if exact else ():
            monkeypatch.setattr(closures, "_WORTH_COMPILING", compiled_from)
            assert max(method(CommutatorTable(exact, exact, None, Budget(1e10))).run()) == expected
        if exact:
            staged = SparseClosure(CommutatorTable(exact, exact, None, Budget(1e10)))
            assert max(staged.run(in_stages=True)) == expected


def test_invariant_subspaces_agree_with_the_oracle():
    rng = random.Random(0)
    for _ in range(80):
        seed, *sums = random_sums(rng)
        sequence = [Generator(terms, (0,)) for terms in map(packed, sums) if terms]
        seeds = [{from_label(s): value for s, value in seed.items()}]
        span = invariant_subspace(sequence, seeds, Budget(1e10))
        assert span.dimension == closure_dimension(sums, [seed])
        assert np.allclose(span.vectors @ span.vectors.T, np.eye(span.dimension))
        assert span.weight(seeds[0]) == pytest.approx(sum(v * v for v in seed.values()))
        n = len(next(iter(seed)))
        for element in list(span.sums())[:5]:
            for terms in sums:
                image = packed(bracket(terms, {to_label(s, n): v for s, v in element.items()}))
                assert span.weight(image) == pytest.approx(sum(v * v for v in image.values()))


@pytest.mark.parametrize("factor", [1 + 1e-15, 1 + 1e-9, 1 + PRIME, PRIME, 1e-300, 1e300])
def test_coefficients_that_differ_stay_apart(factor):
    assert lie_algebra([{"IX": 1, "XI": factor}, {"IZ": 1, "ZI": 1}]).dimension == 6


def test_rounded_coefficients_are_read_as_fractions():
    assert lie_algebra([{"IX": 0.1 + 0.2, "XI": 0.3}, {"IZ": 1, "ZI": 1}]).dimension == 3
    assert lie_algebra([{"X": 0.1, "Z": 0.3}, {"X": math.pi, "Z": 3 * math.pi}]).dimension == 1


def test_angles_keep_their_relations():
    residues = Residues()
    cos, sin = residues.cos_sin(0.3)
    assert (cos * cos + sin * sin) % PRIME == 1
    assert residues.cos_sin(-0.3) == (cos, PRIME - sin)
    assert residues.cos_sin(math.pi / 2 - 0.3) == (sin, cos)
    assert residues.cos_sin(0.3 + 3 * math.pi) == (PRIME - cos, PRIME - sin)
    assert residues.cos_sin(0.3 + 1e-11) != (cos, sin)
    assert 2 * residues.cos_sin(math.pi / 3)[0] % PRIME == 1
    assert len(set(residues.cos_sin(math.pi / 4))) == 1
    assert residues.cos_sin(math.pi / 2) == (0, 1)


def test_past_the_budget_there_is_a_range():
    algebra = lie_algebra(bonds(7, chain(7), "XYZ"), budget=3e7)
    assert (algebra.kind, algebra.name) == ("upper", None)
    assert 6 < algebra.lower < 426 < algebra.dimension <= 4095
    with pytest.raises(MagicBoundsError, match="larger budget"):
        algebra.basis()
    assert lie_algebra(bonds(4, chain(4), "XYZ"), budget=math.inf).dimension == 12


def test_single_strings_split_sums_at_any_width():
    n = 200
    generators = [*free_qaoa(n, []), *qaoa(n, chain(n))[1:]]
    assert lie_algebra(generators).name == "so(400)"


def test_blocks_far_apart_add_up():
    pad = "I" * 70
    left = [{s + pad: c for s, c in g.items()} for g in qaoa(5, ring(5))]
    right = [{pad + s: c for s, c in g.items()} for g in bonds(5, chain(5), "XYZ")]
    assert lie_algebra(left + right).name == "3 u(1) + 4 su(2) + su(4) + su(5)"


def test_every_form_of_generator_is_read():
    labels = ["XI", "-ZZ", "IY"]
    forms = [labels, PauliList(labels), map(Pauli, labels), map(SparsePauliOp, labels)]
    forms.append(Pauli(text).to_matrix() for text in labels)
    assert {lie_algebra(form).name for form in forms} == {"2 su(2)"}


@pytest.mark.parametrize(
    ("thing", "options", "message"),
    [
        (["X", "ZZ"], {}, "Generator 1 is on 2 qubits"),
        ([SparsePauliOp("X", 1 + 1j)], {}, "not Hermitian"),
        (["X", {"X": 1, "Y": 1j}], {}, "Generator 1 is not Hermitian.*two generators"),
        ([{"X": math.nan}], {}, "NaN"),
        ([SparsePauliOp(["X"], np.array([Parameter("a")], object))], {}, "unbound"),
        (["XQ"], {}, "cannot be read"),
        ([3], {}, "Generator 0 is a"),
        ("XX", {}, "list of generators"),
        (np.array(1.0), {}, "list of generators"),
        (None, {}, "list of generators"),
        (SparsePauliOp(["X", "Z"]), {}, r"\[operator\]"),
        (["X"], {"inputs": ()}, "inputs="),
        (QuantumCircuit(1), {"budget": -1}, "budget="),
    ],
)
def test_bad_input(thing, options, message):
    with pytest.raises(MagicBoundsError, match=message):
        lie_algebra(thing, **options)


@pytest.mark.parametrize(
    ("family", "law"),
    [
        (lambda n: [field(n, "X"), field(n, "Z")], "constant"),
        (lambda n: qaoa(n, ring(n)), "linear"),
        (lambda n: qaoa(n, chain(n)), "polynomial"),
        (lambda n: bonds(n, ring(n), "XY"), "polynomial"),
        (lambda n: qaoa(n, complete(n)), "polynomial"),
        (equivariant, "polynomial"),
        (lambda n: bonds(n, chain(n), "XYZ"), "exponential"),
        (lambda n: free_qaoa(n, complete(n)), "exponential"),
        (lambda n: free_qaoa(n, [(0, j) for j in range(1, n)]), "exponential"),
    ],
)
@pytest.mark.parametrize("widths", [range(3, 8), (4, 5, 6)])
def test_growth(family, law, widths):
    assert dla_growth(family, widths).law == law


def of_dimension(size):
    """Commuting generators, so that a family has any law."""
    return [label(size, "Z", j) for j in range(size)]


@pytest.mark.parametrize(
    ("family", "widths", "degree", "exact_from"),
    [
        (equivariant, range(3, 12), 3, 3),
        (lambda n: qaoa(n, chain(n)), range(3, 7), 2, 3),
        (lambda n: free_qaoa(n, chain(n)), range(3, 7), 2, 3),
        (lambda n: of_dimension(n * n * (1 + n % 2)), range(2, 10), 2, 2),
        (lambda n: of_dimension(n * n // 3), range(3, 13), 2, 3),
        (lambda n: of_dimension(3 * n if n > 2 else 1), range(2, 7), 1, 3),
    ],
)
def test_the_degree_is_exact_where_the_widths_confirm_it(family, widths, degree, exact_from):
    growth = dla_growth(family, widths)
    assert (growth.degree, growth.exact_from) == (degree, exact_from) and "exactly" in str(growth)


def test_too_few_widths_give_a_fit():
    growth = dla_growth(equivariant, range(3, 9))
    assert growth.exact_from is None and "about" in str(growth)
    assert growth.degree == pytest.approx(3, abs=0.25)


@pytest.mark.parametrize("last", range(8, 12))
def test_an_exponential_in_steps_is_no_polynomial(last):
    growth = dla_growth(lambda n: of_dimension(4 ** (n // 2)), range(4, last + 1))
    assert growth.exact_from is None


def test_growth_needs_exact_dimensions_and_enough_widths():
    assert dla_growth(equivariant, [4, 5, 6], budget=0).law == "unknown"
    with pytest.raises(MagicBoundsError, match="three"):
        dla_growth(equivariant, [4, 5, 5])
    with pytest.raises(MagicBoundsError, match="three"):
        dla_growth(equivariant, np.array(3))


def test_a_long_run_reports_progress_and_can_be_interrupted(monkeypatch):
    amounts = []

    def advance(amount):
        amounts.append(amount)
        if len(amounts) == 20:
            raise KeyboardInterrupt

    monkeypatch.setattr(dimension, "progress", lambda *_: contextlib.nullcontext(advance))
    with pytest.raises(KeyboardInterrupt):
        lie_algebra(bonds(12, chain(12), "XYZ"))
    assert min(amounts) >= 0 and sum(amounts) > 0
