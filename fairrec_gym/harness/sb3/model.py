"""Evaluating a Stable-Baselines3 model: what it was trained on, and how it acts."""

import inspect
import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import VecNormalize

from fairrec_gym import Context, InputError
from fairrec_gym.engine.observations import Policy
from fairrec_gym.envs.observations import history_of, normalisation, note_all_environments, origin_of
from fairrec_gym.envs.sb3 import SpacesOnly
from fairrec_gym.envs.scenario import Scenario
from fairrec_gym.records.formats import Origin


def takes_masks(algorithm: BaseAlgorithm | type[BaseAlgorithm]) -> bool:
    return "action_masks" in inspect.signature(algorithm.predict).parameters


def model_scenario(model: BaseAlgorithm, env_id: str, keywords: dict[str, Any]) -> Scenario:
    # A wrapper may have flattened the observations that the origin tells of.
    form = {"observation": "dict" if isinstance(model.observation_space, spaces.Dict) else "flat"}
    if origins := checked_origins(model, keywords["users"]):
        origin = replace(origins[0], keywords=origins[0].keywords | form)
        scenario = Scenario.matching(origin, env_id, **keywords)
    else:
        form["action"] = "vector" if isinstance(model.action_space, spaces.Box) else "item"
        scenario = Scenario.of(env_id, **form | keywords)
    _check_it_saw_the_same(model, SpacesOnly(scenario.visible, 1))
    if not origins:
        warnings.warn("The model does not tell what it was trained on. Pass the same keywords.", stacklevel=3)
    return scenario


def checked_origins(model: BaseAlgorithm, users: str) -> list[Origin]:
    """The one that it was built on, and all that it has learned from. `users` are about to be played."""
    # Giving a model an environment clears its last observation, and only learning sets it again.
    if getattr(model, "env", None) is not None and getattr(model, "_last_obs", None) is not None:
        note_all_environments(model)
    built_on = origin_of(model.observation_space)
    origins = [built_on] if built_on else []
    origins += map(Origin.from_stored, history_of(model).get("origins", ()))
    if users != "train" and any(origin.keywords["users"] == users for origin in origins):
        raise InputError(f"The model was trained on the {users} users. Train it with users='train'.")
    if len({origin.fingerprint for origin in origins}) > 1:
        raise InputError(
            "The model was trained on several worlds, and each shows another's hidden ratings. Train a model "
            "for each."
        )
    return origins


def model_policy(model: BaseAlgorithm) -> Policy:
    is_masked = takes_masks(model)
    normaliser, memory = _normaliser(model), None

    def act(observation: Any, context: Context) -> np.ndarray:
        nonlocal memory
        seen = normaliser.normalize_obs(observation) if normaliser else observation
        masks = {"action_masks": context.action_masks} if is_masked else {}
        actions, memory = model.predict(seen, memory, context.new_episode, deterministic=True, **masks)
        return actions

    return act


def _normaliser(model: BaseAlgorithm) -> VecNormalize | None:
    """The one that it last learned under. Without a record of that, the one that it has now."""
    history = history_of(model)
    attributes = history["normalisation"] if history else normalisation(model)
    if attributes is None:
        return None
    normaliser = VecNormalize.__new__(VecNormalize)  # as unpickling makes one, with no environment
    vars(normaliser).update(attributes, norm_obs=True)
    return normaliser


def _check_it_saw_the_same(model: BaseAlgorithm, envs: SpacesOnly) -> None:
    if wrappers := history_of(model).get("wrappers"):
        raise InputError(
            f"The model learned from other observations or actions, through {', '.join(wrappers)}. Evaluate "
            "a function that does the same and then calls the model."
        )
    space, last = envs.observation_space, getattr(model, "_last_obs", None)
    same = model.observation_space == space and model.action_space == envs.action_space
    if same and _normaliser(model) is None:
        if last is not None:
            first_row = {name: part[0] for name, part in last.items()} if isinstance(last, dict) else last[0]
            same = first_row in space
        elif not history_of(model) and not hasattr(model, "replay_buffer"):
            # Loading with an environment clears `last`. On-policy models keep this only under a VecNormalize.
            same = getattr(model, "_last_original_obs", None) is None
    if not same:
        raise InputError(
            "The model learned from other observations or actions than this environment's. Pass the keywords "
            "that it had, load it with its VecNormalize, or evaluate a function that does its wrappers' work."
        )
