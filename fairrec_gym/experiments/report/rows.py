"""Finished runs as flat tables. What is varied stands there as `name=value`, as `--set` reads it back."""

import json
import math
import re
from collections.abc import Iterable, Mapping, Sequence

import pandas as pd

from fairrec_gym.records.benchmark_run import BenchmarkRun, RunKey, Values

PLACE = ("env", "fairness_weight", "setting")  # the columns that name a leaderboard
RUN = ["env", "agent", "seed", "fairness_weight", "setting"]
EFFORT = ("steps_taken", "validation_steps", "cpu_seconds")
FACTS = (
    "fairness_metric",
    "reaches_every_group",
    "reads_hidden",
    "own_vectors",
    "test_users",
    "users_left_out",
)
_MARKS = ("variant_of", "variant", "published", "offline", "missed_bound", "device", "task_metrics", "dev")
_ORIGIN = ("protocol", "bound", "steps", "world", "version", "results_version", "keywords", "options")
# Text that --set reads back as itself.
_BARE = re.compile(r"(?!(true|false|none|null|nan|infinity)\Z)[a-z_][\w.-]*", re.IGNORECASE)


def run_rows(runs: Sequence[BenchmarkRun]) -> pd.DataFrame:
    rows = [_row(run) for run in sorted(runs, key=_order)]
    frame = pd.DataFrame(rows) if rows else pd.DataFrame(columns=RUN)
    first = [*RUN, *metric_columns(frame.columns)]
    return frame[[*first, *(name for name in frame if name not in first)]]


def part_rows(runs: Sequence[BenchmarkRun], part: str) -> pd.DataFrame:
    """One table of every run, such as its "users" or "curve", one under another."""
    tables = [(run.key, pd.DataFrame(getattr(run, part))) for run in runs]
    frames = [pd.DataFrame(run_columns(key) | table.to_dict("list")) for key, table in tables if len(table)]
    return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame(columns=RUN)


def metric_columns(columns: Iterable[str]) -> list[str]:
    return [name for name in columns if name not in (*RUN, *FACTS, *EFFORT, *_MARKS, *_ORIGIN)]


def chosen_keywords(key: RunKey, given: Values) -> Values:
    """All that a run adds to its id's keywords: the user's, the varied one, and the agent's own."""
    return given | key.setting | key.agent_keywords


def run_columns(key: RunKey) -> dict[str, object]:
    values = key.env, key.label, key.seed, _number(key.keywords["fairness_weight"]), variant_text(key.setting)
    return dict(zip(RUN, values, strict=True))


def _order(run: BenchmarkRun) -> tuple[object, ...]:
    return run.key.env, variant_order(variant_text(run.key.setting)), run.key.label, run.key.seed


def _row(run: BenchmarkRun) -> dict[str, object]:
    key = run.key
    return {
        **run_columns(key),
        **run.summary,
        **{name: getattr(run, name) for name in FACTS},
        "protocol": key.keywords["protocol"],
        "bound": _number(key.keywords["bound"]),
        "steps": key.steps,
        "world": key.world,
        "version": key.version,
        **{name: _number(getattr(run, name)) for name in EFFORT},
        "variant_of": key.variant_of,
        "variant": variant_text(key.variant),
        "published": run.published,
        "offline": key.data is not None,
        "missed_bound": run.missed_bound,
        "device": run.device,
        "results_version": key.results_version,
        "keywords": json.dumps(chosen_keywords(key, run.given), ensure_ascii=False),
        "options": json.dumps(key.options, ensure_ascii=False),
        **({"dev": True} if key.scored_users == "validation" else {}),
        **({"task_metrics": json.dumps(run.task_metrics)} if run.task_metrics else {}),
    }


def _number(value: float | None) -> float:
    return math.nan if value is None else value


def typed(value: object) -> str:
    if isinstance(value, str) and _BARE.fullmatch(value):
        return value
    return "none" if value is None else json.dumps(value, ensure_ascii=False)


def variant_text(varied: Mapping[str, object]) -> str:
    """Empty if nothing is varied. 1 and 1.0 are the same variant."""
    whole = {name: int(v) for name, v in varied.items() if isinstance(v, float) and v.is_integer()}
    return ", ".join(f"{name}={typed(value)}" for name, value in {**varied, **whole}.items())


def variant_order(text: str) -> tuple[str, float, str]:
    """By name, then numbers by size, then other values."""
    name, _, value = text.partition("=")
    try:
        return name, float(value), value
    except ValueError:
        return name, math.inf, value
