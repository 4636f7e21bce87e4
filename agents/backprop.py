"""Backpropagation for the small batches of a DDPG update, whose time is half bookkeeping."""

from typing import Any

import torch
from numba.core.codegen import get_host_cpu_features
from torch import Tensor, nn

# torch's own products leave AVX-512 unused on AMD's processors, which alone have SSE4a. On Intel's they are
# faster than oneDNN's.
_CPU_FEATURES = set(get_host_cpu_features().split(","))
_USES_ONEDNN = {"+avx512f", "+sse4a"} <= _CPU_FEATURES and torch.backends.mkldnn.is_available()
# Under so many multiplications, the call into oneDNN costs more than it saves.
_ONEDNN_FROM = 1 << 20


def is_plain_adam(optimizer: torch.optim.Optimizer) -> bool:
    group = optimizer.param_groups[0]
    is_plain = not group.get("amsgrad") and not group.get("weight_decay")
    return type(optimizer) is torch.optim.Adam and bool(group["fused"]) and is_plain


def descend(optimizer: torch.optim.Optimizer, loss: Tensor, rate: Tensor) -> None:
    """One step down the gradient of `loss`. Only the optimizer's own weights get a gradient.

    `rate` is its learning rate, as a tensor, which a CUDA graph reads anew at each replay.
    """
    group = optimizer.param_groups[0]
    weights = [weight for weight in group["params"] if weight.requires_grad]
    gradients = torch.autograd.grad(loss, weights, allow_unused=True, materialize_grads=True)
    for weight, gradient in zip(weights, gradients, strict=True):
        weight.grad = gradient
    if not is_plain_adam(optimizer) or len(optimizer.state) < len(weights):
        optimizer.step()
        return
    # What `step` comes to once it has made its state, without the checks that take most of its time.
    means, squares, steps = (
        [optimizer.state[weight][name] for weight in weights] for name in ("exp_avg", "exp_avg_sq", "step")
    )
    settings = {name: group[name] for name in ("eps", "weight_decay", "amsgrad", "maximize")}
    settings["beta1"], settings["beta2"] = group["betas"]
    torch._foreach_add_(steps, steps[0].new_ones(()), alpha=1)
    torch._fused_adam_(weights, gradients, means, squares, [], steps, lr=rate, **settings)


def run_mlp(layers: nn.Module, *parts: Tensor, frozen: bool = False) -> Tensor:
    """`layers(torch.cat(parts, 1))`. If `frozen`, the gradient need not reach the weights."""
    stack: list[Any] = list(layers.children())
    if list(map(type, stack)) != [nn.Linear, nn.ReLU] * (len(stack) // 2) + [nn.Linear]:
        return layers(torch.cat(parts, 1))
    weights = [layer.weight for layer in stack[::2]]
    biases = [layer.bias for layer in stack[::2]]
    if not torch.is_grad_enabled():
        return _activations(parts, weights, biases)[-1]
    return _MLP.apply(len(parts), weights, biases, *parts, *([] if frozen else weights + biases))


class _MLP(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, count: int, weights: list[Tensor], biases: list[Tensor], *inputs: Tensor) -> Tensor:
        """`inputs` are `count` parts, and then the weights and biases again if they are learned."""
        *activations, output = _activations(inputs[:count], weights, biases)
        ctx.layers = list(enumerate(zip(activations, weights, strict=True)))
        ctx.widths = [part.shape[1] for part in inputs[:count]]
        ctx.learns = len(inputs) > count
        return output

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        of_weights: list[Tensor] = []
        of_biases: list[Tensor] = []
        for depth, (inputs, weight) in reversed(ctx.layers):
            if ctx.learns:
                of_weights.insert(0, _linear(gradient.t(), inputs.t()))
                of_biases.insert(0, gradient.sum(0))
            if depth:
                gradient = torch.ops.aten.threshold_backward.default(_linear(gradient, weight.t()), inputs, 0)
        of_parts = [
            _linear(gradient, columns.contiguous().t()) if is_wanted else None
            for columns, is_wanted in zip(weight.split(ctx.widths, 1), ctx.needs_input_grad[3:], strict=False)
        ]
        return None, None, None, *of_parts, *of_weights, *of_biases


def _activations(parts: tuple[Tensor, ...], weights: list[Tensor], biases: list[Tensor]) -> list[Tensor]:
    """Each layer's input, and then the output."""
    activations = [parts[0] if len(parts) == 1 else torch.cat(parts, 1)]
    for weight, bias in zip(weights, biases, strict=True):
        activation = "none" if weight is weights[-1] else "relu"
        activations.append(_linear(activations[-1], weight, bias, activation))
    return activations


def _linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None, activation: str = "none") -> Tensor:
    if _USES_ONEDNN and inputs.is_cpu and inputs.shape[0] * weight.numel() >= _ONEDNN_FROM:
        return torch.ops.mkldnn._linear_pointwise.default(inputs, weight, bias, activation, [], "")
    outputs = nn.functional.linear(inputs, weight, bias)
    return outputs.relu_() if activation == "relu" else outputs
