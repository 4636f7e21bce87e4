"""The groups' counts: over all time, and in the episode that an agent observes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from fairrec_gym.engine.schedule import MOST_VISITS

SHOWN = 0
HITS = 1


@dataclass(eq=False)
class Episode:
    """It lasts for the steps of `visits` whole visits, however many users it takes to fill them."""

    visits: int = MOST_VISITS
    counts: np.ndarray = field(default_factory=lambda: np.zeros((2, 0)))  # (2, l) SHOWN and HITS
    steps: int = 0


@dataclass(eq=False)
class Exposure:
    """A whole slate adds 1 to SHOWN. Groups that have left the catalogue keep their counts, at the end."""

    groups: list[str] = field(default_factory=list)
    total: np.ndarray = field(default_factory=lambda: np.zeros((2, 0)))  # (2, l)
    episode: Episode = field(default_factory=Episode)  # the one that a new visit goes on with
    visits: int = 1  # in a whole episode
    horizon: int = 1

    @property
    def steps(self) -> int:
        """Over all time."""
        return round(self.total[SHOWN].sum())

    def adopt(self, groups: Sequence[str], visits: int, horizon: int) -> None:
        """Carries the counts over to these groups, by name, and to episodes of this length."""
        names = list(dict.fromkeys([*groups, *self.groups]))

        def by_name(counts: np.ndarray) -> np.ndarray:
            columns = dict(zip(self.groups, counts.T, strict=True))
            return np.column_stack([columns.get(name, np.zeros(2)) for name in names])

        self.total = by_name(self.total)
        self.episode = Episode(
            min(self.episode.visits, visits), by_name(self.episode.counts), self.episode.steps
        )
        self.groups = names
        self.visits = visits
        self.horizon = horizon

    def new_episode(self, visits: int) -> None:
        self.episode = Episode(visits, np.zeros_like(self.total))

    def next_episode(self, last: Episode | None) -> Episode:
        """The episode of a visit's next step. `last` is that of its last step, if it has had one."""
        if last is not None and not self._is_full(last):
            return last
        is_shared = self.visits > 1
        if self._is_full(self.episode) or (last is not None and not is_shared):
            self.new_episode(self.visits)
        if is_shared:
            return self.episode
        # Nobody knows whether the last user will go on. So this one takes up a copy of their counts.
        return replace(self.episode, counts=self.episode.counts.copy())

    def count_step(self, episode: Episode, groups: np.ndarray, shares: np.ndarray) -> None:
        for counts in (episode.counts, self.total):
            np.add.at(counts[SHOWN], groups, shares)
        episode.steps += 1
        if self.visits == 1:
            self.episode = episode

    def _is_full(self, episode: Episode) -> bool:
        return episode.steps >= episode.visits * self.horizon
