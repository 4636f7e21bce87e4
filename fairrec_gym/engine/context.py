"""What a policy may know beside the observation, and what a task's mechanics add to that."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from fairrec_gym.engine.availability import Allowed
from fairrec_gym.engine.rewards import deficit
from fairrec_gym.engine.slates import best_items, best_slots, squeezed
from fairrec_gym.engine.state import EMPTY
from fairrec_gym.errors import InputError

Tables = dict[str, np.ndarray]
_BLANKS = {"b": False, "i": EMPTY, "f": np.nan}  # by kind of dtype


@dataclass(frozen=True, eq=False, repr=False)
class Context:
    """A copy of the moment, one row for each episode. Users and items are rows of the visible part.

    With slates of n, `ratings` and `shown` are (rows, horizon, n), and a whole slate adds 1 to `ledger`.
    `slate_ratings` and `slate_items` have that shape for single items too.
    """

    users: np.ndarray  # (rows,)
    step: np.ndarray  # (rows,) steps so far in this visit
    elapsed: np.ndarray  # (rows,) steps so far in this episode
    length: np.ndarray  # (rows,) steps in the whole episode, if nobody leaves
    ledger: np.ndarray  # (rows, l) items shown from each group in this episode
    slate_ratings: np.ndarray  # (rows, horizon, n) given in this visit, on the data's scale; NaN elsewhere
    candidates: np.ndarray | None  # (rows, C) the item in each slot, if the action chooses among candidates
    _read_extras: Callable[[], dict[str, np.ndarray]]
    _allowed: Allowed
    _shares: np.ndarray  # (n,) of each position
    _history_size: int

    @cached_property
    def extras(self) -> dict[str, np.ndarray]:
        """What the task adds, such as the episode's answers so far."""
        return self._read_extras()

    @cached_property
    def slate_items(self) -> np.ndarray:
        """(rows, horizon, n) the items shown in this visit; -1 elsewhere."""
        return self._allowed.used[:, -self.slate_ratings[0].size :].reshape(self.slate_ratings.shape).copy()

    @property
    def shown(self) -> np.ndarray:
        """(rows, horizon) the items shown in this visit; -1 elsewhere."""
        return squeezed(self.slate_items)

    @property
    def ratings(self) -> np.ndarray:
        """(rows, horizon) the ratings given in this visit, on the data's scale; NaN elsewhere."""
        return squeezed(self.slate_ratings)

    @property
    def history(self) -> np.ndarray:
        """(rows, N) the liked items that this visit started from, with -1 in front if there are fewer."""
        return self._allowed.used[:, : self._history_size].copy()

    @property
    def groups(self) -> np.ndarray:
        """(items,) each item's group."""
        return self._allowed.groups

    @property
    def slate_size(self) -> int:
        """How many items a step shows."""
        return len(self._shares)

    @property
    def new_visit(self) -> np.ndarray:
        """(rows,) whether a visit has just begun."""
        return self.step == 0

    @property
    def new_episode(self) -> np.ndarray:
        """(rows,) whether an episode has just begun."""
        return self.elapsed == 0

    @cached_property
    def allowed(self) -> np.ndarray:
        """(rows, items) True for each item that may be shown now."""
        allowed = np.ones((len(self.users), len(self._allowed.groups)), bool)
        self._allowed.mask(allowed, False)
        return allowed

    @property
    def action_masks(self) -> np.ndarray:
        """`allowed`, once for each position, as `MaskablePPO` wants it: (rows, n x items)."""
        return self.allowed if self.slate_size == 1 else np.tile(self.allowed, self.slate_size)

    def deficits(self, targets: np.ndarray) -> np.ndarray:
        """(rows, l) how far each group will be short of its target share if it is passed over now."""
        return deficit.py_func(targets, self.elapsed[:, None] + 1, self.ledger)

    def masked(self, scores: np.ndarray) -> np.ndarray:
        """A float32 copy of `scores`, (items,) or (rows, items), with -inf for what is not allowed."""
        table = np.empty((len(self.users), len(self._allowed.groups)), np.float32)
        table[:] = scores
        self._allowed.mask(table, -np.inf)
        return table

    def best(self, scores: np.ndarray) -> np.ndarray:
        """(rows,) the allowed item with the highest of `scores`, (items,) or (rows, items).

        With slates it is (rows, n): the best n, in order.
        """
        table = self.masked(scores)
        slates = best_items(table, self.slate_size)
        # `max` and `argmax` both find any NaN, so a single item's score spares a second pass.
        highest = table.max(1) if self.slate_size > 1 else table[np.arange(len(table)), slates[:, 0]]
        failed = ~(highest > -np.inf)
        if failed.any() and self.allowed[failed].any():
            raise InputError("An allowed item's score is NaN, or all of them are -inf.")
        for row in np.flatnonzero(slates[:, -1] == 0):  # A slate that ran short ends in zeros.
            if (found := (table[row] > -np.inf).sum()) < self.slate_size and found < self.allowed[row].sum():
                raise InputError(f"Under {self.slate_size} allowed items have a score above -inf.")
        return squeezed(slates)

    def best_slots(self, scores: np.ndarray) -> np.ndarray:
        """As `best`, for a `candidate` action: the slots with the highest of `scores` (rows, C)."""
        if self.candidates is None or np.shape(scores) != self.candidates.shape or np.isnan(scores).any():
            raise InputError('best_slots() needs action="candidate", and a number for each row and slot.')
        scores = np.ascontiguousarray(scores, np.float32)
        return squeezed(best_slots(scores, self.candidates, self.slate_size))

    def one_by_one(self, choose: "Callable[[Context], np.ndarray]") -> np.ndarray:
        """Fills a slate from the top by a rule for single items, and gives (rows, n); or (rows,) for n = 1.

        Args:
            choose: Gives (rows,) items. Its context counts in items of average attention and not in slates,
                and has the items above as shown.
        """
        size = self.slate_size
        if size == 1:
            return choose(self)
        rows, horizon, _ = self.slate_ratings.shape
        allowed = self._allowed.copy()
        ledger = size * self.ledger
        flat = self.slate_ratings.reshape(rows, -1, 1)
        single = replace(
            self, length=size * self.length, slate_ratings=flat, _allowed=allowed, _shares=np.ones(1)
        )
        steps = size * np.minimum(self.step, horizon - 1)  # A finished row is past its last step.
        slates = np.empty((rows, size), np.int64)
        for place, reached in enumerate(self._shares.cumsum()):
            elapsed = size * (self.elapsed + reached) - 1
            items = choose(replace(single, step=steps + place, elapsed=elapsed, ledger=ledger.copy()))
            allowed.used[np.arange(rows), steps + place - horizon * size] = items
            ledger[np.arange(rows), allowed.groups[items]] += size * self._shares[place]
            slates[:, place] = items
        return slates


class EpisodeTable(NamedTuple):
    """An extra that gains one entry a step. Until a row restarts, its earlier entries stay as they are."""

    entries: np.ndarray  # (rows, most steps)
    lengths: np.ndarray  # (rows,)


class Extras:
    """Copies an `EpisodeTable` only when it is read, so that a step's cost does not grow with the episode."""

    def __init__(self, sources: list[Callable[[], dict[str, np.ndarray | EpisodeTable]]]) -> None:
        self._sources = sources
        self._lent: Tables = {}  # shared by all the contexts since a row last restarted

    def reader(self) -> Callable[[], Tables]:
        """Gives the extras of this moment, whenever it is called."""
        copies, lengths = {}, {}
        for name, extra in (pair for source in self._sources for pair in source().items()):
            if isinstance(extra, EpisodeTable):
                self._lent[name], lengths[name] = extra.entries, extra.lengths.copy()
            else:
                copies[name] = np.array(extra)
        return partial(_read, copies, self._lent, lengths)

    def before_restart(self, done: np.ndarray) -> None:
        if self._lent and done.any():
            self._lent.update({name: entries.copy() for name, entries in self._lent.items()})
            self._lent = {}


def _read(copies: Tables, entries: Tables, lengths: Tables) -> Tables:
    tables = dict(copies)
    for name, length in lengths.items():
        table = tables[name] = entries[name][:, : length.max()].copy()
        for row in np.flatnonzero(length < table.shape[1]):
            table[row, length[row] :] = _BLANKS[table.dtype.kind]
    return tables
