"""Any Stable-Baselines3 algorithm as an agent: the form that it learns from, its device and its buffer."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from copy import deepcopy
from typing import Any, ClassVar

import numpy as np
import torch
from gymnasium import Env, spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.vec_env import VecEnv

from fairrec_gym import Agent, Training, Visible
from fairrec_gym.engine.observations import Policy
from fairrec_gym.envs.sb3 import SpacesOnly
from fairrec_gym.errors import InputError, check_number, check_whole
from fairrec_gym.harness.sb3.model import model_policy, takes_masks
from fairrec_gym.memory import check_fits

# Of a batch with the policy's matrices. With fewer, a GPU spends its time on starting each small product.
_GPU_MULTIPLICATIONS = 80e6
_GRAPH_MULTIPLICATIONS = 15e6  # where one call replays a whole update
# The most steps that a replay buffer holds when nobody has said how many.
LARGEST_BUFFER = 200_000
_REPORT_EVERY = 512
# SB3 takes any value for these, and fails deep in training, or not at all.
_RANGES = {
    "gamma": (0, 1),
    "tau": (0, 1),
    "gae_lambda": (0, 1),
    "learning_rate": (1e-12, 10),
    "learning_starts": (0, 1e12),
}


def suits_gpu(model: BaseAlgorithm) -> bool:
    """Whether `device="auto"` should build this model again on a GPU."""
    weights = sum(matrix.numel() for matrix in model.policy.parameters() if matrix.ndim > 1)
    least = _GRAPH_MULTIPLICATIONS if getattr(model, "replays_updates", False) else _GPU_MULTIPLICATIONS
    return weights * getattr(model, "batch_size", 1) >= least and torch.cuda.is_available()


@contextmanager
def repeatable(device: torch.device) -> Iterator[None]:
    """Some of torch's sums on a GPU take no fixed order unless it is asked. The setting is put back."""
    if device.type == "cpu" or torch.are_deterministic_algorithms_enabled():
        yield
        return
    torch.use_deterministic_algorithms(True, warn_only=True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)


def choose_device(device: str | torch.device) -> torch.device:
    """`"auto"` starts on the CPU, since only a built model tells its size."""
    if device == "auto":
        return torch.device("cpu")
    try:
        chosen = torch.device(device)
        torch.zeros(1, device=chosen).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"device={device!r} cannot be used ({reason}). Try auto or cpu.") from error
    return chosen


def announce(name: str, device: torch.device) -> None:
    print(f"{name} trains on {device}.", file=sys.stderr)


def check_buffer_fits(transitions: int, observation_space: spaces.Space, action_space: spaces.Space) -> None:
    numbers = 2 * spaces.flatdim(observation_space) + spaces.flatdim(action_space) + 8
    check_fits("buffer_size", transitions, 4 * numbers)  # SB3 only warns.


class SB3Agent(Agent):
    """Subclass it with an `algorithm`, and `defaults` for its constructor. Options override those."""

    algorithm: ClassVar[type[BaseAlgorithm]]
    defaults: ClassVar[dict[str, Any]] = {}
    env_settings: ClassVar[dict[str, Any]] = {"action": "vector"}
    default_envs: ClassVar[int] = 64
    updates = 0

    def __init__(
        self,
        visible: Visible,
        seed: int = 0,
        device: str = "auto",
        num_envs: int | None = None,
        **options: Any,
    ) -> None:
        super().__init__(visible, seed)
        self._num_envs = self.default_envs if num_envs is None else num_envs
        self._options = self.defaults | options
        for name in options.keys() & _RANGES.keys():
            if not callable(options[name]):  # a schedule
                check_number(name, options[name], *_RANGES[name])
        for name in options.keys() & {"batch_size", "buffer_size"}:
            check_whole(name, options[name], 1, 10**12)
        self.device = choose_device(device)
        self._may_move = device == "auto"
        self._manages_resources = getattr(self.algorithm, "manages_resources", False)
        self._model: BaseAlgorithm | None = None

    @property
    def model(self) -> BaseAlgorithm:
        if self._model is None:
            self._model = self.build(SpacesOnly(self.visible, self._num_envs), steps=1)
        return self._model

    def build(self, envs: VecEnv, steps: int) -> BaseAlgorithm:
        form = self.visible.play.observation
        policy = self._options.get("policy") or policy_name(self.algorithm, form)
        if policy is None:
            raise InputError(
                f"{self.algorithm.__name__} has no policy for observation={form!r}. Use the other form, or "
                "give it the option policy."
            )
        keywords = {"policy": policy, **self._options}
        if issubclass(self.algorithm, OffPolicyAlgorithm) and not self._manages_resources:
            keywords.setdefault("buffer_size", max(min(steps, LARGEST_BUFFER), envs.num_envs))
            check_buffer_fits(keywords["buffer_size"], envs.observation_space, envs.action_space)
        model = self._construct(envs, keywords)
        if self._may_move and self.device.type == "cpu" and suits_gpu(model):
            self.device = torch.device("cuda")
            model = self._construct(envs, keywords)
        return model

    def learn(self, training: Training) -> None:
        steps = training.steps - training.steps_taken
        model = self._model = self.build(training.make_sb3_vec(self._num_envs), steps)
        model.set_logger(Logger(None, []))
        if not self._manages_resources:
            announce(self.algorithm.__name__, self.device)
        next_report = 0

        def report(*_: object) -> bool:
            nonlocal next_report
            if model.num_timesteps >= next_report:
                next_report = model.num_timesteps + min(_REPORT_EVERY, training.steps // 20)
                logged = model.logger.name_to_value.items()
                scalars = {name: value for name, value in logged if isinstance(value, float | np.floating)}
                if episodes := model.ep_info_buffer:
                    scalars["rollout/ep_rew_mean"] = np.mean([episode["r"] for episode in episodes])
                training.report(**scalars)
            # Stops an algorithm whose rollouts are longer than what is left of the budget.
            return model.num_timesteps <= steps + 2048

        untrained = model.policy.parameters_to_vector()
        with repeatable(self.device):
            model.learn(steps, report, log_interval=None)  # type: ignore[arg-type]
        # SB3 also counts an update that comes after a falling learning rate has reached 0.
        has_changed = not np.array_equal(untrained, model.policy.parameters_to_vector())
        self.updates = model._n_updates if has_changed else 0

    def policy(self) -> Policy:
        return model_policy(self.model)

    def state(self) -> dict[str, np.ndarray]:
        return {name: tensor.cpu().numpy() for name, tensor in self.model.policy.state_dict().items()}

    def restore(self, state: dict[str, np.ndarray]) -> None:
        self.model.policy.load_state_dict({name: torch.tensor(array) for name, array in state.items()})

    def _construct(self, envs: VecEnv, keywords: dict[str, Any]) -> BaseAlgorithm:
        try:
            # SB3 writes into policy_kwargs, which the class's defaults must not feel.
            return self.algorithm(env=envs, seed=self.seed, device=self.device, **deepcopy(keywords))
        except (TypeError, ValueError, AssertionError) as error:  # SB3 checks arguments in all three ways.
            name = self.algorithm.__name__
            raise InputError(f"{name} cannot be built with these options: {error}.") from error


def agent_for(sb3_class: type[BaseAlgorithm], own_candidates: bool = False) -> type[SB3Agent]:
    """The algorithm with its own defaults, which are meant for one environment."""
    actions = ("candidate", "scores") if own_candidates else ("vector", "candidate")
    form = {"action": "item" if takes_masks(sb3_class) else _supported_action(sb3_class, actions)}
    if policy_name(sb3_class, "flat") and not policy_name(sb3_class, "dict"):
        form["observation"] = "flat"

    class AsItComes(SB3Agent):
        algorithm = sb3_class
        env_settings = form
        default_envs = 1
        any_form = True

    AsItComes.__name__ = AsItComes.__qualname__ = sb3_class.__name__  # Messages name it.
    return AsItComes


def policy_name(algorithm: type[BaseAlgorithm], observation: str) -> str | None:
    """Of its own policy for that form of observation, if it has one."""
    prefix = "Mlp" if observation == "flat" else "Multi"
    return next((name for name in algorithm.policy_aliases if name.startswith(prefix)), None)


def _supported_action(algorithm: type[BaseAlgorithm], actions: tuple[str, ...]) -> str:
    """Only a constructor knows the spaces that it supports. If it needs more options, its parent answers."""
    ancestors: list[Any] = [cls for cls in algorithm.__mro__ if issubclass(cls, BaseAlgorithm)]
    probe: Env = Env()
    probe.observation_space = spaces.Box(-1, 1, (1,))
    for cls in ancestors:
        policy = next(iter(cls.policy_aliases.values()), None)
        for action in actions:
            probe.action_space = spaces.Discrete(2) if action == "candidate" else spaces.Box(-1, 1, (1,))
            with suppress(Exception):
                cls(policy=policy, env=probe, device="cpu", _init_setup_model=False)
                return action
    return actions[0]
