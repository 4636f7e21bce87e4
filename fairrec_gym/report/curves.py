"""The rows that differ in one varied option or keyword, joined into curves."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from fairrec_gym.report.intervals import Estimate
from fairrec_gym.report.leaderboard import Leaderboard
from fairrec_gym.report.tables import Table
from fairrec_gym.report.variants import name_and_value, variant_order


class Point(NamedTuple):
    value: str
    board: Leaderboard
    agent: str

    def estimate(self, metric: str) -> Estimate:
        return self.board.estimate(self.agent, metric)


@dataclass(frozen=True)
class Curve:
    label: str
    name: str  # of the option or keyword
    points: list[Point]  # by rising value

    def metrics(self, board: Leaderboard) -> tuple[str, str, str]:
        """Precision, the fairness that it is traded for, and return."""
        return "precision", "cost" if self.name == "bound" else board.fairness, "return"


def curves(board: Leaderboard, others: Sequence[Leaderboard]) -> dict[str, list[Curve]]:
    """By the name of what is varied: agents' options within `board`, and keywords across `others`."""
    points: dict[tuple[str, str], dict[str, Point]] = {}

    def add(label: str, variant: str, source: Leaderboard, agent: str) -> None:
        name, value = name_and_value(variant)
        points.setdefault((name, label), {})[variant] = Point(value, source, agent)

    for agent in board.agents:
        if variant := board.values(agent, "variant").iloc[0]:
            add(board.values(agent, "variant_of").iloc[0], variant, board, agent)
        for other in others:
            if agent in other.agents:
                add(agent, other.setting, other, agent)
    by_name: dict[str, list[Curve]] = {}
    for (name, label), own in points.items():
        ordered = [own[variant] for variant in sorted(own, key=variant_order)]
        by_name.setdefault(name, []).append(Curve(label, name, ordered))
    return by_name


def curve_rows(board: Leaderboard, drawn: Sequence[Curve]) -> pd.DataFrame:
    return pd.DataFrame(
        {"agent": curve.label, "varied": curve.name, "value": point.value}
        | point.board.means(point.agent, curve.metrics(board))
        for curve in drawn
        for point in curve.points
    )


def curve_table(board: Leaderboard, drawn: Sequence[Curve]) -> Table:
    metrics = drawn[0].metrics(board)
    rows = [
        [point.board.name(point.agent), point.value, *(point.estimate(metric).text() for metric in metrics)]
        for curve in drawn
        for point in curve.points
    ]
    header = ["Agent", drawn[0].name, *(board.metrics[metric].title for metric in metrics)]
    note = "Return is scored with each user's eta, whichever reward the agent trained on."
    return Table(f"{board.title}: varying {drawn[0].name}", header, rows, [note])
