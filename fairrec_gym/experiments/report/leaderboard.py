"""The agents of one environment, ranked by their means over worlds, with 95% Student-t intervals."""

import json
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import gymnasium
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from fairrec_gym.engine.outcome import Metric
from fairrec_gym.envs.config import task_of
from fairrec_gym.experiments.report.rows import EFFORT, PLACE
from fairrec_gym.harness.bound import keeps_bound
from fairrec_gym.harness.metrics import METRICS

REFERENCE = "quota"
PUBLISHED_MARK = "†"


def t_quantile(worlds: int) -> float:
    return float(stdtrit(worlds - 1, 0.975))


@dataclass(frozen=True)
class Estimate:
    mean: float
    margin: float  # half the interval; NaN for one world, or for an infinite mean
    worlds: int

    @classmethod
    def of(cls, values: ArrayLike) -> "Estimate":
        sample = np.asarray(values, np.float64)
        sample = sample[~np.isnan(sample)]
        n = len(sample)
        if n < 2 or np.isinf(sample).any():
            return cls(float(sample.mean()) if n else math.nan, math.nan, n)
        return cls(float(sample.mean()), t_quantile(n) * float(sample.std(ddof=1)) / math.sqrt(n), n)

    def text(self, digits: int = 3, signed: bool = False, unit: str = "") -> str:
        if math.isnan(self.mean):
            return "n/a"
        if math.isinf(self.mean):
            return "∞"
        margin = "" if math.isnan(self.margin) else f" ± {self.margin:.{digits}f}"
        return f"{self.mean:{'+' * signed}z.{digits}f}{margin}{unit}"


class Leaderboard:
    def __init__(self, rows: pd.DataFrame, against: str = REFERENCE) -> None:
        """`rows` are those of results.csv for one environment and one setting.

        Differences are paired with the row `against`, if it is among them.
        """
        self.rows, self.against = rows, against
        self._by_seed = {str(agent): runs.set_index("seed") for agent, runs in rows.groupby("agent")}
        first = rows.iloc[0]
        self.env: str = first["env"]
        self.setting: str = first["setting"]  # the varied keyword and its value, or nothing
        self.place = self.env, self.setting
        name, _, value = self.setting.partition("=")
        self.title = f"{self.env}, {name.replace('_', ' ')} {value}" if self.setting else self.env
        self.is_dev = self.has("dev")
        self.title += " (validation users)" * self.is_dev
        self.is_synthetic = self.env.startswith(("FairRec-Synthetic-", "FairRecSuite/Synthetic-"))
        if self.is_synthetic:  # Even its logged answers are made up.
            self.rows = rows.drop(columns="real_share", errors="ignore")

        # The runs store the task's own metrics, so the task need not be installed.
        stored = rows["task_metrics"].dropna().iloc[0] if self.has("task_metrics") else "{}"
        self.metrics = METRICS | {name: Metric(**labels) for name, labels in json.loads(stored).items()}
        self.ranking = [name for name, metric in self.metrics.items() if metric.sign]  # with a better end
        self.bound = float(first["bound"]) if self.has("bound") else None
        self.ranked_by = "return" if self.bound is None else "precision"
        self.fairness: str = first["fairness_metric"] if self.bound is None else "cost"

        self.hidden_readers = self.marked("reads_hidden")  # They are references, and are not ranked.
        self.published = self.marked("published")
        self.offline = self.marked("offline")

    @cached_property
    def reference(self) -> str:
        if self.against in self._by_seed:
            return self.against
        return task_of(self.env).reference_agent if self.env in gymnasium.registry else REFERENCE

    @cached_property
    def over_bound(self) -> set[str]:
        """The agents whose mean cost on test users is above the bound."""
        if self.bound is None:
            return set()
        return {a for a in self._by_seed if not keeps_bound(self.estimate(a, "cost").mean, self.bound)}

    @cached_property
    def agents(self) -> list[str]:
        """By rank: rivals, those over the bound, then references. The paired difference decides, not luck."""
        return sorted(self._by_seed, key=lambda agent: self._rank(agent, self.ranked_by))

    @property
    def rivals(self) -> list[str]:
        return [agent for agent in self.agents if agent not in self.hidden_readers]

    def name(self, agent: str) -> str:
        marks = {
            PUBLISHED_MARK: self.published,
            " (offline)": self.offline,
            " (broke the bound)": self.over_bound,
            " (reads hidden data)": self.hidden_readers,
        }
        return agent + "".join(mark for mark, agents in marks.items() if agent in agents)

    def values(self, agent: str, metric: str) -> pd.Series:
        """By seed."""
        runs = self._by_seed.get(agent)
        return runs[metric] if runs is not None and metric in runs else pd.Series(dtype=float)

    def has(self, column: str) -> bool:
        return column in self.rows and bool(self.rows[column].notna().any())

    def marked(self, column: str) -> set[str]:
        """The agents with a run for which `column` is true."""
        return set(self.rows.loc[self.rows[column].eq(True), "agent"]) if column in self.rows else set()

    def mean(self, agent: str, column: str) -> float:
        """Over worlds, or NaN unless each of them recorded it."""
        return float(self.values(agent, column).mean(skipna=False))

    def estimate(self, agent: str, metric: str) -> Estimate:
        return Estimate.of(self.values(agent, metric))

    def means(self, agent: str, metrics: Sequence[str]) -> dict[str, float]:
        """Each metric's mean, and half its interval under `METRIC_margin`."""
        means: dict[str, float] = {}
        for metric in metrics:
            estimate = self.estimate(agent, metric)
            means |= {metric: estimate.mean, f"{metric}_margin": estimate.margin}
        return means

    def difference(self, agent: str, metric: str | None = None, other: str | None = None) -> Estimate:
        """Over the worlds that both played. By default in the metric that ranks, and from the reference."""
        metric = metric or self.ranked_by
        return Estimate.of(self.values(agent, metric) - self.values(other or self.reference, metric))

    def winners(self, metric: str, agents: Collection[str]) -> set[str]:
        """The best of `agents`, and each whose paired interval with it includes 0. One world shows no win."""
        estimates = {a: self.estimate(a, metric) for a in set(agents) - self.hidden_readers - self.over_bound}
        means = {agent: own.mean for agent, own in estimates.items() if own.worlds > 1}
        if len(means) < 2:  # There is nobody to beat.
            return set()
        best = min(means, key=lambda agent: self._rank(agent, metric))

        def is_level(agent: str) -> bool:
            gap = self.difference(agent, metric, best)
            # The order of a sum must not part two equal agents. Infinite means have no interval, but can tie.
            return abs(gap.mean) <= gap.margin + 1e-9 or means[agent] == means[best]

        return set(filter(is_level, means))

    def front(self) -> list[str]:
        """The rivals that no other matches on both precision and fairness and beats on one, fairest last."""
        sign = self.metrics[self.fairness].sign
        # Rounded, since the order of a sum must not make one of two equally fair agents the fairer.
        fair = {agent: round(sign * self.estimate(agent, self.fairness).mean, 9) for agent in self.rivals}
        points = {agent: (fair[agent], round(self.estimate(agent, "precision").mean, 9)) for agent in fair}
        front = [
            agent
            for agent, (x, y) in points.items()
            if not any(u >= x and v >= y and (u, v) != (x, y) for u, v in points.values())
        ]
        return sorted(front, key=points.__getitem__)

    def summary(self) -> list[dict[str, object]]:
        """For each agent, every metric's mean, margin and paired difference."""
        place = {name: self.rows[name].iloc[0] for name in (*PLACE, "fairness_metric")}
        return [
            place
            | {"agent": agent}
            | {mark: agent in self.marked(mark) for mark in ("reads_hidden", "published", "offline")}
            | {"over_bound": agent in self.over_bound}
            | {metric: vars(self.estimate(agent, metric)) for metric in self.ranking if self.has(metric)}
            | {name: self.mean(agent, name) for name in (*EFFORT, "real_share")}
            | {f"{self.ranked_by}_vs_{self.reference}": vars(self.difference(agent))}
            for agent in self.agents
        ]

    def _rank(self, agent: str, metric: str) -> tuple[bool, bool, float, float, str]:
        sign, lead = self.metrics[metric].sign, self.difference(agent, metric).mean
        behind = math.inf if math.isnan(lead) else -sign * lead
        mean = self.estimate(agent, metric).mean
        return agent in self.hidden_readers, agent in self.over_bound, behind, -sign * mean, agent


def leaderboards(rows: pd.DataFrame, against: str = REFERENCE) -> list[Leaderboard]:
    """One for each environment and setting."""
    return [Leaderboard(part, against) for _, part in rows.groupby(["env", "setting"], sort=False)]


def main_leaderboards(boards: Sequence[Leaderboard], settings: Collection[str] = ("",)) -> list[Leaderboard]:
    """Those of `settings`, or the plain ones if it is among them. An environment without shows all of its."""
    wanted = ("",) if "" in settings else settings
    found = {board.env for board in boards if board.setting in wanted}
    return [board for board in boards if board.setting in wanted or board.env not in found]
