"""Notes on a Stable-Baselines3 model what it learns from, so that `evaluate` knows after saving and loading.

SB3 saves every attribute of a model, but nothing about its environments, and it offers them no hook. It does
reset them when learning begins, so an environment that is reset looks for the model among its callers.
"""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import Any

import gymnasium
from gymnasium.wrappers import ClipAction, FlattenObservation

from fairrec_gym.records.origin import Origin

ATTRIBUTE = "fairrec_history"
# They change nothing that `evaluate` does not repeat.
_HARMLESS_WRAPPERS = (FlattenObservation, ClipAction)


def note_if_learning(origin: Origin) -> None:
    if "stable_baselines3" not in sys.modules:
        return
    frame: Any = sys._getframe(2)
    while frame is not None:
        if frame.f_code.co_name == "_setup_learn" and hasattr(model := frame.f_locals.get("self"), "env"):
            note(model, [origin])
            return
        frame = frame.f_back


def note_all_environments(model: Any) -> None:
    """Also those in subprocesses, which cannot find the model."""
    if not getattr(model.env.unwrapped, "closed", False) and model.env.has_attr("origin"):
        note(model, model.env.get_attr("origin"))


def note(model: Any, origins: Iterable[Origin]) -> None:
    """Origins add up. Wrappers and normalisation are those of the latest environment."""
    known = list(getattr(model, ATTRIBUTE, {}).get("origins", ()))
    for origin in origins:
        if origin.stored() not in known:
            known.append(origin.stored())
    history = {"format": 1, "origins": known, "wrappers": _wrappers(model.env)}
    setattr(model, ATTRIBUTE, history | {"normalisation": normalisation(model)})


def normalisation(model: Any) -> dict[str, Any] | None:
    """What the model's `VecNormalize` shapes observations by. `obs_rms` goes on being updated."""
    normaliser = model.get_vec_normalize_env() if hasattr(model, "get_vec_normalize_env") else None
    if normaliser is None or not normaliser.norm_obs:
        return None
    return {name: getattr(normaliser, name) for name in ("obs_rms", "norm_obs_keys", "clip_obs", "epsilon")}


def _wrappers(envs: Any) -> list[str]:
    """The names of those that change observations or actions."""
    names, env = [], next(iter(getattr(envs.unwrapped, "envs", ())), None)
    while isinstance(env, gymnasium.Wrapper):
        changes = isinstance(env, gymnasium.ObservationWrapper | gymnasium.ActionWrapper)
        if changes and not isinstance(env, _HARMLESS_WRAPPERS):
            names.append(type(env).__name__)
        env = env.env
    return names
