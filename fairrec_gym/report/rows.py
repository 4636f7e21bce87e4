"""The records of finished runs as flat tables."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from fairrec_gym.report.variants import variant_order, variant_text

Record = dict[str, Any]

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
_MARKS = ("variant_of", "variant", "published", "offline", "missed_bound", "device")
_ORIGIN = (
    "protocol",
    "bound",
    "steps",
    "world",
    "version",
    "results_version",
    "keywords",
    "options",
    "task_metrics",
)


def run_rows(records: Sequence[Record]) -> pd.DataFrame:
    """A row for each run."""
    rows = sorted(
        map(_row, records),
        key=lambda row: (row["env"], variant_order(row["setting"]), row["agent"], row["seed"]),
    )
    frame = pd.DataFrame(rows) if rows else pd.DataFrame(columns=RUN)
    first = [*RUN, *metric_columns(frame.columns)]
    return frame[[*first, *(name for name in frame if name not in first)]]


def part_rows(records: Sequence[Record], part: str) -> pd.DataFrame:
    """Every run's "users", "groups", "user_groups" or "curve", one under another, if it has them."""
    frames = [
        pd.DataFrame(_run(record) | pd.DataFrame(record[part]).to_dict("list"))
        for record in records
        if part in record
    ]
    return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame(columns=RUN)


def metric_columns(columns: Iterable[str]) -> list[str]:
    return [name for name in columns if name not in (*RUN, *FACTS, *EFFORT, *_MARKS, *_ORIGIN)]


def chosen_keywords(key: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """All that a run adds to its id's keywords: the user's, the varied one, and the agent's own."""
    return {**given, **key["setting"], **key["agent_keywords"]}


def _row(record: Record) -> dict[str, Any]:
    key = record["key"]
    return (
        _run(record)
        | record["summary"]
        | {name: record[name] for name in FACTS}
        | {"protocol": key["keywords"]["protocol"], "bound": _number(key["keywords"]["bound"])}
        | {name: key[name] for name in ("steps", "world", "version")}
        | {name: _number(record[name]) for name in EFFORT}
        | {
            "variant_of": key["variant_of"],
            "variant": variant_text(key["variant"]),
            "published": record["published"],
            "offline": key["data"] is not None,
            "missed_bound": record["missed_bound"],
            "device": record["device"],
            "results_version": key["results_version"],
            "keywords": json.dumps(chosen_keywords(key, record["given"]), ensure_ascii=False),
            "options": json.dumps(key["options"], ensure_ascii=False),
        }
        | ({"task_metrics": json.dumps(record["task_metrics"])} if record.get("task_metrics") else {})
    )


def _run(record: Record) -> dict[str, Any]:
    key = record["key"]
    weight = _number(key["keywords"]["fairness_weight"])
    values = key["env"], key["label"], key["seed"], weight, variant_text(key["setting"])
    return dict(zip(RUN, values, strict=True))


def _number(value: float | None) -> float:
    return math.nan if value is None else value
