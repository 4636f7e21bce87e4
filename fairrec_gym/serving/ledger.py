"""All that serving remembers, and its file. Everything goes by id or name, so that it outlasts a run."""

import warnings
from collections.abc import Sequence
from contextlib import AbstractContextManager
from copy import copy, deepcopy
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from fairrec_gym.engine.schedule import FEWEST_VISITS, MOST_VISITS
from fairrec_gym.errors import InputError
from fairrec_gym.records import migrations, storage
from fairrec_gym.records.digests import bytes_digest
from fairrec_gym.records.formats import LEDGERS, LedgerRecord
from fairrec_gym.serving.bundle import Bundle
from fairrec_gym.serving.forgotten import ForgottenUsers

# The rows of (3, l) counts. A whole slate adds 1 to SHOWN, and each group's target to DUE.
SHOWN, HITS, DUE = range(3)


@dataclass(eq=False)
class Episode:
    """It lasts for the steps of `visits` whole visits, however many users it takes to fill them."""

    visits: int
    counts: np.ndarray
    steps: int = 0

    def cost(self) -> np.ndarray:
        """(2,) its exposure beyond what was due so far, and all its exposure."""
        shown, _, due = self.counts
        return np.array([np.maximum(shown - due, 0).sum(), shown.sum()])


class Exposure:
    """The record's counts, while they are in use. Groups that have left keep theirs, at the end."""

    def __init__(self, record: LedgerRecord) -> None:
        self.record = record
        self.total = np.array(record.total)
        self.episode = Episode(record.visits, np.array(record.episode), record.steps)  # a new visit's
        self.visits = self.horizon = 1  # of a whole episode

    def adopt(self, groups: Sequence[str], visits: int, horizon: int) -> None:
        """Carries the counts over to these groups, by name, and to episodes of this length."""
        names = list(dict.fromkeys([*groups, *self.record.groups]))

        def by_name(counts: np.ndarray) -> np.ndarray:
            columns = dict(zip(self.record.groups, counts.T, strict=True))
            return np.column_stack([columns.get(name, np.zeros(3)) for name in names])

        episode = self.episode
        self.episode = Episode(min(episode.visits, visits), by_name(episode.counts), episode.steps)
        self.total = by_name(self.total)
        self.record.groups, self.visits, self.horizon = names, visits, horizon

    def next_episode(self, last: Episode | None) -> Episode:
        """The episode of a visit's next step. `last` is that of its last step, if it has had one."""
        if last is not None and self._steps_left(last) > 0:
            return last
        is_shared = self.visits > 1
        if self._steps_left(self.episode) <= 0 or (last is not None and not is_shared):
            self.episode = Episode(self.visits, np.zeros_like(self.total))
        # Nobody knows whether the last user will go on. So one who does not share takes up a copy.
        return self.episode if is_shared else replace(self.episode, counts=self.episode.counts.copy())

    def count_step(self, episode: Episode, groups: np.ndarray, shares: np.ndarray, due: np.ndarray) -> None:
        for counts in (episode.counts, self.total):
            np.add.at(counts[SHOWN], groups, shares)
            counts[DUE, : len(due)] += due
        self.advance(episode, 1)
        if self.visits == 1:
            self.episode = episode

    def advance(self, episode: Episode, steps: int) -> None:
        """An episode that this fills adds to the record's `cost` and `credit`."""
        if 0 < self._steps_left(episode) <= steps:
            record, (excess, shown) = self.record, episode.cost()
            record.cost = record.cost[0] + excess, record.cost[1] + shown
            if record.bound is not None:  # With a cap, a fair past cannot pay for a long unfair spell.
                most = record.bound * max(self.visits, FEWEST_VISITS) * self.horizon
                record.credit = min(record.credit + record.bound * shown - excess, most)
        episode.steps += steps

    def cost(self) -> float:
        excess, shown = self.record.cost + self.episode.cost() * (self._steps_left(self.episode) > 0)
        return float(excess / max(shown, 1))

    def _steps_left(self, episode: Episode) -> int:
        return episode.visits * self.horizon - episode.steps


class Ledger:
    """A user's entry in a table of `record` is replaced and never changed, so a shallow copy holds still."""

    def __init__(self, bundle: Bundle, path: Path | None) -> None:
        self._seen: dict[Path, str] = {}  # a digest of each file, as it was read or written
        scale = bundle.visible.ratings.scale
        self.record = record = self._read(path, bundle) if path else LedgerRecord(None, MOST_VISITS)
        record.scale = float(scale.low), float(scale.high)
        bound = None if bundle.visible.task.new_item_server else bundle.visible.play.bound
        if record.bound != bound:
            record.bound, record.cost, record.credit = bound, (0, 0), 0
        self.exposure = Exposure(record)
        self.forgotten = ForgottenUsers(record, bundle.visible.ratings)
        self.forgotten.add(migrations.take_plain_marks(record.forgotten, bundle.visible.user_ids.tolist()))
        if self.forgotten.are_of_another_log:
            advice = "If this folder's log still has any of them, forget() them again."
            warnings.warn(f"{path} has forgotten users of an unrelated log. {advice}", stacklevel=3)

    def write(self, path: Path, lock: AbstractContextManager[object]) -> None:
        """`lock` guards the ledger, and is held only to copy it."""
        with storage.claimed(path.with_name(f".{path.name}.lock")):
            there = path.read_bytes() if path.exists() else b""
            if there and bytes_digest(there) != self._seen.get(path):
                raise InputError(
                    f"{path} holds something that this recommender has not read, and saving would destroy "
                    "it. Save to another file. To go on from a ledger, open it with ledger=, in one process."
                )
            with lock:
                episode = self.exposure.episode
                fields = {name: copy(value) for name, value in vars(self.record).items()}
                fields |= {"total": self.exposure.total.tolist(), "lives": deepcopy(self.record.lives)}
                fields.update(episode=episode.counts.tolist(), visits=episode.visits, steps=episode.steps)
            storage.remove_leftovers(path)  # They may hold users who have been forgotten since.
            LEDGERS.write(path, fields)
            self._seen[path] = bytes_digest(path.read_bytes())

    def _read(self, path: Path, bundle: Bundle) -> LedgerRecord:
        if not path.is_file():
            raise InputError(
                f"There is no ledger at {path}. To start one, leave ledger= out, or give --save."
            )
        self._seen[path] = bytes_digest(path.read_bytes())  # First, or a save meanwhile would count as read.
        stored, scale = LEDGERS.read(path), bundle.visible.ratings.scale
        ratings = np.array([rating for given in stored.ratings.values() for rating in given.values()])
        is_outside = ((ratings < scale.low) | (ratings > scale.high)).any()
        hits = (ratings >= bundle.lowest_hit).sum()
        lacks_hits = migrations.lost_its_hits(stored.scale, sum(stored.total[HITS]), hits)
        if is_outside or lacks_hits or stored.scale not in (None, (scale.low, scale.high)):
            raise InputError(
                f"{path} holds ratings on another scale than this run's, {scale.low:g} to {scale.high:g}. "
                "Serve a run that has the ledger's rating_scale=, or start a new ledger in another file."
            )
        return stored
