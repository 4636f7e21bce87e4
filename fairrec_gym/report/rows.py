"""The records of finished runs as flat tables, and those as CSV."""

from __future__ import annotations

import csv
import re
from collections.abc import Sequence
from typing import Any

import pandas as pd

Record = dict[str, Any]

RUN = ["env", "agent", "seed", "fairness_weight"]
# A spreadsheet would compute such a cell. A signed number is harmless, and may be an id.
_FORMULA = re.compile(r"\s*(?![+-]?\d+(\.\d+)?\Z)[=+\-@]|[\t\r]")


def run_rows(records: Sequence[Record]) -> pd.DataFrame:
    """A row for each run. `fairness_weight` is NaN where the reward used each user's eta."""
    rows = [
        _run(record)
        | record["summary"]
        | {name: record[name] for name in ("fairness_metric", "ceiling", "own_vectors")}
        | {
            "test_users": len(record["users"]["user"]),
            "users_left_out": record["users_left_out"],
            "protocol": record["key"]["keywords"]["protocol"],
            "steps": record["key"]["steps"],
            "world": record["key"]["world"],
            "version": record["key"]["version"],
            "cpu_seconds": record["cpu_seconds"],
        }
        for record in records
    ]
    frame = pd.DataFrame(rows) if rows else pd.DataFrame(columns=RUN)
    return frame.sort_values(
        ["env", "fairness_weight", "agent", "seed"], na_position="first", ignore_index=True
    )


def part_rows(records: Sequence[Record], part: str) -> pd.DataFrame:
    """Every run's "users", "groups" or "curve", one under another."""
    frames = [pd.DataFrame(_run(record) | pd.DataFrame(record[part]).to_dict("list")) for record in records]
    return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame(columns=RUN)


def as_csv(frame: pd.DataFrame) -> str:
    """Text is quoted, and text that a spreadsheet would take for a formula gets an apostrophe in front."""
    inert = {
        str(name): frame[name].map(
            {text: "'" * bool(_FORMULA.match(text)) + text for text in frame[name].unique()}
        )
        for name in frame
        if pd.api.types.is_string_dtype(frame[name])
    }
    return frame.assign(**inert).to_csv(index=False, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")


def _run(record: Record) -> dict[str, Any]:
    key = record["key"]
    weight = float("nan") if key["fairness_weight"] is None else key["fairness_weight"]
    return dict(zip(RUN, (key["env"], key["label"], key["seed"], weight), strict=True))
