"""A few passes through a copy of a torch module: what raises, and what gets no gradient."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from qiskit_magic_bounds.ml.checks.messages import finding
from qiskit_magic_bounds.ml.checks.records import Finding, Severity
from qiskit_magic_bounds.ml.checks.stand_ins import failure_of, stand_in_network
from qiskit_magic_bounds.ml.fitting.torch_modules import forward
from qiskit_magic_bounds.ml.reading import torch_modules
from qiskit_magic_bounds.ml.reading.user_model import UserModel
from qiskit_magic_bounds.model.parameters import describe

# The trial's batch, and its number of passes: a layer of zeros hides those before it for one.
_ROWS, _PASSES = 32, 4


def torch_faults(user_model: UserModel, x: Any) -> Iterator[Finding]:
    """Check that the loss reaches each parameter that should train."""
    import torch

    module, layer, qnn = user_model.model, user_model.holder, user_model.qnn
    weight = next(iter(torch_modules.weight_tensors(layer).values()))
    trained = {name: value for name, value in module.named_parameters() if value.requires_grad}
    quantum = next((name for name, value in trained.items() if value is weight), None)
    pennylane = torch_modules.is_pennylane_layer(layer)
    if quantum is None:
        yield finding("frozen_weights", "warning" if trained else "error")
    elif weight.dim() != 1 and not pennylane:
        error = f"initial_weights has the shape {tuple(weight.shape)}"
        yield finding("initial_point", error=error, count=qnn.num_weights)
        return
    if not user_model.hybrid or not trained:
        return
    if names := _unregistered(module):
        yield finding("unregistered_layers", names=describe(names))

    batch, passes_gradients = _batch(user_model, x), pennylane or qnn.input_gradients
    run = _Trial(user_model, batch)
    if run.error:
        if x is None:
            yield finding("not_tried", what="the module, which needs X")
        else:  # forward() may only take further arguments, or give something other than a tensor
            unsure = run.error.startswith(("TypeError", "AttributeError"))
            severity: Severity = "warning" if unsure else "error"
            yield finding("module_fails", severity, error=run.error, inputs=qnn.num_inputs)
        quantum_first = isinstance(module, torch.nn.Sequential) and next(iter(trained)) == quantum
        if not (passes_gradients or quantum_first or list(trained) == [quantum]):
            yield finding("input_gradients", "warning")
        return

    if run.fed and not passes_gradients:
        yield finding("input_gradients")
    # A sound layer can have one parameter whose gradient is zero, as a bias before a batch norm.
    # So a zero counts only in the quantum weights, or where nothing else in the layer moves.
    layers = {name.rpartition(".")[0] for name in trained if run.moves[name]}
    excused = {name for name in trained if name != quantum and name.rpartition(".")[0] in layers}
    lost = [n for n in trained if run.moves[n] is None or not (run.moves[n] or n in excused)]
    if lost:
        severity = "error" if quantum in lost else "warning"
        yield finding("no_gradient/module", severity, names=describe(lost))
    if x is not None and len(batch) > 1 and not run.inputs_vary:
        only_path = isinstance(module, torch.nn.Sequential) and layer in module.children()
        yield finding("identical_samples/module", "error" if only_path else "warning")


def _unregistered(module: Any) -> list[str]:
    """Name the plain containers that hold layers which ``parameters()`` does not list."""
    listed, names = set(module.parameters()), []
    for part in module.modules():
        for name, held in vars(part).items():
            if isinstance(held, list | tuple | dict):
                items = held.values() if isinstance(held, dict) else held
                layers = filter(torch_modules.is_module, items)
                if any(p.requires_grad and p not in listed for m in layers for p in m.parameters()):
                    names.append(name)
    return names


def _batch(user_model: UserModel, x: Any) -> Any:
    """Give some rows of X, or else random ones as wide as the first layer that states its width."""
    import torch

    if x is None:
        for layer in user_model.model.modules():
            if layer is user_model.holder or hasattr(layer, "in_features"):
                break
        width = getattr(layer, "in_features", user_model.qnn.num_inputs)
        x = np.random.default_rng(0).uniform(-1, 1, (_ROWS, width))
    batch = torch_modules.as_batch(user_model.model, x)
    batch = batch[:: 1 + (len(batch) - 1) // _ROWS]
    return batch.to(x.dtype) if torch.is_tensor(x) else batch  # a wrong dtype is a fault to find


class _Trial:
    """Passes forward and backward through a copy whose network gives random arrays.

    Attributes:
        error: What the module raised.
        moves: For each parameter, whether its gradient is not zero; ``None`` if it has none.
        fed: Whether something that trains feeds the quantum layer.
        inputs_vary: Whether the quantum layer got different inputs for two rows.
    """

    def __init__(self, user_model: UserModel, batch: Any) -> None:
        import torch

        self._qnn = stand_in_network(user_model.qnn, sparse=user_model.qnn.sparse)
        self._qnn.input_gradients = True  # so that this one fault hides no other
        self.fed = self.inputs_vary = False
        self.moves: dict[str, bool | None] = {}
        with torch.random.fork_rng(devices=[]), torch.enable_grad():
            torch.default_generator.manual_seed(0)
            self.error = failure_of(lambda: self._train(user_model, batch))

    def _train(self, user_model: UserModel, batch: Any) -> None:
        import torch

        copies = {id(user_model.qnn): self._qnn}
        module = torch_modules.copy_module(user_model.model, copies)
        copies[id(user_model.holder)].register_forward_hook(self._watch)
        module.zero_grad(set_to_none=True)
        for _ in range(_PASSES):
            self._seen: list[Any] = []
            if (outputs := forward(module, batch)).requires_grad:
                outputs.backward(torch.randn_like(outputs))
            self.inputs_vary |= len(self._seen) < 2 or len(set(map(tuple, self._seen))) > 1
            for name, value in module.named_parameters():
                self.moves[name] = None if value.grad is None else bool(value.grad.to_dense().any())
                if value.grad is not None and not value.any():  # training would move it off zero
                    value.data += 0.1 * torch.randn_like(value)

    def _watch(self, _layer: Any, arguments: tuple[Any, ...], output: Any) -> None:
        if arguments and self._qnn.num_inputs:
            self.fed |= arguments[0].requires_grad
            self._seen += arguments[0].reshape(-1, self._qnn.num_inputs).tolist()
        if hasattr(self._qnn, "sampler") and output.requires_grad and not output.is_sparse:
            # Probabilities sum to 1, so only the differences between their gradients count.
            output.register_hook(lambda gradient: gradient - gradient[..., :1])
