"""What a task's mechanics add to a policy's context."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from fairrec_gym.engine.state import EMPTY

Tables = dict[str, np.ndarray]
_BLANKS = {"b": False, "i": EMPTY, "f": np.nan}  # by kind of dtype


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
