"""The interface that every agent, ours or anyone's, implements."""

from collections.abc import Callable, Mapping
from functools import partial, wraps
from pathlib import Path
from types import MethodType
from typing import Any, ClassVar

import numpy as np
import safetensors.numpy

from fairrec_gym import InputError, Training, Visible, plugins
from fairrec_gym.engine.observations import Policy
from fairrec_gym.harness.bound import validation_score
from fairrec_gym.records import storage, user_code

_WEIGHTS = "weights.safetensors"
# The attribute by which a policy names its agent, so that `evaluate` plays it in the right world.
MADE_BY = "fairrec_agent"


class Agent:
    """Implement `policy`. An agent that learns also implements `learn`, `state` and `restore`.

    Args:
        visible: What it may know of the world. It gets a copy of its own.
        seed: For its random draws.

    Attributes:
        env_settings: Keywords of the environments that it wants: `action`, `observation`, `observe_mask`,
            `candidates`, `group_actions`, `reward`, `fairness_weight` and `bound`.
            The user may override the last five.
        reads_hidden: If set, it is also built with `answers=`, and is listed as a reference, not as a rival.
        no_slates: Why it cannot rank a slate, if it cannot. It is then refused wherever there are slates.
        updates: How many updates `learn` has made. If it is None, a change in `state()` stands for one.
        device: If it has one, runs record it as where the agent trained.
    """

    env_settings: ClassVar[dict[str, Any]] = {"action": "item"}
    reads_hidden: ClassVar[bool] = False
    no_slates: ClassVar[str | None] = None
    has_checkpoints: ClassVar[bool] = True  # If not, it is never validated or saved, as in the suite.
    updates: int | None = None
    form_options: Mapping[str, object] = {}

    def __init_subclass__(cls, **keywords: object) -> None:
        super().__init_subclass__(**keywords)
        user_code.digests(plugins.name_of(cls))  # while the file still holds what was imported
        for name, wrap in (("__init__", _with_own_visible), ("policy", _naming_its_agent)):
            if name in vars(cls) or getattr(cls, name) is Agent.__init__:
                setattr(cls, name, wrap(getattr(cls, name)))

    def __init__(self, visible: Visible, seed: int = 0) -> None:
        self.visible, self.seed = visible, seed

    @classmethod
    def env_settings_for(cls, options: Mapping[str, object]) -> dict[str, object]:
        """`env_settings`, where options change them. The agent then keeps those options in `form_options`."""
        return cls.env_settings

    @classmethod
    def refusal(cls, visible: Visible, options: Mapping[str, object]) -> str | None:
        """Why it cannot play this environment with these options, if it cannot."""
        return None

    def learn(self, training: Training) -> None:
        """Spends at most `training.steps` steps, and calls `training.report()` now and then."""

    def policy(self) -> Policy:
        """Returns a fresh function `(observations, context) -> actions`, all batched.

        It may keep state for each row of its batch. It is scored on a throw-away copy of the agent.
        """
        raise NotImplementedError(f"{type(self).__name__} needs a policy() method.")

    def checkpoint_score(self, validation: Mapping[str, float]) -> float:
        """The checkpoint with the highest score is the one that is tested. By default it is the return.

        Under `bound=` it is the most precise that keeps the bound, or else the least costly.

        Args:
            validation: The metrics on validation users, and under `reward` the reward being trained on.
        """
        return validation_score(validation, self.visible.play.bound, "return")

    def state(self) -> dict[str, np.ndarray]:
        """All that has been learned, as arrays of numbers."""
        if learns(self):
            raise InputError(f"{type(self).__name__} learns, so it needs state() and restore() to be saved.")
        return {}

    def restore(self, state: dict[str, np.ndarray]) -> None:
        """Takes back what `state` gave."""
        if state:
            raise InputError(f"{type(self).__name__} has a state(), so it needs restore() to be loaded.")

    def save(self, folder: Path | str) -> None:
        """Writes `state()` into `folder`. Override it, with `load`, to store something else."""
        arrays = {name: np.array(array, order="C") for name, array in self.state().items()}
        if wrong := [name for name, array in arrays.items() if array.dtype.kind not in "biuf"]:
            raise InputError(
                f"{type(self).__name__}.state() may hold arrays of numbers, but {wrong[0]!r} is not one."
            )
        storage.write(Path(folder) / _WEIGHTS, safetensors.numpy.save(arrays))

    def load(self, folder: Path | str) -> None:
        """Reads what `save` wrote."""
        self.restore(safetensors.numpy.load_file(Path(folder) / _WEIGHTS))


def by_training_reward(agent: Agent, validation: Mapping[str, float]) -> float:
    """A `checkpoint_score` for an agent that is defined by its reward, as the papers' are."""
    return validation_score(validation, agent.visible.play.bound)


def learns(agent: Agent) -> bool:
    return type(agent).learn is not Agent.learn


def _with_own_visible(init: Callable[..., None]) -> Callable[..., None]:
    """The copy is made before the class's own code runs, since that may keep the arrays that it is passed."""

    @wraps(init)
    def wrapped(self: Agent, *arguments: object, **keywords: object) -> None:
        if type(self).__init__ is wrapped:
            arguments = tuple(map(_copied, arguments))
            keywords = {name: _copied(value) for name, value in keywords.items()}
        init(self, *arguments, **keywords)

    return wrapped


def _copied(value: object) -> object:
    return value.copy() if isinstance(value, Visible) else value


def _naming_its_agent(method: Callable[..., object]) -> Callable[..., object]:
    @wraps(method)
    def wrapped(self: Agent, *arguments: object, **keywords: object) -> object:
        policy = method(self, *arguments, **keywords)
        if callable(policy):
            if isinstance(policy, MethodType) or not hasattr(policy, "__dict__"):
                policy = partial(policy)
            vars(policy)[MADE_BY] = self
        return policy

    return wrapped
