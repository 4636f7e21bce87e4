"""The leaderboards' rows that ship in the package, and which runs they may stand for."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from fairrec_gym.envs.config import EnvConfig, task_of
from fairrec_gym.errors import InputError
from fairrec_gym.experiments.plan import Job
from fairrec_gym.harness.registry import ITS_OWN, agent_class, is_ours, wanted_keywords
from fairrec_gym.plugins import Role
from fairrec_gym.report.rows import EFFORT, FACTS, Record, chosen_keywords, metric_columns
from fairrec_gym.report.variants import typed
from fairrec_gym.settings import with_role

_PACKAGE = Path(__file__).parents[1]
# setup.cfg installs the repository's benchmarks/results as the first.
FOLDER = (
    _PACKAGE / "published" if (_PACKAGE / "published").is_dir() else _PACKAGE.parent / "benchmarks/results"
)
_SETTINGS = ("keywords", "options", "results_version")

Row = dict[str, Any]


class Published:
    def __init__(self) -> None:
        self._rows: dict[tuple[Any, ...], list[Row]] = {}
        for row in _rows():
            self._rows.setdefault(_place(row), []).append(row)

    def record(self, job: Job) -> Record | None:
        """What the job would give, as far as a row tells. None if no row is of its world and settings."""
        key = job.key
        for row in self._rows.get(_place(key), ()):
            theirs = _resolved(key, json.loads(row["keywords"]))
            ours = _resolved(key, chosen_keywords(key, job.given))
            if json.loads(row["options"]) == key["options"] and ours is not None and ours == theirs:
                return _record(job, row)
        return None

    def on_offer(self, env: str) -> str:
        """What a command would have to ask for to be given rows."""
        every = [row for rows in self._rows.values() for row in rows]
        if not (rows := [row for row in every if row["env"] == env]):
            return f"{env} has no published rows. These have: {', '.join(sorted({r['env'] for r in every}))}."
        seeds = 1 + max(row["seed"] for row in rows)
        choices = "; or ".join(sorted(set(map(_arguments, rows)), key=lambda words: (len(words), words)))
        return f"{env} has published rows for up to {seeds} seeds, on the same data, with: {choices}."


def _arguments(row: Row) -> str:
    """Those that set a row's leaderboard apart. The agent adds its own keywords."""
    keywords = json.loads(row["keywords"])
    pairs = [f"{name}={typed(value)}" for name, value in keywords.items() if name not in ITS_OWN]
    if "setting" in row and row["setting"] not in pairs:
        pairs.append(row["setting"])
    return " ".join([f"--steps {row['steps']}", *(f"--set {pair}" for pair in pairs)])


def _place(run: Mapping[str, Any]) -> tuple[Any, ...]:
    return tuple(run[name] for name in ("env", "agent", "seed", "world", "steps", "results_version"))


def _rows() -> Iterator[Row]:
    """Those of our agents, under their own names, whose settings are known."""
    for path in sorted(FOLDER.glob("*.csv")):
        rows = pd.read_csv(path, dtype={"world": str, "version": str})
        if {"agent", *_SETTINGS} <= set(rows):
            for cells in rows[rows["agent"].map(is_ours)].dropna(subset=_SETTINGS).to_dict("records"):
                yield {str(name): cell for name, cell in cells.items() if not pd.isna(cell)}


def _resolved(key: Mapping[str, Any], keywords: Mapping[str, Any]) -> dict[str, Any] | None:
    """Every keyword, with the defaults filled in. None for a row whose keywords this release refuses."""
    try:
        cls = agent_class(key["agent"], task_of(key["env"])).class_for(key["options"])
        config = EnvConfig.of(key["env"], **wanted_keywords(cls, keywords))
    except InputError:
        return None
    return {name: value for name, value in config.keywords().items() if name not in with_role(Role.LABELS)}


def _record(job: Job, row: Row) -> Record:
    return {
        "key": job.key | {"version": row["version"]},
        "given": job.given,
        "given_options": job.given_options,
        "published": True,
        "missed_bound": row.get("missed_bound", False),
        "device": row.get("device", ""),
        "summary": {name: row[name] for name in metric_columns(row)},
        **{name: row[name] for name in FACTS},
        **{name: row.get(name) for name in EFFORT},
    }
