"""A function `train(make_envs, steps, seed)` as an agent that sees observations and rewards, and no more."""

import inspect
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from fairrec_gym import Agent, InputError, Training, Visible, plugins
from fairrec_gym.engine.observations import Observation, Policy
from fairrec_gym.errors import check_choice

Act = Callable[[Any], np.ndarray]  # from batched observations, as a dict or flat, to actions
# Stable-Baselines3's classes take the options that `tune` in benchmarks/suite.py chose.
OUR_ENTRANTS = {
    "generalist": "fairrec_gym.agents.generalist:train",
    "random": "fairrec_gym.harness.entrant:uniform",
    "ppo": "stable_baselines3:PPO",
    "a2c": "stable_baselines3:A2C",
    "dqn": "stable_baselines3:DQN",
    "trpo": "sb3_contrib:TRPO",
    "qr-dqn": "sb3_contrib:QRDQN",
}


class BlindEnvs(VectorEnv):
    """Training users, with plain spaces, and no `info` but the last observation of an episode."""

    def __init__(self, training: Training, rows: int, form: str, autoreset_mode: AutoresetMode | str) -> None:
        envs = training.make_vec(rows, autoreset_mode)
        self._training, self._envs, self._form = training, envs, form
        self.num_envs, self.autoreset_mode = rows, envs.autoreset_mode
        self.metadata = {"autoreset_mode": envs.autoreset_mode}
        parts = spaces.Dict(list(envs.batch.layout.boxes.items()))
        self.single_observation_space = spaces.flatten_space(parts) if form == "flat" else parts
        self.single_action_space = spaces.Discrete(envs.batch.visible.play.candidates, seed=training.seed)
        self.observation_space = batch_space(self.single_observation_space, rows)
        self.action_space = batch_space(self.single_action_space, rows)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Observation, dict]:
        for name in options or ():
            check_choice("options", name, ["reset_mask"])
        return _in_form(self._envs.reset(seed=seed, options=options)[0], self._form), {}

    def step(self, actions: np.ndarray) -> tuple[Observation, np.ndarray, np.ndarray, np.ndarray, dict]:
        before = self._training.steps_taken
        observation, reward, terminated, truncated, info = self._envs.step(actions)
        if played := self._training.steps_taken - before:  # A row that only resets takes no step.
            self._training.report(reward=reward.sum() / played)
        final = {name: info[name] for name in ("final_obs", "_final_obs") if name in info}
        for row in np.flatnonzero(final.get("_final_obs", ())):
            final["final_obs"][row] = _in_form(final["final_obs"][row], self._form)
        return _in_form(observation, self._form), reward, terminated, truncated, final


class Entered(Agent):
    """The policy that `suite_entrant` returns is scored, on observations of the form last asked for."""

    env_settings: ClassVar = {"action": "candidate", "observation": "dict"}
    has_checkpoints = False

    def __init__(self, visible: Visible, seed: int, suite_entrant: str, options: dict[str, object]) -> None:
        super().__init__(visible, seed)
        self._name, self._options, self._form = suite_entrant, options, "dict"

    def learn(self, training: Training) -> None:
        def make_envs(
            num_envs: int,
            observation: str = "dict",
            autoreset_mode: AutoresetMode | str = "NextStep",
            sb3: bool = False,
        ) -> object:
            check_choice("observation", observation, ("dict", "flat"))
            self._form = observation
            if not sb3:
                return BlindEnvs(training, num_envs, observation, autoreset_mode)
            from fairrec_gym.harness.sb3.entrant import BlindVecEnv

            return BlindVecEnv(BlindEnvs(training, num_envs, observation, "SameStep"))

        train = load_entrant(self._name, self._options)
        self._act = train(make_envs, training.steps, training.seed, **self._options)
        if not callable(self._act):
            raise InputError(
                f"{self._name} returned {type(self._act).__name__}, which is no policy. Return a function "
                "from batched observations to actions."
            )

    def policy(self) -> Policy:
        return lambda observation, _: self._act(_in_form(observation, self._form))


def load_entrant(name: str, options: dict[str, object]) -> Callable[..., Act]:
    """The function that `name` stands for, which must take these options."""
    train = plugins.load("entrant", name, OUR_ENTRANTS)
    try:
        if isinstance(train, type):
            from fairrec_gym.harness.sb3.entrant import as_entrant

            return as_entrant(train, options)
        inspect.signature(train).bind(None, 0, 0, **options)
    except TypeError as error:
        raise InputError(f"{name}(make_envs, steps, seed, **options) cannot be called: {error}.") from error
    return train


def uniform(make_envs: Callable[..., VectorEnv], steps: int, seed: int) -> Act:
    slots, rng = spaces.flatdim(make_envs(1, "flat").single_action_space), np.random.default_rng(seed)
    return lambda observations: rng.integers(slots, size=len(observations))


def _in_form(parts: Observation, form: str) -> Observation:
    return np.concatenate(list(parts.values()), -1) if form == "flat" and isinstance(parts, dict) else parts
