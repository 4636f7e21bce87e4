"""What was played, as metrics read it, and what a metric is."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from fairrec_gym.world.visible import Visible


@dataclass(frozen=True)
class Trajectories:
    steps: np.ndarray  # STEP, for each position, episode by episode and in order
    episodes: np.ndarray  # the episode of each step
    tally: dict[str, np.ndarray] = field(default_factory=dict)  # columns, with a row for each episode's items
    recorded: dict[str, np.ndarray] = field(default_factory=dict)  # the task's own columns, beside `steps`

    @cached_property
    def visits(self) -> np.ndarray:
        """The visit of each step, numbered from 0. A user may have several."""
        return np.cumsum((self.steps["position"] == 0) & (self.steps["place"] == 0)) - 1

    @property
    def visit_count(self) -> int:
        return int(self.visits[-1]) + 1

    @cached_property
    def answered(self) -> np.ndarray:
        """The steps that got an answer: their item was allowed, and looked at."""
        return self.steps[self.steps["allowed"] & self.steps["examined"]]

    def items_of_first(self, episodes: int) -> np.ndarray:
        return self.steps["item"][self.episodes < episodes]


class Outcome:
    """Trajectories in their world, with the sums that several metrics share."""

    def __init__(self, played: Trajectories, visible: Visible) -> None:
        self.played: Trajectories = played
        self.visible: Visible = visible
        self.steps: np.ndarray = played.steps
        self.tally = played.tally
        self.recorded: dict[str, np.ndarray] = played.recorded
        self.steps_due: int = played.visit_count * visible.play.horizon  # had no user left early
        shown, groups = self.steps[self.steps["allowed"]], len(visible.targets)
        # (items,) how often each was shown
        self.showings: np.ndarray = np.bincount(shown["item"], minlength=len(visible.groups))
        # (l,) each group's share of the steps that were due
        attention = np.bincount(shown["group"], visible.position_shares[shown["place"]], groups)
        self.exposure: np.ndarray = attention / self.steps_due
        # The catalogue that coverage and spread are measured on.
        self.in_play: np.ndarray | slice = np.unique(self.tally["item"]) if self.tally else slice(None)

    @cached_property
    def targets(self) -> np.ndarray:
        """(l,) the world's targets or, where items have dues of their own, each group's share of those."""
        visible, due = self.visible, self.tally.get("due")
        if due is None or not due.any():
            return visible.targets
        return np.bincount(visible.groups[self.tally["item"]], due, len(visible.targets)) / due.sum()

    @cached_property
    def by_visit(self) -> dict[str, np.ndarray]:
        """Columns with a row for each visit, in the order of the users."""
        played, steps, play = self.played, self.steps, self.visible.play
        visit_keys = steps["user"] * played.visit_count + played.visits
        _, firsts, rows = np.unique(visit_keys, return_index=True, return_inverse=True)
        users = steps["user"][firsts]
        episodes = played.episodes[firsts]
        taken = np.bincount(rows) // play.slate_size
        chances = np.bincount(rows, steps["examined"]) + play.horizon - taken
        return {
            "user": self.visible.user_ids[users],
            "episode": episodes,
            "eta": self.visible.diversity[users].astype(np.float64),
            "precision": np.bincount(rows, steps["hit"]) / chances,
            "propfair": steps["propfair"][steps["done"]][episodes],
            "return": np.bincount(rows, steps["scored"]),
            "reward": np.bincount(rows, steps["reward"]),
            "steps": taken,
            "disallowed": np.bincount(rows[~steps["allowed"]], minlength=len(users)),
        }


@dataclass(frozen=True)
class Metric:
    """A row of the table of metrics. It is stored under its name there, or in `Task.own_metrics`."""

    title: str
    sign: int  # 1 if higher is better, -1 if lower is, and 0 if it describes a run and does not rank it
    meaning: str = ""  # for the manual
    # Pools a world's episodes into one number, or gives None where the metric does not apply. Reports
    # then take the mean over worlds. A row that was read from a stored run has only its labels.
    compute: Callable[[Outcome], float | None] = lambda outcome: None
    digits: int = 3
