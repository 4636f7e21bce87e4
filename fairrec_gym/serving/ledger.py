"""All that serving remembers, and its file. Everything goes by id or name, so that it outlasts a run."""

from __future__ import annotations

import hashlib
from dataclasses import astuple, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from fairrec_gym.data.ratings import Scale
from fairrec_gym.engine.new_items import ItemLife
from fairrec_gym.errors import InputError, check_number, check_whole
from fairrec_gym.records import storage
from fairrec_gym.serving.exposure import HITS, SHOWN, Episode, Exposure

_TABLES = ("ratings", "eligible", "awaited", "added")
_SETS = ("retired", "forgotten")


def _from_format_1(stored: storage.Document) -> storage.Document:
    """It ended an episode after so many visits, and did not record the scale."""
    is_full = stored["begun"] >= stored["visits"]
    counts = np.array(stored["episode"], np.float64) * (0 if is_full else 1)
    episode = {"episode": counts, "steps": round(counts[SHOWN].sum())}
    return (
        stored
        | episode
        | {"scale": None}
        | {name: {} for name in ("awaited", "added", "launches")}
        | {name: [] for name in _SETS}
    )


_STORE = storage.Store(
    "Restore it from a copy.",
    ("scale", "groups", "total", "episode", "visits", "steps", "launches", *_TABLES, *_SETS),
    [_from_format_1],
)


@dataclass(eq=False)
class Ledger:
    scale: Scale
    exposure: Exposure = field(default_factory=Exposure)
    ratings: dict[str, dict[str, float]] = field(default_factory=dict)  # by user and item
    eligible: dict[str, list[str]] = field(default_factory=dict)  # by user
    awaited: dict[str, list[str]] = field(default_factory=dict)  # by user: shown, and not yet answered
    added: dict[str, str] = field(default_factory=dict)  # each new item's group
    launches: dict[str, ItemLife] = field(default_factory=dict)  # by item
    retired: set[str] = field(default_factory=set)
    forgotten: set[str] = field(default_factory=set)  # digests of users' ids
    _seen: dict[Path, str] = field(default_factory=dict)  # a digest of each file, as it was read or written

    def forget(self, user: str) -> None:
        for table in (self.ratings, self.eligible, self.awaited):
            table.pop(user, None)
        self.forgotten.add(_digest(user.encode()))

    def count_hit(self, item: str, group: int) -> None:
        self.exposure.total[HITS, group] += 1
        if (record := self.launches.get(item)) and record.hits < record.showings:  # It may be in a new life.
            record.hits += 1

    def has_forgotten(self, user: str) -> bool:
        return _digest(user.encode()) in self.forgotten

    def write(self, path: Path) -> None:
        exposure = self.exposure
        document: dict[str, Any] = {
            "scale": [float(self.scale.low), float(self.scale.high)],
            "groups": exposure.groups,
            "total": exposure.total.tolist(),
            "episode": exposure.episode.counts.tolist(),
            "visits": exposure.episode.visits,
            "steps": exposure.episode.steps,
            "launches": {item: astuple(record) for item, record in self.launches.items()},
        }
        document |= {name: getattr(self, name) for name in _TABLES}
        document |= {name: sorted(getattr(self, name)) for name in _SETS}
        path = path.resolve()
        with storage.claimed(path.with_name(f".{path.name}.lock")):
            there = path.read_bytes() if path.exists() else b""
            if there and _digest(there) != self._seen.get(path):
                raise InputError(
                    f"{path} holds something that this recommender has not read, and saving would destroy "
                    "it. Save to another file. To go on from a ledger, open it with ledger=, in one process."
                )
            _STORE.write(path, document)
            self._seen[path] = _digest(path.read_bytes())

    @classmethod
    def read(cls, path: Path, scale: Scale, lowest_hit: float) -> Ledger:
        if not path.is_file():
            raise InputError(f"There is no ledger at {path}. To start a new one, leave ledger= out.")
        path = path.resolve()
        seen = {path: _digest(path.read_bytes())}  # First, so that a save meanwhile is not taken for read.
        stored = _STORE.read(path)
        try:
            _check_whole(stored)
            total, counts = (np.array(stored[name], np.float64) for name in ("total", "episode"))
            exposure = Exposure(stored["groups"], total, Episode(stored["visits"], counts, stored["steps"]))
            tables: dict[str, Any] = {name: stored[name] for name in _TABLES}
            tables |= {name: set(stored[name]) for name in _SETS}
            tables["launches"] = {
                item: ItemLife(*map(float, row)) for item, row in stored["launches"].items()
            }
        except (TypeError, ValueError, AttributeError) as error:
            raise _STORE.damaged(path, error) from error
        if not _is_on_scale(stored, scale, lowest_hit):
            raise InputError(
                f"{path} holds ratings on another scale than this run's, {scale.low:g} to {scale.high:g}. "
                "Serve a run that has the ledger's rating_scale=, or start a new ledger in another file."
            )
        return cls(scale, exposure, _seen=seen, **tables)


def _check_whole(stored: storage.Document) -> None:
    check_whole("visits", stored["visits"], 1, 2**31)
    check_whole("steps", stored["steps"], 0, 2**62)
    for counts in (np.array(stored[name], np.float64) for name in ("total", "episode")):
        if counts.shape != (2, len(stored["groups"])) or not (np.isfinite(counts) & (counts >= 0)).all():
            raise ValueError("each group needs counts of 0 or more")
    for given in stored["ratings"].values():
        for rating in given.values():
            check_number("rating", rating, -np.inf, np.inf)
    lists = [stored[name] for name in ("groups", *_SETS)]
    lists += [*stored["eligible"].values(), *stored["awaited"].values(), list(stored["added"].values())]
    if not all(isinstance(ids, list) and all(isinstance(id_, str) for id_ in ids) for ids in lists):
        raise ValueError("a list holds something other than ids")


def _is_on_scale(stored: storage.Document, scale: Scale, lowest_hit: float) -> bool:
    """Where no scale was recorded, a higher one shows in that most of the hits would now be misses."""
    ratings = np.array([rating for given in stored["ratings"].values() for rating in given.values()])
    if ((ratings < scale.low) | (ratings > scale.high)).any():
        return False
    if stored["scale"] is None:
        return 2 * (ratings >= lowest_hit).sum() >= sum(stored["total"][HITS])
    return stored["scale"] == [scale.low, scale.high]


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
