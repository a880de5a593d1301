"""The private attributes of Qiskit Machine Learning."""

from functools import partial

from qiskit_magic_bounds.dependencies.private import PrivateAttribute

_private = partial(PrivateAttribute, "qiskit-machine-learning")

#: A QNN: the circuit that it runs, with its parameters renamed and its measurements added.
circuit = _private("_circuit")
#: A QNN: the circuit as it was given, its weights and their number, and the method that renames.
written_circuit = _private("_org_circuit")
weight_params = _private("_weight_params")
num_weights = _private("_num_weights")
rename = _private("_reparameterize_circuit")
#: ``VQC`` and ``VQR``: the two parts of the circuit. A ``VQC`` has the whole in ``_circuit``.
feature_map = _private("_feature_map")
ansatz = _private("_ansatz")
#: A QNN: the method that computes its outputs, once ``forward`` has checked the arguments.
raw_forward = _private("_forward")
#: A QNN: the same for its derivatives.
raw_backward = _private("_backward")
#: A QNN: all the methods through which its outputs pass.
FORWARD_METHODS = (
    "forward",
    "_forward",
    "_preprocess_forward",
    "_postprocess",
    "_forward_postprocess",
)
#: A QNN: the methods through which its gradients pass.
BACKWARD_METHODS = (
    "backward",
    "_backward",
    "_backward_postprocess",
    "_postprocess_gradient",
    "_validate_backward_output",
)
#: A QNN: the attributes on which its outputs and gradients depend.
NETWORK_SETTINGS = frozenset(
    {
        "estimator",
        "sampler",
        "gradient",
        "num_virtual_qubits",
        "_circuit",
        "_observables",
        "_interpret",
        "_output_shape",
        "_input_gradients",
    }
)
#: ``VQC``: the method that makes its default ``interpret``.
default_interpret = _private("_get_interpret")
#: ``QMLEstimator`` and ``QMLSampler``: whether they are free of shot noise.
exact_mode = _private("_exact_mode")

#: A classifier, a regressor or an objective: its network.
network = _private("_neural_network")
#: A classifier or a regressor: its loss.
loss = _private("_loss")
#: A classifier or a regressor: its optimizer's result, and the method that runs the optimizer.
fit_result = _private("_fit_result")
minimize = _private("_minimize")
#: A classifier: whether its labels are one-hot, and the encoder of its labels.
one_hot = _private("_one_hot")
target_encoder = _private("_target_encoder")
#: A classifier or a regressor: the methods through which its predictions pass.
PREDICTION_METHODS = ("predict", "_validate_input", "_validate_output")

#: A classifier or a regressor: the methods through which ``fit`` passes.
FIT_METHODS = (
    "fit",
    "_fit_internal",
    "_create_objective",
    "_validate_input",
    "_get_objective",
    "_choose_initial_point",
)

#: A gradient: the primitive on which it runs, and the passes that it applies first.
gradient_estimator = _private("_estimator")
gradient_sampler = _private("_sampler")
gradient_passes = _private("_pass_manager")
#: An optimizer: its options.
optimizer_options = _private("_options")
#: A ``SciPyOptimizer``: the other keywords that it passes to SciPy.
scipy_keywords = _private("_kwargs")
#: ``ADAM``: the folder to which it writes its state.
snapshot_folder = _private("_snapshot_dir")

#: An objective: its rows and labels, and the outputs that it last computed with their weights.
objective_rows = _private("_X")
objective_labels = _private("_y")
last_outputs = _private("_last_forward")
last_weights = _private("_last_forward_weights")

#: ``FidelityStatevectorKernel``: its shots.
kernel_shots = _private("_shots")
#: ``FidelityStatevectorKernel``: the class of its states.
statevector_type = _private("_statevector_type")
#: The steps of ``evaluate`` that an accelerated kernel replaces, on state vectors and on a sampler.
statevector_step = _private("_evaluate")
sampler_steps = (
    _private("_get_parameterization"),
    _private("_get_symmetric_parameterization"),
    _private("_get_kernel_matrix"),
    _private("_get_symmetric_kernel_matrix"),
    _private("_make_psd"),
)
#: A trainable kernel: the method that adds the values of its training parameters to rows.
with_training_values = _private("_parameter_array")
#: A fidelity kernel: all the methods through which its entries pass.
KERNEL_METHODS = (
    "evaluate",
    *(step.name for step in (statevector_step, *sampler_steps, with_training_values)),
    "_validate_input",
    "_get_kernel_entries",
    "_is_trivial",
    "_get_statevector_",
    "_compute_kernel_entry",
    "_compute_fidelity",
    "_add_shot_noise",
)
#: A fidelity kernel: the attributes on which its entries depend.
KERNEL_SETTINGS = frozenset({"_feature_map", "_fidelity", "_statevector_type"})
#: A fidelity: the method that builds its circuits, and those that it has kept.
build_circuits = _private("_construct_circuits")
fidelity_circuits = _private("_circuit_cache")
#: ``ComputeUncompute``: its sampler, whether it is the local fidelity, and what else it applies.
fidelity_sampler = _private("_sampler")
fidelity_is_local = _private("_local")
fidelity_passes = _private("_pass_manager")
fidelity_options = _private("_default_options")

#: ``PegasosQSVC``: its training set, its coefficients by row, its two labels and its offset.
pegasos_rows = _private("_x_train")
pegasos_labels = _private("_y_train")
pegasos_alphas = _private("_alphas")
pegasos_positive = _private("_label_pos")
pegasos_negative = _private("_label_neg")
pegasos_offset = _private("_kernel_offset")
#: ``QSVC`` and ``PegasosQSVC``: the methods through which they predict.
MACHINE_METHODS = (
    "predict",
    "decision_function",
    "_compute_kernel",
    "_compute_weighted_kernel_sum",
)
