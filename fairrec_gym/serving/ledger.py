"""All that serving remembers, and its file. Everything goes by id or name, so that it outlasts a run."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import astuple, dataclass, field, replace
from pathlib import Path

import numpy as np

from fairrec_gym.data.ratings import Scale
from fairrec_gym.engine.schedule import MOST_VISITS
from fairrec_gym.engine.task import ItemLife
from fairrec_gym.errors import InputError
from fairrec_gym.records import migrations, storage
from fairrec_gym.records.formats import LEDGERS, LedgerRecord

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
        episode = self.episode
        self.episode = Episode(min(episode.visits, visits), by_name(episode.counts), episode.steps)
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


@dataclass(eq=False)
class ServedLedger:
    scale: Scale
    exposure: Exposure = field(default_factory=Exposure)
    ratings: dict[str, dict[str, float]] = field(default_factory=dict)  # by user and item
    eligible: dict[str, list[str]] = field(default_factory=dict)  # by user
    awaited: dict[str, list[str]] = field(default_factory=dict)  # by user: shown, and not yet answered
    added: dict[str, str] = field(default_factory=dict)  # each new item's group
    lives: dict[str, ItemLife] = field(default_factory=dict)  # by item
    retired: set[str] = field(default_factory=set)
    forgotten: set[str] = field(default_factory=set)  # digests of users' ids
    _seen: dict[Path, str] = field(default_factory=dict)  # a digest of each file, as it was read or written

    def forget(self, user: str) -> None:
        for table in (self.ratings, self.eligible, self.awaited):
            table.pop(user, None)
        self.forgotten.add(_digest(user.encode()))

    def count_hit(self, item: str, group: int) -> None:
        self.exposure.total[HITS, group] += 1
        if (record := self.lives.get(item)) and record.hits < record.showings:  # It may be in a new life.
            record.hits += 1

    def has_forgotten(self, user: str) -> bool:
        return _digest(user.encode()) in self.forgotten

    def write(self, path: Path) -> None:
        exposure = self.exposure
        record = LedgerRecord(
            scale=(float(self.scale.low), float(self.scale.high)),
            groups=exposure.groups,
            total=exposure.total.tolist(),
            episode=exposure.episode.counts.tolist(),
            visits=exposure.episode.visits,
            steps=exposure.episode.steps,
            launches={item: astuple(life) for item, life in self.lives.items()},
            ratings=self.ratings,
            eligible=self.eligible,
            awaited=self.awaited,
            added=self.added,
            retired=sorted(self.retired),
            forgotten=sorted(self.forgotten),
        )
        path = path.resolve()
        with storage.claimed(path.with_name(f".{path.name}.lock")):
            there = path.read_bytes() if path.exists() else b""
            if there and _digest(there) != self._seen.get(path):
                raise InputError(
                    f"{path} holds something that this recommender has not read, and saving would destroy "
                    "it. Save to another file. To go on from a ledger, open it with ledger=, in one process."
                )
            LEDGERS.write(path, record)
            self._seen[path] = _digest(path.read_bytes())

    @classmethod
    def read(cls, path: Path, scale: Scale, lowest_hit: float) -> ServedLedger:
        if not path.is_file():
            raise InputError(f"There is no ledger at {path}. To start a new one, leave ledger= out.")
        path = path.resolve()
        seen = {path: _digest(path.read_bytes())}  # First, so that a save meanwhile is not taken for read.
        stored = LEDGERS.read(path)
        ratings = np.array([rating for given in stored.ratings.values() for rating in given.values()])
        is_outside = ((ratings < scale.low) | (ratings > scale.high)).any()
        hits = (ratings >= lowest_hit).sum()
        lacks_hits = migrations.lost_its_hits(stored.scale, sum(stored.total[HITS]), hits)
        if is_outside or lacks_hits or stored.scale not in (None, (scale.low, scale.high)):
            raise InputError(
                f"{path} holds ratings on another scale than this run's, {scale.low:g} to {scale.high:g}. "
                "Serve a run that has the ledger's rating_scale=, or start a new ledger in another file."
            )
        episode = Episode(stored.visits, np.array(stored.episode), stored.steps)
        return cls(
            scale,
            Exposure(stored.groups, np.array(stored.total), episode),
            stored.ratings,
            stored.eligible,
            stored.awaited,
            stored.added,
            {item: ItemLife(*life) for item, life in stored.launches.items()},
            set(stored.retired),
            set(stored.forgotten),
            seen,
        )


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
