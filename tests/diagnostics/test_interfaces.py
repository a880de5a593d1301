"""The pass, the plots, and what ``check_qnn`` makes of the Fisher rank."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit.circuit.library import real_amplitudes, z_feature_map
from qiskit.transpiler import CouplingMap, PassManager, generate_preset_pass_manager
from qiskit_aer import noise
from qiskit_machine_learning.neural_networks import EstimatorQNN

import qiskit_magic_bounds as package
from qiskit_magic_bounds import DiagnosticsAnalysis, MagicBoundsError, Quantity
from qiskit_magic_bounds.common import costs
from qiskit_magic_bounds.ml import check_qnn
from tests.diagnostics.oracles import diagnostics, uniform


def test_each_layer_is_the_circuit_up_to_it():
    circuit, weights = real_amplitudes(3, reps=2), uniform(0, 9)
    found = diagnostics(circuit, weights=weights, draws=300)
    assert len(found.layers) == 3 and "no inputs" in found.skipped["fourier_coefficients"]
    for reps, layer in enumerate(found.layers, 1):
        part = (
            real_amplitudes(3, reps=reps, skip_final_rotation_layer=True) if reps < 3 else circuit
        )
        entropy = package.stabilizer_entropy(part.assign_parameters(weights[: 3 * reps]))
        assert layer.measures["stabilizer_entropy"].value == pytest.approx(entropy.value)
        assert layer.measures["fisher_rank"] == package.fisher_rank(part)
        mine, other = layer.measures["entangling_capability"], package.entangling_capability(part)
        assert mine.value == pytest.approx(other.value, abs=5 * mine.error)
    assert found.measures["expressibility"] == package.expressibility(circuit, draws=300)
    assert found.measures["gradient_variance"] == package.gradient_variance(circuit)
    assert "Skipped" in str(found) and "<table>" in found._repr_html_()


def test_noise_skips_the_measures_of_pure_states():
    model = noise.NoiseModel()
    model.add_all_qubit_quantum_error(noise.depolarizing_error(0.1, 2), "cx")
    circuit = z_feature_map(2, reps=1).compose(real_amplitudes(2, reps=1))
    found = diagnostics(circuit, noise_model=model, weights=uniform(0, 4), data=uniform(1, 5, 2))
    assert set(found.measures) == {"gradient_variance", "fourier_coefficients"}
    assert "pure states" in found.skipped["fisher_rank"]
    assert "inputs" in found.skipped["stabilizer_entropy"]


def test_the_pass_follows_the_layout_and_the_budget():
    circuit = real_amplitudes(3, reps=1)
    manager = generate_preset_pass_manager(1, coupling_map=CouplingMap.from_line(6))
    manager.post_scheduling = PassManager([DiagnosticsAnalysis(measures="expressibility")])
    manager.run(circuit)
    found = manager.property_set["diagnostics"].measures
    assert found == {"expressibility": package.expressibility(circuit)}
    assert "budget" in diagnostics(circuit, budget=0).skipped["expressibility"]
    with pytest.raises(MagicBoundsError, match="fisher_rank"):
        DiagnosticsAnalysis(measures=["rank"])


def parametrisation(circuit):
    network = EstimatorQNN(circuit=circuit, input_params=[], weight_params=circuit.parameters)
    return next(f for f in check_qnn(network).findings if f.code.endswith("parametrised"))


def test_parametrisation_rests_on_the_fisher_rank(monkeypatch):
    # Nine weights reach every real state of three qubits, though so(8) has dimension 28.
    found = parametrisation(real_amplitudes(3, reps=2))
    assert found.code == "overparametrised" and "Fisher rank is 7" in found.message
    assert parametrisation(real_amplitudes(3, reps=1)).code == "underparametrised"
    # Many weights on one axis outnumber the algebra, and still leave directions out.
    redundant = QuantumCircuit(2)
    for j in range(8):
        redundant.ry(Parameter(f"w{j}"), 0)
    redundant.rxx(Parameter("w8"), 0, 1)
    redundant.rzz(Parameter("w9"), 0, 1)
    redundant.h(0)
    assert parametrisation(redundant).code == "underparametrised"
    monkeypatch.setitem(costs.CHECK, "fisher_rank", 0)
    found = parametrisation(real_amplitudes(3, reps=2))
    assert found.code == "underparametrised" and "not known" in found.message


def test_the_fitted_decay_leaves_out_what_is_not_resolved():
    curve = {n: Quantity.of(3 * 0.4**n, "estimate", 0.03 * 0.4**n) for n in (2, 4, 6)}
    curve[30] = [Quantity.of(0, "exact"), Quantity.of(1e-5, "estimate", 1e-4)]
    ax = Figure().subplots()
    package.plot_gradient_variance({"deep": curve}, ax=ax)
    texts = [text.get_text() for text in ax.get_legend().get_texts()]
    assert texts == ["deep: × 0.400 ± 0.001 per qubit", "unresolved"]
    with pytest.raises(MagicBoundsError, match="mapping from widths"):
        package.plot_gradient_variance([0.1, 0.2])


def test_a_spectrum_of_many_inputs_is_drawn_by_degree():
    ax = Figure().subplots()
    package.plot_spectrum({(0, 0, 0): 1, (1, 0, -1): 0.3j, (0, 2, 0): -0.4}, ax=ax)
    assert ax.lines[0].get_xydata() == pytest.approx(np.array([[0, 1], [2, 0.5]]))
    with pytest.raises(MagicBoundsError, match="no frequency"):
        package.plot_spectrum({})
