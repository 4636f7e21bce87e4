"""Episodes played side by side. Every environment, and evaluation, is built on this."""

import zlib
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.utils import seeding
from numpy.typing import ArrayLike

from fairrec_gym import Context, Visible, World
from fairrec_gym.engine import meter
from fairrec_gym.engine.actions import ACTION_FORMS
from fairrec_gym.engine.actions.candidate import OwnCandidates, read_by_slot
from fairrec_gym.engine.availability import Allowed, Availability
from fairrec_gym.engine.feedback import Feedback
from fairrec_gym.engine.observations import Observation, ObservationLayout
from fairrec_gym.engine.parts import Parts
from fairrec_gym.engine.schedule import Episodes
from fairrec_gym.engine.slates import totals
from fairrec_gym.engine.state import STEP
from fairrec_gym.errors import InputError, check_whole
from fairrec_gym.memory import check_fits
from fairrec_gym.settings import MIN_LIKED

MAX_ROWS = 1 << 16
# An observation's number, its bounds in Gymnasium's batched space, and the copies made on the way.
_BYTES_PER_NUMBER = 24


class Batch:
    """Arrays of items and of steps are (rows, n), for slates of n, also where n is 1.

    `purpose` says how a meter counts the steps. `feedback` stands in for the world's log and simulator, and
    the offers of `availability` for the world's. What that closes is closed beside what the task closes.
    """

    def __init__(
        self,
        world: World,
        rows: int,
        purpose: meter.Purpose = "learning",
        feedback: Feedback | None = None,
        availability: Availability = Availability(),  # noqa: B008
    ) -> None:
        check_whole("num_envs", rows, 1, MAX_ROWS)
        visible, play = world.visible, world.visible.play
        form = ACTION_FORMS[play.action]
        self.visible = visible
        self.rows = rows
        self.slate_size = play.slate_size
        self.layout = ObservationLayout(visible)
        self.action_space = form.space(visible)
        numbers = self.layout.width + int(np.prod(self.action_space.shape or 1))
        check_fits("num_envs", rows, numbers * _BYTES_PER_NUMBER)
        is_training = purpose == "learning" and play.users == "train"
        feedback = feedback or Feedback.of(world)
        self._parts = Parts(world, rows, feedback, availability, is_training, self.layout.sources)
        self.state, self._setup = self._parts.state, self._parts.setup
        if self._parts.candidates is None:
            self._form = form(world, self.state, self._setup.availability)
        else:
            self._form = OwnCandidates(form, self._parts.candidates, play.slate_size)
        self._mask_columns = self.layout.columns["action_mask"] if play.observe_mask else None
        self._source = meter.Source(world.identity, play.users, purpose, world.seed)
        self._started = self._seeded = False
        self._link_allowed()
        meter.join_those_of_parents()

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state)
        self._link_allowed()  # Unpickling turns a view of the state into an array of its own.
        meter.join_those_of_parents()

    def seed(self, seeds: Sequence[int | None]) -> None:
        """Row i goes on to play what a single environment seeded with `seeds[i]` plays."""
        for row, seed in enumerate(seeds):
            if seed is not None or not self._seeded:
                self.state.cursors["key"][row] = seeding.np_random(seed)[0].integers(2**62)
                self.state.cursors["episodes"][row] = 0
        self._seeded = True

    def reset(self, first_users: Sequence[object] = ()) -> None:
        """New episodes in every row. `first_users` holds an id, or None, for each row."""
        if first_users:
            self._put_first(dict(enumerate(first_users)))
        self.state.cursors["done"] = True
        self.restart()

    def reset_rows(self, chosen: np.ndarray, first_users: Sequence[object] = ()) -> None:
        """As `reset`, in the rows where `chosen` (rows,) is True. The others stay as they are."""
        if not (self._started or chosen.all()):
            raise ResetNeeded("Reset every row before resetting some.")
        self._put_first({row: id_ for row, id_ in enumerate(first_users) if chosen[row]})
        done = self.state.cursors["done"]
        waiting = done & ~chosen
        done[:] = chosen
        self.restart()
        done[:] = waiting

    def deal(self, episodes: Episodes, earlier_visits: int = 0) -> None:
        """Row i plays the users `episodes[i]`, as the visits after `earlier_visits` that are not played."""
        self._setup.queue.deal(episodes, earlier_visits)
        # An episode's random draws then depend on its users, and not on its row or its neighbours.
        self.state.cursors["key"] = [zlib.crc32(np.asarray(users, "<i8").tobytes()) for users in episodes]
        self.state.cursors["episodes"] = 0
        self.reset()

    def restart(self) -> None:
        """New episodes in the rows that are done."""
        self._started = True
        self._parts.restart()
        self._form.expire()

    def refresh_availability(self) -> None:
        """Applies what was written into the batch's `availability` since the last step."""
        self._parts.closures.update()
        self._form.expire()

    def set_counts(self, shown: np.ndarray, hits: np.ndarray) -> None:
        """Each group's exposure and hits so far, (rows, l), for an episode that is shared with others."""
        self.state.shown_counts[:] = shown
        self.state.hit_counts[:] = hits
        self.state.cursors["elapsed"] = shown.sum(-1).round()
        self.state.cursors["hits"] = hits.sum(-1).round()
        self._form.expire()

    def items(self, actions: ArrayLike) -> np.ndarray:
        """(rows, n) the items that these actions would show."""
        return self._form.items(actions, self._allowed)

    def step(self, actions: ArrayLike) -> np.ndarray:
        """(rows, n) STEP. A row that is done stands still."""
        if not self._started:
            raise ResetNeeded("Call reset() before step().")
        items = self._form.items(actions, self._allowed)
        steps = np.zeros(items.shape, STEP)
        played = self._parts.advance(items, steps)
        self._form.expire()
        if meter.running:
            meter.count(self._source, played)
        return steps

    def totals(self, steps: np.ndarray) -> np.ndarray:
        """(rows,) STEP: a record for each slate, from what `step` gave."""
        return totals(steps, self._setup.shares)

    @property
    def all_done(self) -> bool:
        return self._started and bool(self.state.cursors["done"].all())

    def observe_flat(self) -> np.ndarray:
        rows = np.empty((self.rows, self.layout.width), np.float32)
        self._form.observe(rows)
        if self._mask_columns:
            rows[:, self._mask_columns] = self.context().allowed
        columns, by_slot = self.layout.columns, self.layout.by_slot
        for name, table in self._parts.observed.items():
            if name in by_slot:
                read_by_slot(table, by_slot[name], self._form.candidates(), rows[:, columns[name]])
            else:
                rows[:, columns[name]] = table
        return rows

    def observe(self) -> Observation:
        return self.layout.present(self.observe_flat())

    def context(self) -> Context:
        """Copies what the next step will overwrite."""
        state, cursors, candidates = self.state, self.state.cursors, self._form.candidates()
        return Context(
            users=cursors["user"].copy(),
            step=cursors["step"].copy(),
            elapsed=cursors["elapsed"].copy(),
            length=cursors["visits"] * state.ratings.shape[1],
            ledger=state.shown_counts.astype(np.int32 if self.slate_size == 1 else np.float64),
            slate_ratings=state.ratings.copy(),
            candidates=None if candidates is None else candidates.astype(np.int64),
            _read_extras=self._parts.extras.reader(),
            _allowed=self._allowed.copy(),
            _shares=self._setup.shares,
            _history_size=state.history.shape[1],
        )

    def tally(self) -> dict[str, np.ndarray]:
        """What the task has counted of each row's items, as (rows, items of an episode). It may be hidden."""
        return {name: np.array(array) for tally in self._parts.tallies for name, array in tally().items()}

    def recorded(self) -> dict[str, np.ndarray]:
        """(rows,) each: what the task notes of the last step. It may be hidden."""
        notes = {name: np.array(array) for notes in self._parts.recorders for name, array in notes().items()}
        for name, array in notes.items():
            if array.shape != (self.rows,):
                raise InputError(f"A mechanic records {name!r} in the shape {array.shape}, and not (rows,).")
        return notes

    def user_ids(self) -> np.ndarray:
        return self.visible.user_ids[self.state.cursors["user"]]

    @cached_property
    def item_id_objects(self) -> np.ndarray:
        """Gymnasium's checker cannot compare arrays of text."""
        return self.visible.item_ids.astype(object)

    def _link_allowed(self) -> None:
        users = self.state.cursors["user"]
        self._allowed = Allowed(self._setup.availability, self._setup.groups, users, self.state.used)

    def _put_first(self, ids: dict[int, object]) -> None:
        """Every id is checked before any row changes."""
        found = {row: split_of(self.visible, id_) for row, id_ in ids.items() if id_ is not None}
        for row, (split, _) in found.items():
            if split != self.visible.play.users:
                raise InputError(
                    f"User {str(ids[row])!r} is a {split} user. Make the environment with users={split!r}."
                )
        for row, (_, user) in found.items():
            self._setup.queue.put_first(row, user)


def split_of(visible: Visible, id_: object) -> tuple[str, int]:
    """The split that a user is in, and their row."""
    users = visible.ratings.users
    if id_ not in users:
        raise InputError(f"There is no user {str(id_)!r}. Ids look like {str(users.ids[0])!r}.")
    for split, rows in visible.splits.items():
        if users.row(id_) in rows:
            return split, users.row(id_)
    raise InputError(
        f"User {str(id_)!r} cannot be played: they have under {MIN_LIKED} liked visible items, or too few "
        "items on offer."
    )
