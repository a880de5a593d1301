"""Models that many tests share."""

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter, ParameterVector
from qiskit.circuit.library import real_amplitudes, zz_feature_map
from sklearn.datasets import load_iris
from sklearn.preprocessing import minmax_scale


def iris_circuit():
    return zz_feature_map(4, reps=1).compose(real_amplitudes(4, reps=3))


def iris_data():
    return np.delete(minmax_scale(load_iris().data), np.s_[::5], axis=0)


def reuploading_circuit(input_name="x", repetitions=4):
    circuit, feature = QuantumCircuit(1), Parameter(input_name)
    weights = ParameterVector("w", 2 * repetitions)
    for j in range(repetitions):
        circuit.rx(feature, 0)
        circuit.ry(weights[2 * j], 0)
        circuit.rz(weights[2 * j + 1], 0)
    return circuit


def scaled_input_circuit():
    circuit = QuantumCircuit(1)
    circuit.ry(Parameter("w") * Parameter("x"), 0)
    return circuit
