"""What each finding says: the cause, and the fix.

A key is the finding's code. Where a code has several causes, a slash and the cause follow it.
"""

from __future__ import annotations

from typing import Any

from qiskit_magic_bounds.ml.checks.records import SEVERITIES, Finding, Severity

_ENCODE = """Encode each input in a gate that changes the state (rz does nothing to |0⟩, nor rx to
    |+⟩), and entangle its qubit with one that is measured."""
_WEIGHS = "Without one_hot, fit weighs the loss of each class by its output, as a probability."

_ERRORS = {
    # Labels and losses
    "one_class": """Every label is {label!r}, so there is nothing to tell apart. Pass samples of at
        least two classes; if the data is sorted by class, shuffle it before splitting.""",
    "labels_not_signs": """The labels are {labels}, but a classifier with one output predicts its
        sign. Map two classes to -1 and +1 (2 * y - 1), or give it an output for each class.""",
    "unreachable_class/sign": """The output lies in [{low:g}, {high:g}], so its sign can never
        predict both classes. Use an observable with eigenvalues of both signs, such as Z.""",
    "unreachable_class/interpret": """No outcome counts towards output {outputs}, so the model can
        never predict that class. Pass an interpret that reaches it, and output_shape= too.""",
    "unreachable_class/hidden": """The model can never predict class {classes}: on X, whatever the
        weights, its output is zero or equal to an earlier one. Give each class an observable of
        its own, and let the weights act on each measured qubit.""",
    "output_shape/classes": """The network has {outputs} outputs and y has {classes} classes, so
        fit fails. Give it exactly one output for each class.""",
    "one_hot/missing": """fit fails on {cause} without one_hot. Pass one_hot=True to the
        classifier, and give its network an output for each class.""",
    "one_hot/one_output": """one_hot=True needs an output for each class, and the network has one,
        so fit fails. Pass one_hot=False and the labels -1 and +1, or add outputs.""",
    "one_hot/signed": f"""{_WEIGHS} These outputs can be negative, so nothing raises the output of
        the right class. Pass one_hot=True, or use a SamplerQNN.""",
    "entropy_of_one_output": """On one output f, the cross-entropy is -y·log f, which is not least
        at f = y. Use loss='squared_error', or one_hot=True and an output for each class.""",
    "regressor_outputs": """A NeuralNetworkRegressor takes the {outputs} outputs as probabilities of
        the numbers 0, 1, …. Fit one regressor to each column of y, or train a TorchConnector.""",
    # What a trial of fit has raised
    "fit_fails": "fit fails ({error}). Correct that setting, or pass y as it asks.",
    "fit_fails/sparse": "fit fails on sparse outputs ({error}). Pass sparse=False to the network.",
    "fit_fails/warm_start": """fit fails ({error}). With warm_start, y must hold the classes of the
        first fit. Set warm_start=False.""",
    "fit_fails/untrained": """The kernel's training parameters have no values, so fit fails. Train
        it with a QuantumKernelTrainer first, or call assign_training_parameters().""",
    "data_format/X": "fit rejects X ({error}). Pass np.asarray(X, float).reshape(len(X), -1).",
    "data_format/y": "fit rejects y ({error}). Pass a NumPy array: flat, unless it is one-hot.",
    "loss_fails": """The loss fails ({error}). Its evaluate() has to give a finite number for each
        sample, and its gradient() an array shaped as the predictions.""",
    "initial_point": """Training fails on the initial weights ({error}). Pass a flat array of
        {count} floats, in the order of weight_params.""",
    "gradient_shape": """{optimizer} needs a flat gradient ({error}), which only a classifier with
        one_hot=True gives. Use the optimizer ADAM, L_BFGS_B or SLSQP.""",
    "callback_arguments": """{optimizer} cannot call the callback ({error}). A model's callback gets
        (weights, loss) from SciPy's methods, (step, weights, loss) from ADAM and UMDA, one more
        argument from GradientDescent, and two more from SPSA. Give it just those.""",
    "optimizer_fails": """The optimizer {optimizer} fails in its first steps ({error}). Correct its
        options, or pass another instance, such as COBYLA(), or a function of (fun, x0, jac).""",
    # Training that goes nowhere
    "optimizer_fails/uphill": "The negative learning rate raises the loss. Pass a positive one.",
    "no_steps": """{optimizer} moves no weight by more than about {reach:.2g}, even on a steep loss.
        Raise its maxiter or its learning rate (0.1 suits most angles), or lower its tolerance.""",
    "no_steps/epsilon": """The labels span {span:.3g}, so one constant is within epsilon of them
        all, and the machine predicts that. Lower epsilon, or scale the labels up.""",
    "stationary_start": """At the initial weights the gradient of every output is zero, so an
        optimizer that follows gradients stays there. Start from random weights.""",
    "dead_weights/all": """No weight can change an output, so training does nothing. Measure the
        qubits on which the weights act, in a basis that their gates turn.""",
    "dead_inputs/all": f"No input can change an output, so all predictions are equal. {_ENCODE}",
    "dead_inputs/none": """The network has no inputs, so the model predicts the same for all
        samples. Pass the feature map's parameters to the network as input_params=.""",
    "identical_samples": f"""The circuit cannot tell any two rows of X apart. Scale each feature
        into a part of its angle's period, such as [0, 1]. {_ENCODE}""",
    # Torch modules
    "module_fails": """The module fails on X ({error}). Match each layer's width and dtype to the
        one before; the quantum layer takes {inputs} inputs and gives float32.""",
    "frozen_weights": "The quantum layer does not train. Call requires_grad_() on it.",
    "input_gradients": """No gradient passes through the quantum layer, so layers before it do not
        train through it. Pass input_gradients=True to the network, or freeze those layers.""",
    "no_gradient/module": """No gradient reaches {names}. Use each layer in forward(), and remove
        what cuts it off: detach(), torch.tensor(), NumPy, rounding, argmax, a softmax over one
        output, the sum of a sampler's outputs, or an activation that unscaled inputs saturate.""",
    "identical_samples/module": """The quantum layer gets the same inputs for all rows. Scale X, and
        look for a saturated activation, or a softmax or a norm over a single feature.""",
    # Circuits and primitives
    "forward_fails": """The network's forward() fails ({error}). Give an EstimatorQNN an instance of
        a V2 estimator and real SparsePauliOps, and a SamplerQNN one of a V2 sampler.""",
    "forward_fails/gates": """The primitive does not transpile, and its backend does not know
        {names}. Build the network on the transpiled circuit, or leave the primitive out.""",
    "forward_fails/kernel": """The kernel's evaluate() fails ({error}). Write the feature map with
        rotations and without measurements; raw_feature_vector needs a statevector kernel.""",
    "no_gradient": """Training by gradients fails ({error}). Use accelerate() with
        input_gradients=False, or an optimizer such as COBYLA. Or else put the parameters in
        rotations, pass SparsePauliOps, and give a pass manager no initial_layout.""",
    "no_gradient/layout": """SamplerQNN applies the circuit's layout to its outputs but not to their
        gradients. Transpile onto the trivial layout, or use accelerate() or COBYLA.""",
    "measurement_ignores_layout": """The circuit was measured before it was transpiled, so
        SamplerQNN reads wires {read} in place of {meant}. Transpile without measurements and let
        a SamplerQNN add them; VQC(pass_manager=...) is right only on the trivial layout.""",
    "observable_ignores_layout": """The observable acts on wires {stray}, which hold none of the
        circuit's qubits. Pass observables=observable.apply_layout(circuit.layout).""",
    "measured_estimator_circuit": """The estimator rejects the circuit's measurements. Remove them.
        VQR(pass_manager=...) adds them, so transpile yourself for a NeuralNetworkRegressor.""",
    "pooled_batch": """SamplerQNN gives every row of a batch the average over the batch. Name the
        register 'meas', as measure_all() does. The reports describe one sample at a time.""",
    "output_shape": """interpret gives values outside output_shape {shape}, so forward() fails
        there. Enlarge output_shape, or change interpret.""",
}

_WARNINGS = {
    "labels_out_of_range": """{count} labels lie outside [{low:g}, {high:g}], the range of output
        {output}, and cannot be fitted. Scale the labels or the observable.""",
    "entropy_of_signed_output": """The loss is the cross-entropy, but an output can be negative,
        where that loss is flat. Use loss='squared_error', or a SamplerQNN.""",
    "one_hot/no_sum": f"""{_WEIGHS} These outputs have no fixed sum, so the loss falls when all of
        them do. Pass one_hot=True, or use a SamplerQNN.""",
    "no_steps/cobyla": """COBYLA's maxiter counts evaluations, and it needs one for each weight
        before its first step. Raise maxiter to {enough} or more.""",
    "callback_unused": """{optimizer} never calls the model's callback. Pass it to the model's
        constructor, with an optimizer such as COBYLA or SPSA, or use a TrainingMonitor.""",
    "unregistered_layers": """The layers in {names} are missing from parameters(), so they never
        train. Hold them in a torch.nn.ModuleList or ModuleDict.""",
    "dead_weights": """{count} of {total} weights cannot change any output: {names}. Remove their
        gates to save gradient evaluations, or measure more qubits.""",
    "dead_inputs": "{count} of {total} inputs cannot change any output: {names}. " + _ENCODE,
    "dropped_outcomes": """The circuit has more classical bits than qubits, and SamplerQNN drops
        each outcome that sets one of the extra bits. Measure into the first bits only.""",
    "barren_plateau": """{figures} It takes over {shots:,} shots to see so small a signal. Use fewer
        layers or noisy gates, an observable on fewer qubits, or a smaller Lie algebra.""",
    "kernel_concentration": """The kernel between different samples is {mean:.2g} ± {spread:.2g},
        so it hardly tells them apart. Rescale the inputs, or use fewer qubits.""",
    "too_few_samples": """{figures} Add data, or shrink the model; fit_certified() often gives a far
        smaller bound.""",
    "too_few_samples/weights": """The model has {live:,} live weights for {count:,} samples, so it
        may fit them and fail on others. Use more samples or fewer weights. {figures}""",
    "custom_forward": """The network has its own forward(). The reports describe its circuit and
        observables, not what it does with them; certify() runs it.""",
    "custom_fit": """The model has its own {method}(), so its loss, optimizer and callback were not
        checked. Check a model of its base class for those.""",
    "hybrid_model": """The reports cover the quantum layer only: classical layers that train are
        outside these theorems. For a whole module, call fit_certified().""",
    "unread_noise": """We cannot read the noise of {primitive}. {caveat} The reports, the dead
        weights and the variances describe the noiseless circuit. Run on one of Aer's primitives
        with a noise model to include it; certify() runs the network itself.""",
    "no_kernel_bound": "There is no margin bound: {reason}. Pass holdout= to certify().",
}

_NOTES = {
    "ordered_classes": f"""{_WEIGHS} That loss grows with the distance between the classes' numbers.
        If the classes have no order, pass one_hot=True.""",
    "not_tried": "The check did not run {what}, so it may miss a fault there.",
    "pipeline": "The bounds here are for the last model on fixed rows, but {learnt}.",
    "layout_permutes_qubits": """The circuit's qubits end on wires {wires}, and the observable is
        taken on the wires as they are. Make sure that it went through apply_layout().""",
    "reads_one_qubit": """The prediction depends on one measured qubit: VQC's default interpret is
        x % 2, not the parity. To read all qubits, pass both interpret= and output_shape=.""",
    "interpret_sampled": """Over {qubits} qubits are measured, so interpret was recognised from a
        sample of outcomes. The reports assume that it follows that pattern on all of them.""",
    "noisy_outputs": """{noise}. The reports describe the mean of the outputs, and certify()
        includes the noise. For exact outputs in a simulation, leave the primitive out.""",
    "gradient_variance": "{figures}",
    "underparametrised": """{figures} Training may end in a local minimum. Try several initial
        points, add layers, or choose an ansatz with a smaller algebra.""",
    "overparametrised": """{figures} At this size spurious local minima tend to vanish (Larocca et
        al. 2023), and more layers of the same kind add nothing.""",
    "overparametrised/reuploads": """{figures} The circuit re-uploads its inputs, so each further
        layer that encodes them again adds frequencies, and can fit more.""",
    "ohno_corollary": """Ohno's Corollary 1, as we reconstruct it, is a diagnostic and not a
        guarantee. {figures}""",
    "kernel_margin": """The kernel margin bound on the true error of {machine} is {bound}, with
        probability {level:.12g}. certify() with holdout= is often far tighter.""",
}


def finding(key: str, severity: Severity | None = None, **details: Any) -> Finding:
    """Fill in a message. Without a ``severity``, it has that of its table."""
    for usual, table in zip(SEVERITIES, (_ERRORS, _WARNINGS, _NOTES), strict=True):
        if key in table:
            text = " ".join(table[key].split()).format(**details)
            return Finding(key.partition("/")[0], severity or usual, text)
    raise KeyError(key)
