"""The leaderboards' rows that ship in the package, and which runs they may stand for."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from fairrec_gym.envs.config import Settings, task_of
from fairrec_gym.errors import InputError
from fairrec_gym.experiments.plan import Job
from fairrec_gym.experiments.report.rows import EFFORT, FACTS, chosen_keywords, metric_columns, typed
from fairrec_gym.harness.registry import MAY_SET, agent_class, is_ours, wanted_keywords
from fairrec_gym.plugins import Role
from fairrec_gym.records.benchmark_run import BenchmarkRun, RunKey, Values
from fairrec_gym.settings import with_role

_PACKAGE = Path(__file__).parents[1]
# setup.cfg installs the repository's benchmarks/results there.
_INSTALLED = _PACKAGE / "published"
FOLDER: Path = _INSTALLED if _INSTALLED.is_dir() else _PACKAGE.parent / "benchmarks/results"
_SETTINGS = ("keywords", "options", "results_version")
_PLACE = ("env", "agent", "seed", "world", "steps", "results_version")  # A row and its key agree in these.

Row = dict[str, Any]


class Published:
    def __init__(self) -> None:
        """It reads the rows of our agents, under their own names, whose settings are known."""
        self._rows: list[Row] = []
        for path in sorted(FOLDER.glob("*.csv")):
            rows = pd.read_csv(path, dtype={"world": str, "version": str})
            if {"agent", *_SETTINGS} <= set(rows):
                for cells in rows[rows["agent"].map(is_ours)].dropna(subset=_SETTINGS).to_dict("records"):
                    self._rows.append({str(name): cell for name, cell in cells.items() if not pd.isna(cell)})

    def record(self, job: Job) -> BenchmarkRun | None:
        """What the job would give, as far as a row tells. None if no row is of its world and settings."""
        key = job.key
        rows = [row for row in self._rows if all(row[name] == getattr(key, name) for name in _PLACE)]
        if rows and key.scored_users == "test" and (ours := _resolved(key, chosen_keywords(key, job.given))):
            for row in rows:
                theirs = _resolved(key, json.loads(row["keywords"]))
                if theirs == ours and json.loads(row["options"]) == key.options:
                    return _as_run(job, row)
        return None

    def on_offer(self, env: str) -> str:
        """What a command would have to ask for to be given rows."""
        if not (rows := [row for row in self._rows if row["env"] == env]):
            envs = sorted({row["env"] for row in self._rows})
            return f"{env} has no published rows. These have: {', '.join(envs)}."
        seeds = 1 + max(row["seed"] for row in rows)
        choices = "; or ".join(sorted(set(map(_arguments, rows)), key=lambda words: (len(words), words)))
        return f"{env} has published rows for up to {seeds} seeds, on the same data, with: {choices}."


def _arguments(row: Row) -> str:
    """Those that set a row's leaderboard apart. The agent adds its own keywords."""
    keywords = json.loads(row["keywords"])
    pairs = [f"{name}={typed(value)}" for name, value in keywords.items() if name not in MAY_SET]
    if "setting" in row and row["setting"] not in pairs:
        pairs.append(row["setting"])
    return " ".join([f"--steps {row['steps']}", *(f"--set {pair}" for pair in pairs)])


def _resolved(key: RunKey, keywords: Values) -> Values | None:
    """Every keyword, with the defaults filled in. None for a row whose keywords this release refuses."""
    try:
        cls = agent_class(key.agent, task_of(key.env))
        config = Settings.of(key.env, **wanted_keywords(cls, keywords, key.options))
    except InputError:
        return None
    return {name: value for name, value in config.keywords().items() if name not in with_role(Role.LABELS)}


def _as_run(job: Job, row: Row) -> BenchmarkRun:
    row = dict.fromkeys(EFFORT) | row
    return BenchmarkRun(
        key=replace(job.key, version=row["version"]),
        given=job.given,
        given_options=job.given_options,
        published=True,
        missed_bound=row.get("missed_bound", False),
        device=row.get("device", ""),
        task_metrics=json.loads(row.get("task_metrics", "{}")),
        summary={name: row[name] for name in metric_columns(row)},
        **{name: row[name] for name in (*FACTS, *EFFORT)},
    )
