"""Stable-Baselines3 in the suite: the environments as a `VecEnv`, and an algorithm as a function."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import VecEnv, VecNormalize
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn

from fairrec_gym.engine.observations import Observation
from fairrec_gym.envs.sb3 import PlainVecEnv
from fairrec_gym.errors import InputError
from fairrec_gym.harness.sb3.agent import policy_name


class BlindVecEnv(PlainVecEnv):
    def __init__(self, envs: VectorEnv) -> None:
        self._envs = envs
        super().__init__(envs.num_envs, envs.single_observation_space, envs.single_action_space)

    def reset(self) -> Observation:
        observation, _ = self._envs.reset(seed=self._seeds[0])
        self._reset_seeds()
        return observation

    def step_wait(self) -> VecEnvStepReturn:
        observation, reward, done, _, info = self._envs.step(self._actions)
        infos = [{"terminal_observation": info["final_obs"][i]} if end else {} for i, end in enumerate(done)]
        return observation, reward.astype(np.float32), done, infos


def as_entrant(algorithm: type[Any], options: dict[str, object]) -> Callable[..., Callable]:
    """Its constructor gets the `keywords`. With `anneal`, the learning rate falls to 0."""
    if not issubclass(algorithm, BaseAlgorithm):
        raise InputError(f"{algorithm.__name__} is no function, and no Stable-Baselines3 algorithm.")

    def train(
        make_envs: Callable[..., VecEnv],
        steps: int,
        seed: int,
        num_envs: int = 1,
        normalize_observations: bool = False,
        normalize_rewards: bool = False,
        anneal: bool = False,
        **keywords: Any,
    ) -> Callable[[np.ndarray], np.ndarray]:
        keywords = {"policy": policy_name(algorithm, "flat"), "device": "cpu"} | keywords
        flat = make_envs(num_envs, observation="flat", sb3=True)
        envs = VecNormalize(flat, norm_obs=normalize_observations, norm_reward=normalize_rewards)
        model: Any = algorithm(env=envs, seed=seed, **keywords)
        envs.gamma = model.gamma
        if anneal:
            model.lr_schedule = LinearSchedule(model.lr_schedule(1), 0, 1)
        # A last rollout that would go far over the budget is cut short, and teaches nothing.
        model.learn(steps, lambda *_: model.num_timesteps <= steps + 2048, log_interval=None)
        if not model._n_updates:
            raise InputError(f"{algorithm.__name__} made no update. Lower n_steps, num_envs or its warm-up.")
        policy, memory = model.policy, None  # Scoring copies what `act` holds, so not the buffers.

        def act(observations: np.ndarray) -> np.ndarray:
            nonlocal memory
            actions, memory = policy.predict(envs.normalize_obs(observations), memory, deterministic=True)
            return actions

        return act

    for_constructor = inspect.signature(train).bind(None, 0, 0, **options).arguments.get("keywords", {})
    inspect.signature(algorithm).bind_partial(**for_constructor)
    return train
