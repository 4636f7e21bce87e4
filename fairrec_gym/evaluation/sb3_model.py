"""Evaluating a Stable-Baselines3 model: what it was trained on, and how it acts."""

from __future__ import annotations

import inspect
from typing import Any

import numpy as np
from gymnasium import spaces

from fairrec_gym.envs.batch import Batch
from fairrec_gym.envs.context import Context
from fairrec_gym.envs.stage import Origin, Stage
from fairrec_gym.errors import InputError
from fairrec_gym.evaluation.agent import Policy


def model_stage(model: Any, env_id: str, keywords: dict[str, Any]) -> Stage:
    form = {
        "action": "item" if isinstance(model.action_space, spaces.Discrete) else "vector",
        "observation": "dict" if isinstance(model.observation_space, spaces.Dict) else "flat",
    }
    origin = _origin(model)
    if origin is None:
        stage = Stage.of(env_id, **form | keywords)
    elif origin.keywords["users"] == keywords["users"] != "train":
        raise InputError(
            f"The model was trained on the {keywords['users']} users. Train it with users='train'."
        )
    else:
        stage = Stage.matching(Origin(origin.fingerprint, origin.keywords | form), env_id, **keywords)
    batch = Batch(stage, 1)
    for theirs, ours in (
        (model.observation_space, batch.layout.space),
        (model.action_space, batch.actions.space),
    ):
        if spaces.flatdim(theirs) != spaces.flatdim(ours):
            raise InputError(
                f"The model has a space of {spaces.flatdim(theirs)} numbers where {env_id} has "
                f"{spaces.flatdim(ours)}. Pass the keywords that it was trained with."
            )
    return stage


def model_policy(model: Any) -> Policy:
    takes_masks = "action_masks" in inspect.signature(model.predict).parameters
    normaliser = model.get_vec_normalize_env() if hasattr(model, "get_vec_normalize_env") else None
    memory = None

    def act(observation: Any, context: Context) -> np.ndarray:
        nonlocal memory
        seen = normaliser.normalize_obs(observation) if normaliser else observation
        masks = {"action_masks": context.allowed} if takes_masks else {}
        actions, memory = model.predict(seen, memory, context.new_episode, deterministic=True, **masks)
        return actions

    return act


def _origin(model: Any) -> Origin | None:
    if stamp := getattr(model.observation_space, "fairrec_origin", None):
        return Origin(*stamp)
    env = getattr(model, "env", None)  # A wrapper has replaced the space, but the environment still knows.
    if env is not None and env.has_attr("visible"):
        visible = env.get_attr("visible", [0])[0]
        return Origin(visible.fingerprint, visible.settings)
    return None
