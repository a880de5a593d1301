"""Inputs, weights, and the numbers that users give for them."""

import numpy as np
import pytest
from qiskit import QuantumCircuit, qasm3
from qiskit.circuit import Parameter, ParameterVector, library

from qiskit_magic_bounds import MagicBoundsError
from qiskit_magic_bounds.model.reader import read_circuit
from qiskit_magic_bounds.model.user_arrays import read_data, read_ranges, read_weights

x, w = ParameterVector("x", 3), ParameterVector("w", 2)


def using(*parameters):
    circuit = QuantumCircuit(1)
    for parameter in parameters:
        circuit.ry(parameter, 0)
    return circuit


def split(circuit, **options):
    return read_circuit(circuit, **options).parameters


def names(parameters):
    return [parameter.name for parameter in parameters]


def test_inputs_keep_their_order_after_openqasm_3():
    circuit = library.z_feature_map(12, reps=1).compose(library.real_amplitudes(12, reps=0))
    parameters = split(qasm3.loads(qasm3.dumps(circuit)))
    assert names(parameters.inputs) == [f"_x_{j}_" for j in range(12)]
    assert len(parameters.weights) == 12


@pytest.mark.parametrize("inputs", [w, list(w), "w", ["w"], ["w[0]", w[1]], using(*w).parameters])
def test_ways_to_name_inputs(inputs):
    parameters = split(using(*x, *w), inputs=inputs)
    assert (parameters.inputs, parameters.weights) == (tuple(w), tuple(x))


def test_columns_follow_the_order_of_the_inputs():
    parameters = split(using(*x, *w), inputs=[x[2], x[0], x[1]])
    assert parameters.inputs == (x[2], x[0], x[1])
    assert read_data([[1, 2, 3]], parameters).tolist() == [[1, 2, 3]]


@pytest.mark.parametrize("inputs", [None, x])
def test_column_of_an_input_that_the_transpiler_deleted_is_skipped(inputs):
    parameters = split(using(x[0], x[2], *w), inputs=inputs)
    assert read_data([[1, 2, 3]], parameters).tolist() == [[1, 3]]


def test_unnamed_inputs_are_ambiguous():
    circuit = using(*ParameterVector("data", 2), *w)
    assert split(circuit).ambiguous
    assert not split(circuit, inputs=()).ambiguous
    assert not split(using(*w)).ambiguous


def test_a_circuit_with_inputs_alone_is_a_trained_one():
    assert read_circuit(using(*x)).parameters.trained == ()
    assert read_circuit(using(*x), inputs=()).parameters.trained is None


@pytest.mark.parametrize("inputs", ["y", [Parameter("y")], ["x[7]"], [0], 3, [x[0], x[0]], set(x)])
def test_bad_inputs(inputs):
    with pytest.raises(MagicBoundsError, match="inputs="):
        read_circuit(using(*x, *w), inputs=inputs)


@pytest.mark.parametrize(
    "data",
    [
        [],
        [[1, 2]],
        [1, 2, 3],
        [[1, 2, np.nan]],
        [[1, 2, 3j]],
        [["a"] * 3],
        [[1], [1, 2]],
        4,
        "f.csv",
    ],
)
def test_bad_data(data):
    with pytest.raises(MagicBoundsError, match="data"):
        read_data(data, split(using(*x, *w)))


@pytest.mark.parametrize(
    "weights", [[1, 2], {w[1]: 2, w[0]: 1}, {"w[0]": 1, "w[1]": 2}, {w: [1, 2]}]
)
def test_ways_to_give_weights(weights):
    assert read_weights(weights, split(using(*x, *w))).tolist() == [1, 2]


def test_weight_that_the_transpiler_deleted_is_let_be():
    assert read_weights({w[0]: 1, w[1]: 2}, split(using(*x, w[1]))).tolist() == [2]


@pytest.mark.parametrize("weights", [[1], [1, np.inf], {w[0]: 1}, {"v": 1}, {w: [1, 2], x[0]: 1}])
def test_bad_weights(weights):
    with pytest.raises(MagicBoundsError, match="weights"):
        read_weights(weights, split(using(*x, *w)))


def test_ranges():
    parameters = split(using(*x, *w))
    assert read_ranges((0, 1), parameters) == read_ranges({w: (0, 1)}, parameters)
    assert read_ranges({"w[1]": [-1, 2]}, parameters) == {1: (-1, 2)}
    for bad in ((1, 0), (0, np.inf), 3, {"v": (0, 1)}):
        with pytest.raises(MagicBoundsError, match="weight_range"):
            read_ranges(bad, parameters)
