"""The observation space. It carries its environment's origin, since a model keeps its space, saved or not.

SB3 saves every attribute of a model, but nothing about its environments, and it offers them no hook. It does
reset them when learning begins, so an environment that is reset looks for the model among its callers.
"""

import sys
from collections.abc import Iterable
from types import FrameType
from typing import TYPE_CHECKING, Any, TypedDict

import gymnasium
from gymnasium import spaces
from gymnasium.wrappers import ClipAction, FlattenObservation

from fairrec_gym.engine.observations import ObservationLayout
from fairrec_gym.records.formats import Origin
from fairrec_gym.records.storage import Document

if TYPE_CHECKING:
    from stable_baselines3.common.base_class import BaseAlgorithm
    from stable_baselines3.common.vec_env import VecEnv

# They change nothing that `evaluate` does not repeat.
_HARMLESS_WRAPPERS = (FlattenObservation, ClipAction)


class ObservationParts(spaces.Dict):
    """A `Dict` that passes on its origin when a wrapper flattens it. Saved models name this class."""


@spaces.flatten_space.register
def _flatten(space: ObservationParts) -> Any:
    flat = spaces.flatten_space.dispatch(spaces.Dict)(space)
    vars(flat)["fairrec_origin"] = getattr(space, "fairrec_origin", None)
    return flat


def observation_space(layout: ObservationLayout, origin: Origin) -> spaces.Space:
    space = ObservationParts(list(layout.boxes.items()))
    vars(space)["fairrec_origin"] = origin.stored()
    return spaces.flatten_space(space) if layout.is_flat else space


def origin_of(space: spaces.Space) -> Origin | None:
    stored = getattr(space, "fairrec_origin", None)
    return Origin.from_stored(stored) if stored else None


class History(TypedDict, total=False):
    """A plain dict, since a saved model pickles it."""

    origins: list[Document]
    wrappers: list[str]
    normalisation: dict[str, object] | None


def note_if_learning(origin: Origin) -> None:
    if "stable_baselines3" not in sys.modules:
        return
    frame: FrameType | None = sys._getframe(2)
    while frame is not None:
        if frame.f_code.co_name == "_setup_learn" and hasattr(frame.f_locals.get("self"), "env"):
            note(frame.f_locals["self"], [origin])
            return
        frame = frame.f_back


def note_all_environments(model: "BaseAlgorithm") -> None:
    """Also those in subprocesses, which cannot find the model."""
    envs = model.env
    if envs is not None and not getattr(envs.unwrapped, "closed", False) and envs.has_attr("origin"):
        note(model, envs.get_attr("origin"))


def note(model: "BaseAlgorithm", origins: Iterable[Origin]) -> None:
    """Origins add up. Wrappers and normalisation are those of the latest environment."""
    known = list(history_of(model).get("origins", ()))
    for origin in origins:
        if origin.stored() not in known:
            known.append(origin.stored())
    history = History(origins=known, wrappers=_wrappers(model.env), normalisation=normalisation(model))
    vars(model)["fairrec_history"] = history


def history_of(model: "BaseAlgorithm") -> History:
    """It is empty for a model that has not learned here."""
    return getattr(model, "fairrec_history", History())


def normalisation(model: "BaseAlgorithm") -> dict[str, object] | None:
    """What the model's `VecNormalize` shapes observations by. `obs_rms` goes on being updated."""
    normaliser = model.get_vec_normalize_env() if hasattr(model, "get_vec_normalize_env") else None
    if normaliser is None or not normaliser.norm_obs:
        return None
    return {name: getattr(normaliser, name) for name in ("obs_rms", "norm_obs_keys", "clip_obs", "epsilon")}


def _wrappers(envs: "VecEnv | None") -> list[str]:
    """The names of those that change observations or actions."""
    names = []
    members = getattr(envs.unwrapped, "envs", ()) if envs else ()
    env = next(iter(members), None)
    while isinstance(env, gymnasium.Wrapper):
        changes = isinstance(env, gymnasium.ObservationWrapper | gymnasium.ActionWrapper)
        if changes and not isinstance(env, _HARMLESS_WRAPPERS):
            names.append(type(env).__name__)
        env = env.env
    return names
