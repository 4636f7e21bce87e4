"""The DDPG agents' actor and critic, their backpropagation, and the noise that explores around an action."""

from typing import Any

import numpy as np
import torch
from numba.core.codegen import get_host_cpu_features
from stable_baselines3.common.policies import ContinuousCritic
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.td3.policies import Actor, MultiInputPolicy
from torch import Tensor, nn
from torch.nn.functional import normalize

from fairrec_gym.agents.states import StateModule

# torch's own products leave AVX-512 unused on AMD's processors, which alone have SSE4a. On Intel's they are
# faster than oneDNN's.
_CPU_FEATURES = set(get_host_cpu_features().split(","))
_USES_ONEDNN = {"+avx512f", "+sse4a"} <= _CPU_FEATURES and torch.backends.mkldnn.is_available()
# Under so many multiplications, the call into oneDNN costs more than it saves.
_ONEDNN_FROM = 1 << 20
_GROUP_GAIN = 2.0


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
    states = [optimizer.state[weight] for weight in weights]
    means, squares, steps = ([state[name] for state in states] for name in ("exp_avg", "exp_avg_sq", "step"))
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
    """One node for all layers, since autograd's bookkeeping is half the time of a small batch."""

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


class DirectionActor(Actor):
    """`z = unit([anchor * unit(s[:k]) + unit(m[:k]), 2 m[k:]])`, with s the state and m its MLP.

    Only an action's direction matters, and under tanh it saturates. An MLP alone still drifts to one list
    for everyone, so it steers away from the state's first embedding instead of replacing it.
    """

    features_extractor: StateModule

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        del self.mu[-1]

    def forward(self, observation: Any, learning: bool = False) -> Tensor:
        """`learning` takes the faster products, whose last digits depend on the processor."""
        module = self.features_extractor
        unit = _fused_unit if learning else normalize
        state = module(observation)
        steer = run_mlp(self.mu, state) if learning else self.mu(state)
        items, groups = steer.split_with_sizes([module.k, steer.shape[1] - module.k], 1)
        embedding = observation["user"] if module.use_user else state[:, : module.k]
        direction = module.anchor * normalize(embedding) + unit(items)
        action = unit(torch.cat([direction, _GROUP_GAIN * groups], 1))
        return action if learning else action.clamp(-1, 1)


def _fused_unit(rows: Tensor) -> Tensor:
    """`normalize` in one call, and one for its gradient, where no row is zero."""
    return torch._weight_norm(rows.contiguous(), rows.new_ones(len(rows), 1), 0)


class TimedCritic(ContinuousCritic):
    """Sees `progress` and eta beside the state. Without them it cannot tell how much is left to earn."""

    def __init__(self, *, features_dim: int, **kwargs: Any) -> None:
        super().__init__(features_dim=features_dim + 2, **kwargs)

    def state(self, observation: dict[str, Tensor]) -> Tensor:
        clock = 2 * observation["progress"] - 1
        return torch.cat([self.features_extractor(observation), clock, observation["diversity"]], 1)

    def value(self, state: Tensor, actions: Tensor, frozen: bool = False) -> Tensor:
        return run_mlp(self.q_networks[0], state, actions, frozen=frozen)

    def forward(self, observation: Any, actions: Tensor) -> tuple[Tensor, ...]:
        return (self.value(self.state(observation), actions),)


class DirectionPolicy(MultiInputPolicy):
    def make_actor(self, features_extractor: BaseFeaturesExtractor | None = None) -> Actor:
        return DirectionActor(**self._update_features_extractor(self.actor_kwargs, features_extractor))

    def make_critic(self, features_extractor: BaseFeaturesExtractor | None = None) -> ContinuousCritic:
        return TimedCritic(**self._update_features_extractor(self.critic_kwargs, features_extractor))

    def set_training_mode(self, mode: bool) -> None:
        """No layer here depends on the mode, and SB3 switches it at every step."""
        self.training = mode


class OrnsteinUhlenbeck:
    """Noise (rows, size) whose expected length is `length` at every step.

    It starts each episode from its stationary distribution. Started from zero with a small time step,
    as is usual, it would hardly move within 15 steps.
    """

    def __init__(self, length: float, theta: float) -> None:
        self.length, self.theta = length, theta
        self._state = np.zeros((0, 0))

    def __call__(self, shape: tuple[int, ...], fresh: np.ndarray) -> np.ndarray:
        """`fresh` (rows,) marks the rows where an episode has just begun."""
        shocks = torch.randn(shape, dtype=torch.float64).numpy() * self.length / np.sqrt(shape[1])
        kept = np.where(fresh, 0, 1 - self.theta)[:, None]
        previous = self._state if self._state.shape == shocks.shape else shocks[::-1, ::-1]
        self._state = kept * previous + np.sqrt(1 - kept**2) * shocks
        return self._state
