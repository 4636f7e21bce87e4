"""The form of action and observation that a Stable-Baselines3 algorithm can learn from."""

import inspect
from contextlib import suppress
from typing import Any

import gymnasium
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm


def form_for(algorithm: type[BaseAlgorithm], actions: tuple[str, ...]) -> dict[str, str]:
    """As keywords of an environment, with the first of `actions` that it supports."""
    form = {"action": "item" if takes_masks(algorithm) else _supported_action(algorithm, actions)}
    if policy_name(algorithm, "flat") and not policy_name(algorithm, "dict"):
        form["observation"] = "flat"
    return form


def takes_masks(algorithm: BaseAlgorithm | type[BaseAlgorithm]) -> bool:
    return "action_masks" in inspect.signature(algorithm.predict).parameters


def policy_name(algorithm: type[BaseAlgorithm], observation: str) -> str | None:
    """Of its own policy for that form of observation, if it has one."""
    prefix = "Mlp" if observation == "flat" else "Multi"
    return next((name for name in algorithm.policy_aliases if name.startswith(prefix)), None)


class _Probe(gymnasium.Env):
    observation_space = spaces.Box(-1, 1, (1,))

    def __init__(self, action_space: spaces.Space) -> None:
        self.action_space = action_space


def _supported_action(algorithm: type[BaseAlgorithm], actions: tuple[str, ...]) -> str:
    """Only a constructor knows the spaces that it supports. If it needs more options, its parent answers."""
    ancestors: list[Any] = [cls for cls in algorithm.__mro__ if issubclass(cls, BaseAlgorithm)]
    for cls in ancestors:
        policy = next(iter(cls.policy_aliases.values()), None)
        for action in actions:
            space = spaces.Discrete(2) if action == "candidate" else spaces.Box(-1, 1, (1,))
            with suppress(Exception):
                cls(policy=policy, env=_Probe(space), device="cpu", _init_setup_model=False)
                return action
    return actions[0]
