"""What a torch module does, seen in a few passes through a copy that runs no circuit."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.ml.checks.stand_ins import stand_in_network, without_trace
from qiskit_magic_bounds.ml.reading.torch_modules import copy_module, takes_indices
from qiskit_magic_bounds.ml.reading.user_model import UserModel

_ROWS, _PASSES = 32, 4
# How far a parameter that starts at zero moves after a pass, as it would in training.
_STEP = 0.1


@dataclass
class Run:
    """What the passes through a copy of the module have shown.

    Attributes:
        slopes: For each parameter, whether its gradient is not zero; ``None`` if it has none.
        fed: Whether something that trains feeds the quantum layer.
        inputs_vary: Whether the quantum layer got different inputs for two rows.
        only_summed: Whether the module weighs all that layer's outputs alike, if that was seen.
    """

    slopes: dict[str, bool | None] = field(default_factory=dict)
    fed: bool = False
    inputs_vary: bool = False
    only_summed: bool | None = None


def guessed_rows(user_model: UserModel) -> Floats:
    """Draw rows as wide as the first layer that states its width."""
    for layer in user_model.model.modules():
        if layer is user_model.holder or hasattr(layer, "in_features"):
            break
    width = getattr(layer, "in_features", user_model.qnn.num_inputs)
    return np.random.default_rng(0).uniform(-1, 1, (_ROWS, width))


def sample_batch(module: Any, rows: Floats, x: Any) -> Any:
    """Make a tensor of some rows. If X is a tensor, the module gets it in that very type."""
    import torch

    first, rows = next(module.parameters()), rows[:: 1 + (len(rows) - 1) // _ROWS]
    dtype = torch.long if x is not None and takes_indices(module, x) else first.dtype
    return torch.tensor(rows, dtype=x.dtype if torch.is_tensor(x) else dtype, device=first.device)


def try_module(user_model: UserModel, batch: Any, input_gradients: bool) -> Run:
    """Run a copy forward and backward, with random arrays in place of the network's results."""
    import torch

    qnn, run = stand_in_network(user_model.qnn), Run()
    qnn.input_gradients = input_gradients
    seen: list[Any] = []

    def on_gradient(gradient: Any) -> None:
        if gradient is not None and run.only_summed is not False:
            dense = gradient.to_dense()
            run.only_summed = bool((dense == dense[..., :1]).all())

    def on_forward(_layer: Any, arguments: tuple[Any, ...], output: Any) -> None:
        inputs = arguments[0] if arguments and qnn.num_inputs else None
        if isinstance(inputs, torch.Tensor):
            run.fed |= inputs.requires_grad
            seen.extend(inputs.detach().reshape(-1, qnn.num_inputs))
        if output.requires_grad:
            output.register_hook(on_gradient)

    def train(module: Any, batches: list[Any]) -> None:
        for _ in range(_PASSES):
            seen.clear()
            _backpropagate(module, batches)
            run.inputs_vary |= len(seen) < 2 or not all(torch.equal(seen[0], row) for row in seen)
            for value in module.parameters():
                if value.grad is not None and not value.any():
                    value.data += _STEP * torch.randn_like(value)

    with without_trace(), torch.random.fork_rng(devices=[]), torch.enable_grad():
        torch.default_generator.manual_seed(0)
        copies = {id(user_model.qnn): qnn}
        module = copy_module(user_model.model, copies)
        copies[id(user_model.holder)].register_forward_hook(on_forward)
        module.zero_grad(set_to_none=True)
        try:
            train(module, [batch])
        except (RuntimeError, ValueError, IndexError):  # many hybrids take one row at a time
            try:
                train(module.eval(), list(batch[:, None]))
            except (RuntimeError, ValueError, IndexError):
                train(module, list(batch))
    run.slopes = {
        name: None if value.grad is None else bool(value.grad.to_dense().any())
        for name, value in module.named_parameters()
    }
    return run


def _backpropagate(module: Any, batches: list[Any]) -> None:
    import torch

    for batch in batches:
        result = module(batch)
        parts = result.values() if isinstance(result, dict) else result
        for output in [result] if isinstance(result, torch.Tensor) else parts:
            if isinstance(output, torch.Tensor) and output.requires_grad:
                dense = output.to_dense()
                (dense * torch.randn_like(dense)).sum().backward(retain_graph=True)
