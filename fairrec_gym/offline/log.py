"""A logged data set in memory."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fairrec_gym import InputError
from fairrec_gym.agents.ppo import candidate_columns
from fairrec_gym.engine.candidates import FEATURES

STEP_FIELDS = ("observations", "actions", "probabilities", "rewards", "scored", "done", "users", "items")
EPISODE_FIELDS = ("seeds", "final_observations")


@dataclass(frozen=True, eq=False, repr=False)
class Log:
    """Whole episodes of train users, one after another. Users and items are rows of `visible`."""

    observations: np.ndarray  # (steps, width) flat, before the action
    actions: np.ndarray  # (steps,) the candidate's slot, or the item
    probabilities: np.ndarray  # (steps,) the chance that the logging policy gave that action
    rewards: np.ndarray  # (steps,)
    scored: np.ndarray  # (steps,) what the step adds to the return, whichever reward is trained on
    done: np.ndarray  # (steps,) True at an episode's last step
    users: np.ndarray  # (steps,)
    items: np.ndarray  # (steps,)
    seeds: np.ndarray  # (episodes,) with which `reset` starts each one again
    final_observations: np.ndarray  # (episodes, width)
    columns: dict[str, slice]  # where each part of the `dict` observation lies in the flat one

    def __len__(self) -> int:
        return len(self.actions)

    @property
    def ends(self) -> np.ndarray:
        """(episodes,) the number of steps up to each one's end."""
        return np.flatnonzero(self.done) + 1

    @property
    def next_observations(self) -> np.ndarray:
        """(steps, width) after the action."""
        following = np.roll(self.observations, -1, axis=0)
        following[self.done] = self.final_observations
        return following

    @property
    def is_played(self) -> np.ndarray:
        """(episodes, longest) False after an episode's end."""
        lengths = np.diff(self.ends, prepend=0)
        return np.arange(lengths.max()) < lengths[:, None]

    def by_episode(self, values: np.ndarray, fill: float = 0) -> np.ndarray:
        """From (steps, ...) to (episodes, longest, ...), with `fill` after an episode's end."""
        is_played = self.is_played
        table = np.full(is_played.shape + values.shape[1:], fill, values.dtype)
        table[is_played] = values
        return table

    def first(self, steps: int) -> Self:
        """As many whole episodes as fit into `steps`."""
        episodes = int(np.searchsorted(self.ends, steps, side="right"))
        if not episodes:
            raise InputError(f"The first episode has {self.ends[0]:,} steps, so {steps:,} are too few.")
        kept = {name: getattr(self, name)[: self.ends[episodes - 1]] for name in STEP_FIELDS}
        kept |= {name: getattr(self, name)[:episodes] for name in EPISODE_FIELDS}
        return replace(self, **kept)

    @classmethod
    def joined(cls, parts: "Sequence[Log]") -> Self:
        """One after another."""
        names = STEP_FIELDS + EPISODE_FIELDS
        arrays = {name: np.concatenate([getattr(part, name) for part in parts]) for name in names}
        return cls(**arrays, columns=parts[0].columns)


def input_names(columns: dict[str, slice]) -> list[str]:
    """The features that are observed. Which item it is has no order, so it is no input."""
    return [name for name in FEATURES if name in columns and name != candidate_columns.ITEM]


def situation(observations: np.ndarray, columns: dict[str, slice]) -> np.ndarray:
    """(n, width) -> (n, k): the task's scalars, the candidates' mean features, and how uneven exposure is."""
    names = [name for name in FEATURES if name in columns]
    return candidate_columns.situation(observations, names, columns[names[0]].stop, input_names(columns))
