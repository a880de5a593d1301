"""The numbers that users give for inputs and weights: data, trained values and ranges."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from qiskit.circuit import ParameterVector

from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.common.validation import real_array
from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.model.parameters import Parameters, describe, element_of, in_numeric_order


def count_columns(data: Any) -> int | None:
    """Give the number of columns of the user's data, or ``None`` if there is none."""
    if data is None:
        return None
    shape = getattr(data, "shape", None) or real_array(data, "data").shape
    return shape[1] if len(shape) > 1 else 1


def read_data(data: Any, parameters: Parameters, *, any_width: bool = False) -> Floats:
    """Give the data with a row for each sample and a column for each of ``parameters.inputs``.

    With ``any_width``, data for a circuit whose inputs are unknown keeps only its number of rows.
    """
    array = real_array(data, "data")
    if array.ndim == 0 or not len(array):
        raise MagicBoundsError("data has no samples. Pass an array with a row for each sample.")
    if parameters.ambiguous:
        if any_width:
            return np.empty((len(array), 0))
        raise MagicBoundsError(f"The inputs are not known: {parameters.doubt}.")
    _check_column_names(data, parameters)
    if array.ndim == 1 and 1 in parameters.columns:
        array = array[:, None]
    if array.ndim != 2 or array.shape[1] not in parameters.columns:
        names = describe(parameter.name for parameter in parameters.inputs)
        fix = (
            "Pass a row for each sample and a column for each input."
            if parameters.inputs
            else "Name the inputs with inputs=, or pass num_samples= instead of data."
        )
        raise MagicBoundsError(
            f"data has shape {array.shape}, but the circuit has {len(parameters.inputs)} inputs "
            f"({names}). {fix}"
        )
    columns = list(parameters.columns[array.shape[1]])
    in_order = columns == list(range(array.shape[1]))
    return np.ascontiguousarray(array) if in_order else array.take(columns, axis=1)


def names_its_values(weights: Any) -> bool:
    """Tell whether ``weights`` is a mapping, or a pandas Series with names in its index."""
    if hasattr(weights, "to_dict") and np.ndim(weights) == 1:
        return any(not isinstance(key, int) for key in weights.to_dict())
    return isinstance(weights, Mapping)


def known_weights(weights: Any, parameters: Parameters) -> Floats | None:
    """Give the user's ``weights=``, or a trained circuit's own, or ``None`` if they are free."""
    if weights is not None:
        return read_weights(weights, parameters)
    return None if parameters.trained is None else np.array(parameters.trained)


def read_weights(weights: Any, parameters: Parameters) -> Floats:
    """Give the value of each of ``parameters.weights``, from a mapping or a sequence."""
    if parameters.trained is not None:
        raise MagicBoundsError(
            "The circuit has no free weights, so weights= has nothing to set. Leave it out, or "
            "pass the circuit with its weights unassigned."
        )
    names = [parameter.name for parameter in parameters.weights]
    if names_its_values(weights):
        given = _by_name(weights, parameters, "weights")
        if missing := [name for name in names if name not in given]:
            raise MagicBoundsError(
                f"weights= has no value for {describe(missing)}. Give one for every weight."
            )
        weights = [given[name] for name in names]
    elif not in_numeric_order(names):
        raise MagicBoundsError(
            f"A sequence of weights has two orders here: Qiskit sorts {describe(names)} as text, "
            "which is not the order of their numbers or the one before OpenQASM 3. Pass a mapping, "
            "such as dict(zip(parameters, values))."
        )
    array = real_array(weights, "weights")
    if array.shape != (len(names),):
        raise MagicBoundsError(
            f"weights has shape {array.shape}, but the circuit has {len(names)} weights "
            f"({describe(names)}). Pass one number for each, or a mapping."
        )
    return array


def read_ranges(weight_range: Any, parameters: Parameters) -> dict[int, tuple[float, float]]:
    """Give ``(low, high)`` by position, for the weights that ``weight_range`` limits."""
    if weight_range is None:
        return {}
    if not isinstance(weight_range, Mapping):
        return dict.fromkeys(range(len(parameters.weights)), _interval(weight_range))
    given = _by_name(weight_range, parameters, "weight_range")
    return {
        position: _interval(given[parameter.name])
        for position, parameter in enumerate(parameters.weights)
        if parameter.name in given
    }


def stem(name: str) -> str:
    """Normalise a name, so that ``x[0]``, ``_x_0_`` and ``X0`` compare equal."""
    return re.sub(r"[\W_]", "", name).casefold()


def family(name: str) -> str:
    """Give the :func:`stem` of a name without its final number."""
    return stem(name).rstrip("0123456789")


def columns_out_of_order(columns: Sequence[str], parameters: Parameters) -> bool:
    """Tell whether the names of a table's columns contradict their positions."""
    found, wanted = [*map(stem, columns)], [stem(item.name) for item in parameters.inputs]
    if sorted(found) == sorted(wanted):
        return found != wanted
    families = {*map(family, columns)}
    if len(families) != 1 or in_numeric_order(found):
        return False
    return found == sorted(found) or families == {*map(family, wanted)}


def _check_column_names(data: Any, parameters: Parameters) -> None:
    """Refuse a table whose column names suggest another order than that of the inputs."""
    columns = [str(column) for column in getattr(data, "columns", ())]
    names = [parameter.name for parameter in parameters.inputs]
    if columns_out_of_order(columns, parameters):
        raise MagicBoundsError(
            "The names of the columns of data suggest another order than that of the inputs "
            f"({describe(names)}). Reorder the columns, list inputs= in the columns' order, or "
            "pass data.to_numpy() if the order is right."
        )
    if parameters.sorted_as_text and [*map(stem, columns)] != [*map(stem, names)]:
        raise MagicBoundsError(
            f"The columns of data have two orders here: Qiskit sorts {describe(names)} as text, "
            "which is not the order of their numbers. Pass inputs= as a list, in the columns' "
            "order."
        )


def _interval(pair: Any) -> tuple[float, float]:
    array = real_array(pair, "weight_range")
    if array.shape != (2,) or array[0] > array[1]:
        raise MagicBoundsError(
            f"weight_range holds {pair!r}. Pass (low, high) with low ≤ high, or a mapping from "
            "weights to such pairs."
        )
    return float(array[0]), float(array[1])


def _by_name(mapping: Any, parameters: Parameters, option: str) -> dict[str, Any]:
    """Key a mapping by name. Absent parameters are allowed, as transpiling can delete a weight."""
    weights = {parameter.name for parameter in parameters.weights}
    vectors = {element_of(name)[0] for name in weights}
    inputs = {parameter.name for parameter in parameters.inputs}
    # OpenQASM 3 renames the elements of a vector, and either name will do.
    renamed = {element_of(name): name for name in weights | inputs}
    named: dict[str, Any] = {}

    def own(name: Any) -> Any:
        known = not isinstance(name, str) or name in weights
        return name if known else renamed.get(element_of(name), name)

    for key, value in mapping.items():
        if isinstance(key, ParameterVector):
            array = real_array(value, option)
            if option == "weight_range" and array.ndim == 1:
                array = np.tile(array, (len(key), 1))
            if array.shape[:1] != (len(key),):
                raise MagicBoundsError(
                    f"{option}= needs {len(key)} values for the vector '{key.name}'. Give one for "
                    "each element."
                )
            named.update(zip((own(element.name) for element in key), array, strict=True))
            continue
        name = own(getattr(key, "name", key))
        absent = hasattr(key, "name") or (isinstance(name, str) and element_of(name)[0] in vectors)
        if name in inputs or not (name in weights or absent):
            raise MagicBoundsError(
                f"{option}= names {name!r}, which is not a weight. Choose among: "
                f"{describe(parameter.name for parameter in parameters.weights)}."
            )
        named[name] = value
    return named
