"""Which parameters of a circuit are inputs and which are weights."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from qiskit.circuit import Parameter, ParameterVectorElement
from qiskit.circuit.parametertable import ParameterView

from qiskit_magic_bounds.common.validation import as_list
from qiskit_magic_bounds.errors import MagicBoundsError

# An element of a vector, as Qiskit names it and as OpenQASM 3 renames it.
_ELEMENT = re.compile(r"(.+)\[(\d+)\]|_(.+)_(\d+)_")
# The first word of a name that is usual for a weight, and the names that are usual for a feature.
_WEIGHT = re.compile(r"[θφβγwvb]|(theta|phi|beta|gamma|weight|param|parameter)s?|bias(es)?")
_FEATURE = re.compile(r"(x+|[yzf]|[xyzf]s|in|inp)\b|.*(data|feat|input|sample|pixel)")


@dataclass(frozen=True, eq=False)
class Parameters:
    """The parameters of a circuit, split into inputs and weights.

    Attributes:
        inputs: The inputs that occur in the circuit, in the order of the data's columns.
        weights: All other parameters, in the order of ``circuit.parameters``.
        columns: For each width that the data may have, the column of each input. There can be two
            widths, because transpiling may delete some of a vector's elements.
        ambiguous: Whether the inputs were not named, and some may be among the weights.
        sorted_as_text: Whether the inputs are in Qiskit's alphabetical order and that differs from
            the order of their numbers, as with ``x10`` before ``x2``.
        trained: For a trained circuit, the value of each weight. Its weights are its rotations by
            other than Clifford angles, named ``angle[0]``, ``angle[1]`` and so on.
        pruned: Whether the weights are what pruning has left of a larger circuit.
    """

    inputs: tuple[Parameter, ...]
    weights: tuple[Parameter, ...]
    columns: dict[int, tuple[int, ...]]
    ambiguous: bool
    sorted_as_text: bool = False
    trained: tuple[float, ...] | None = None
    pruned: bool = False

    @property
    def doubt(self) -> str:
        """What to tell the user if the split is ``ambiguous``."""
        names = describe(parameter.name for parameter in self.weights)
        if not self.inputs:
            return (
                f"no parameter is named x, so some of {names} may be inputs; name them with "
                "inputs=, or pass inputs=() if all are weights"
            )
        return (
            f"some of {names} may be inputs beside x; name all the inputs with inputs=, as in "
            "inputs='x' if there is no other"
        )

    @property
    def doubtful(self) -> set[int]:
        """The positions of the weights that may be inputs beside ``x``."""
        if not (self.ambiguous and self.inputs):
            return set()
        return {j for j, weight in enumerate(self.weights) if not is_weight_name(weight.name)}

    def require_all_inputs(self) -> None:
        """Refuse the circuit if ``x`` was found by default and other names may be inputs too."""
        if self.ambiguous and self.inputs:
            raise MagicBoundsError(f"The inputs are not known: {self.doubt}.")


def split_parameters(
    parameters: Sequence[Parameter], inputs: Any, data_columns: int | None = None
) -> Parameters:
    """Split ``circuit.parameters`` by the user's ``inputs=``, or by the default names.

    Data with a column for each ``x``, and no more, settles that nothing else is an input, unless
    it has a feature's name.
    """
    by_name = {parameter.name: parameter for parameter in parameters}
    if inputs is None:
        names = _elements("x", by_name)
        found = [by_name[name] for name in names]
        columns = {len(names): tuple(range(len(names)))}
        if found and all(isinstance(element, ParameterVectorElement) for element in found):
            width = max(len(found[0].vector), found[-1].index + 1)
            columns.setdefault(width, tuple(element.index for element in found))
    else:
        listed = _listed_names(inputs, by_name)
        names = [name for name in listed if name in by_name]
        columns = {len(listed): tuple(j for j, name in enumerate(listed) if name in by_name)}
    chosen = tuple(by_name.pop(name) for name in names)
    ambiguous = inputs is None and _may_hold_inputs(by_name, beside_x=bool(chosen))
    if ambiguous and chosen and data_columns == max(columns):
        ambiguous = any(is_feature_name(element_of(name)[0]) for name in by_name)
    as_text = isinstance(inputs, ParameterView) and not in_numeric_order(names)
    return Parameters(chosen, tuple(by_name.values()), columns, ambiguous, as_text)


def is_feature_name(name: str) -> bool:
    """Tell whether a name is a usual one for an input, such as ``y``, ``x_1`` or ``data[0]``."""
    return bool(_FEATURE.match(" ".join(_words(name))))


def is_weight_name(name: str) -> bool:
    """Tell whether a name is a usual one for a weight, such as ``w1`` or ``input_weights``."""
    words = _words(name)
    # A single letter after the first word is an index, as in x_b.
    return any(map(_WEIGHT.fullmatch, words[:1] + [word for word in words if len(word) > 1]))


def in_numeric_order(names: Sequence[str]) -> bool:
    """Tell whether names are sorted with their numbers read as numbers, and vectors by index.

    >>> in_numeric_order(["w2", "w10"]), in_numeric_order(["_w_10_", "_w_2_"])
    (True, False)
    """
    keys = [
        (re.sub(r"\d+", lambda digits: digits[0].zfill(24), vector), index)
        for vector, index in map(element_of, names)
    ]
    return keys == sorted(keys)


def element_of(name: str) -> tuple[str, int]:
    """Give the name of a parameter's vector and its index there, or its own name and -1."""
    match = _ELEMENT.fullmatch(name)
    return (match[1] or match[3], int(match[2] or match[4])) if match else (name, -1)


def describe(names: Iterable[str]) -> str:
    """List names briefly, with each vector as one entry.

    >>> describe(["a", "θ[0]", "θ[1]", "θ[2]"])
    'a, θ[0] … θ[2]'
    """
    vectors: dict[str, list[tuple[int, str]]] = {}
    for name in names:
        vector, index = element_of(name)
        vectors.setdefault(vector, []).append((index, name))
    entries = []
    for members in vectors.values():
        members.sort()
        unbroken = len(members) > 2 and members[-1][0] - members[0][0] == len(members) - 1
        entries += [f"{members[0][1]} … {members[-1][1]}"] if unbroken else [n for _, n in members]
    more = f" and {len(entries) - 8} more" if len(entries) > 8 else ""
    return ", ".join(entries[:8]) + more or "none"


def _words(name: str) -> list[str]:
    """Give the runs of letters in a name, so that ``θ₁``, ``_θ_1_`` and ``ϑ1`` all give θ."""
    return re.findall(r"[^\W\d_]+", unicodedata.normalize("NFKC", name).casefold())


def _may_hold_inputs(names: Iterable[str], *, beside_x: bool) -> bool:
    """Tell whether names that were taken for weights could be inputs.

    They pass for weights if none is a usual name for a feature and they form one family, or if the
    circuit has an ``x`` and all are usual names for weights.
    """
    usual, other = set(), set()
    for vector, numbered in {(vector, index >= 0) for vector, index in map(element_of, names)}:
        if is_feature_name(vector):
            return True
        words = _words(vector)
        if words and _WEIGHT.fullmatch(words[0]):
            usual.add(words[0])
        else:
            other.add((vector if numbered else re.sub(r"[\d\W_]", "", vector), numbered))
    return len(usual) + len(other) > 1 and (bool(other) or not beside_x)


def _elements(vector: str, names: Iterable[str]) -> list[str]:
    members = [name for name in names if vector in name and element_of(name)[0] == vector]
    return sorted(members, key=element_of)


def _listed_names(inputs: Any, by_name: dict[str, Parameter]) -> list[str]:
    """Name the inputs in order. Only elements of a vector that is in use may be absent."""
    if isinstance(inputs, set | frozenset) and len(inputs) > 1:
        raise MagicBoundsError("inputs= is a set, which has no order. Pass a list.")
    # An iterator would be empty at a second reading, and its inputs would then pass for weights.
    items = as_list(inputs) if hasattr(inputs, "__len__") else None
    listed: list[str] = []
    known = {element_of(name): name for name in by_name}
    vectors = {vector for vector, index in known if index >= 0}
    for item in [inputs] if items is None else items:
        name = item if isinstance(item, str) else getattr(item, "name", None)
        if not isinstance(name, str):
            raise MagicBoundsError(
                f"inputs= holds {item!r}. Pass parameters, a ParameterVector or their names."
            )
        if name in by_name:
            listed.append(name)
        elif element_of(name) in known:
            listed.append(known[element_of(name)])
        elif name in vectors:
            listed += _elements(name, by_name)
        elif isinstance(item, ParameterVectorElement) and item.vector.name in vectors:
            listed.append(name)
        else:
            raise MagicBoundsError(
                f"inputs= names '{name}', which is not a parameter of the circuit. "
                f"Choose among: {describe(by_name)}."
            )
    if len(set(listed)) < len(listed):
        raise MagicBoundsError("inputs= names a parameter twice. List each input once.")
    return listed
