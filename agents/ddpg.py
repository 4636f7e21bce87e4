"""The learner behind A2Fair, DRR and FairRec: SB3's DDPG with prioritized replay."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Annotated, Any, ClassVar, Self

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3 import DDPG
from stable_baselines3.common.noise import ActionNoise
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.type_aliases import GymEnv
from stable_baselines3.common.utils import LinearSchedule
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_map, tree_unflatten

from fairrec_gym.agents import networks
from fairrec_gym.agents.replay import PrioritizedReplay
from fairrec_gym.envs.observations import note_all_environments
from fairrec_gym.errors import InputError
from fairrec_gym.harness.sb3 import agent as sb3
from fairrec_gym.plugins import Between, check_fields

SB3_DEFAULTS = {
    "learning_rate": LinearSchedule(1e-3, 1e-5, 1.0),
    "batch_size": 64,
    "gamma": 0.9,
    "tau": 0.01,
    "learning_starts": 2000,
}


class CudaGraph:
    """Replays a function's hundreds of small steps on a GPU in one call. A copy starts afresh."""

    _fixed: object = None

    def __reduce__(self) -> tuple:
        return CudaGraph, ()

    def run(
        self, function: Callable[..., Tensor], arguments: tuple, device: torch.device, fixed: object
    ) -> Tensor:
        """`function(*arguments)`, which are float32 tensors on the CPU, or dicts of them.

        `fixed` stands for all else that the function reads. When it changes, the graph is recorded again.
        """
        leaves, structure = tree_flatten(arguments)
        packed = torch.cat([leaf.flatten() for leaf in leaves])
        if fixed != self._fixed:
            self._fixed = fixed
            self._graph: torch.cuda.CUDAGraph | None = None
            self._packed = packed.to(device)
            parts = self._packed.split([leaf.numel() for leaf in leaves])
            self._arguments = tree_unflatten(map(Tensor.view_as, parts, leaves), structure)
            return function(*self._arguments)  # What it sets up on first use must not be recorded.
        self._packed.copy_(packed)
        with torch.cuda.device(device):
            if self._graph is None:
                self._graph = torch.cuda.CUDAGraph()
                with torch.cuda.graph(self._graph, stream=torch.cuda.Stream()):
                    self._result = function(*self._arguments)
            self._graph.replay()
        return self._result


@dataclass(frozen=True)
class Learning:
    """Settings beyond SB3's own."""

    actor_rate: Annotated[float, Between(0, 100)] = 0.1  # its learning rate, as a share of the critic's
    steps_per_update: Annotated[float, Between(0.01, 1e6)] = 32  # unless `gradient_steps` is given
    noise: Annotated[float, Between(0, 100)] = 0.5  # its length, beside the action's 1
    noise_theta: Annotated[float, Between(0, 1)] = 0.8
    anchor: Annotated[float, Between(0, 100)] | None = None  # see `DirectionActor`; by default the state's
    alpha: Annotated[float, Between(0, 1)] = 0.6
    beta: Annotated[float, Between(0, 1)] = 0.4  # at the start; it rises to 1

    def __post_init__(self) -> None:
        check_fields(self)


class PrioritizedDDPG(DDPG):
    """Takes the fields of `Learning` and any keyword of SB3's DDPG. `learn` sizes the buffer."""

    state_module: ClassVar[type[BaseFeaturesExtractor]]
    policy_aliases: ClassVar = {"MultiInputPolicy": networks.DirectionPolicy}
    manages_resources: ClassVar = True  # sizes its buffer and names its device
    replay_buffer: PrioritizedReplay
    actor: networks.DirectionActor
    critic: networks.TimedCritic

    def __init__(
        self, env: GymEnv | str, *, state_options: dict[str, object] | None = None, **keywords: Any
    ) -> None:
        self.learning = Learning(**_pop_learning(keywords))
        self._paced = "gradient_steps" not in keywords
        self._sized_by_run = "buffer_size" not in keywords
        self._updates_owed = 0.0
        self._graph = CudaGraph()
        self._noise = networks.OrnsteinUhlenbeck(self.learning.noise, self.learning.noise_theta)
        build = keywords.pop("_init_setup_model", True)
        keywords = {"policy": "MultiInputPolicy", "buffer_size": 1, **SB3_DEFAULTS, **keywords}
        device = keywords.get("device", "auto")
        keywords["device"] = sb3.choose_device(device)
        keywords["replay_buffer_class"] = PrioritizedReplay
        keywords["replay_buffer_kwargs"] = {"alpha": self.learning.alpha}
        if env is not None and not isinstance(env, str):
            _check_form(env)
        super().__init__(env=env, _init_setup_model=False, **keywords)
        if build:
            assert self.env is not None
            group_vectors = self.env.get_attr("visible", [0])[0].group_vectors()
            state = {"group_vectors": group_vectors, "anchor": self.learning.anchor} | (state_options or {})
            optimizer = self.policy_kwargs.get("optimizer_class", torch.optim.Adam)
            can_fuse = "fused" in inspect.signature(optimizer).parameters
            self.policy_kwargs = {
                "net_arch": [256, 256],
                "optimizer_kwargs": {"fused": True} if can_fuse else {},
                "features_extractor_class": self.state_module,
                "features_extractor_kwargs": state,
            } | self.policy_kwargs
            sb3.check_buffer_fits(self.buffer_size, self.observation_space, self.action_space)
            self._setup_model()
            if device == "auto" and sb3.suits_gpu(self):
                self.device = self.replay_buffer.device = torch.device("cuda")
                self._setup_model()

    @classmethod
    def load(cls, path: Any, env: GymEnv | None = None, *args: Any, **keywords: Any) -> Self:
        """As SB3's `load`. Keywords override what was saved, the fields of `Learning` included."""
        if fixed := sorted(keywords.keys() & {"use_user", "state_options"}):
            raise InputError(f"{fixed[0]} shapes the saved networks, so it cannot be given to load().")
        changes = _pop_learning(keywords)
        model = super().load(path, env, *args, **keywords)
        given = keywords.keys() | (keywords.get("custom_objects") or {}).keys()
        model._paced = (model._paced or "steps_per_update" in changes) and "gradient_steps" not in given
        model._sized_by_run &= "buffer_size" not in given
        if not changes:
            return model
        model.learning = replace(model.learning, **changes)
        model._noise.length, model._noise.theta = model.learning.noise, model.learning.noise_theta
        model.replay_buffer.alpha = model.replay_buffer_kwargs["alpha"] = model.learning.alpha
        if "anchor" in changes:
            model.policy_kwargs["features_extractor_kwargs"]["anchor"] = model.learning.anchor
            anchor: Any = model.policy.make_features_extractor().anchor
            model.actor.features_extractor.anchor = model.actor_target.features_extractor.anchor = anchor
        return model

    def train(self, gradient_steps: int, batch_size: int = 64) -> None:
        if self._paced:
            gradient_steps, self._updates_owed = int(self._updates_owed), self._updates_owed % 1
        if not gradient_steps:
            return
        self.policy.set_training_mode(True)
        self._update_learning_rate([self.actor.optimizer, self.critic.optimizer])
        self.actor.optimizer.param_groups[0]["lr"] *= self.learning.actor_rate
        beta = 1 - (1 - self.learning.beta) * max(self._current_progress_remaining, 0)
        rates = torch.tensor([net.optimizer.param_groups[0]["lr"] for net in (self.actor, self.critic)])
        for _ in range(gradient_steps):
            batch, weights, slots = self.replay_buffer.sample_weighted(
                batch_size, beta, self._vec_normalize_env
            )
            outcome = self._run_update((*batch[:5], weights, rates)).cpu().numpy()
            self.replay_buffer.update_priorities(slots, outcome[2:])
        self._n_updates += gradient_steps
        self.logger.record("train/n_updates", self._n_updates, exclude="tensorboard")
        self.logger.record("train/critic_loss", outcome[0])
        self.logger.record("train/actor_loss", outcome[1])

    @property
    def replays_updates(self) -> bool:
        """Whether a GPU would run its updates as a graph, and they are most of its work."""
        is_frequent = self.n_envs >= self.learning.steps_per_update / 2
        return is_frequent and networks.is_plain_adam(self.actor.optimizer)

    def _run_update(self, arguments: tuple) -> Tensor:
        if self.device.type == "cpu":
            return self._update(*arguments)
        if self.device.type != "cuda" or not networks.is_plain_adam(self.actor.optimizer):
            return self._update(*tree_map(lambda part: part.to(self.device), arguments))
        # Loading an optimizer's state moves it in memory.
        optimizers = self.actor.optimizer, self.critic.optimizer
        states = [state["exp_avg"].data_ptr() for each in optimizers for state in each.state.values()]
        fixed = arguments[1].shape, self.gamma, self.tau, states
        return self._graph.run(self._update, arguments, self.device, fixed)

    def _update(
        self,
        seen: dict[str, Tensor],
        actions: Tensor,
        seen_next: dict[str, Tensor],
        dones: Tensor,
        rewards: Tensor,
        weights: Tensor,
        rates: Tensor,
    ) -> Tensor:
        """Returns the critic's loss, the actor's, and then each step's TD error."""
        seen, seen_next = map(self.actor.features_extractor.prepare, (seen, seen_next))
        with torch.inference_mode():
            next_value = self.critic_target(seen_next, self.actor_target(seen_next, learning=True))[0]
            target = rewards + self.gamma * (1 - dones) * next_value

        state = self.critic.state(seen)
        errors = self.critic.value(state, actions) - target
        critic_loss = (weights * errors**2).mean()
        networks.descend(self.critic.optimizer, critic_loss, rates[1])

        actor_loss = -self.critic.value(state.detach(), self.actor(seen, learning=True), frozen=True).mean()
        networks.descend(self.actor.optimizer, actor_loss, rates[0])

        with torch.no_grad():
            torch._foreach_lerp_(self._targets, self._learned, self.tau)
            return torch.cat([critic_loss[None], actor_loss[None], errors[:, 0]])

    def _create_aliases(self) -> None:
        super()._create_aliases()
        self._learned: list[Tensor] = [*self.actor.parameters(), *self.critic.parameters()]
        self._targets: list[Tensor] = [*self.actor_target.parameters(), *self.critic_target.parameters()]

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_graph", "_learned", "_targets"]

    def _setup_learn(self, total_timesteps: int, *args: Any, **kwargs: Any) -> Any:
        if self._sized_by_run:
            wanted = min(self.replay_buffer.size() * self.n_envs + int(total_timesteps), sb3.LARGEST_BUFFER)
            sb3.check_buffer_fits(wanted, self.observation_space, self.action_space)
            self.replay_buffer.grow(wanted)
        sb3.announce(type(self).__name__, self.device)
        note_all_environments(self)
        return super()._setup_learn(total_timesteps, *args, **kwargs)

    def _sample_action(
        self, learning_starts: int, action_noise: ActionNoise | None = None, n_envs: int = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        observation: Any = self._last_obs
        if self.num_timesteps < learning_starts:
            actions = torch.randn(n_envs, spaces.flatdim(self.action_space)).numpy()
        else:
            self._updates_owed += n_envs / self.learning.steps_per_update
            with torch.no_grad():
                actions = self.actor(self.policy.obs_to_tensor(observation)[0]).cpu().numpy()
            raw: Any = self._last_original_obs if self._vec_normalize_env else observation
            is_fresh = raw["progress"][:, 0] == 0
            actions += action_noise() if action_noise else self._noise(actions.shape, is_fresh)
        # The critic then only ever meets actions of the actor's own length.
        actions /= np.linalg.norm(actions, axis=1, keepdims=True)
        return actions, actions


def _pop_learning(keywords: dict[str, Any]) -> dict[str, Any]:
    return {field.name: keywords.pop(field.name) for field in fields(Learning) if field.name in keywords}


def _check_form(env: GymEnv) -> None:
    if not isinstance(env.observation_space, spaces.Dict) or not isinstance(env.action_space, spaces.Box):
        raise InputError('This model needs action="vector" and observation="dict".')
    if hasattr(env, "single_action_space"):
        raise InputError("SB3 takes no Gymnasium VectorEnv. Use fairrec_gym.make_sb3_vec(ID, num_envs).")
