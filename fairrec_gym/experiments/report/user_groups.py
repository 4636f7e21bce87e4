"""How each agent serves each group of users, over worlds."""

import numpy as np
import pandas as pd

from fairrec_gym.data.user_groups import UserGroups
from fairrec_gym.experiments.report.drawing import Plot, canvas, label, style
from fairrec_gym.experiments.report.leaderboard import Estimate, Leaderboard
from fairrec_gym.experiments.report.plots import Runs
from fairrec_gym.experiments.report.rows import run_columns
from fairrec_gym.experiments.report.tables import Table
from fairrec_gym.gaps import widest_gap
from fairrec_gym.harness.metrics import METRICS
from fairrec_gym.harness.result import BY_USER_GROUP, group_means
from fairrec_gym.records.benchmark_run import BenchmarkRun


def user_group_rows(run: BenchmarkRun, groups: UserGroups) -> pd.DataFrame:
    means = group_means(pd.DataFrame(run.users), groups)
    return pd.DataFrame(run_columns(run.key) | means.to_dict("list"))


class ByUserGroup:
    def __init__(self, board: Leaderboard, runs: Runs, groups: UserGroups) -> None:
        self._board, self._agents, self._names = board, list(runs), groups.names
        self._rows = {agent: pd.concat(user_group_rows(run, groups) for run in runs[agent]) for agent in runs}

    def gap_rows(self) -> pd.DataFrame:
        place = {"env": self._board.env, "setting": self._board.setting}
        return pd.DataFrame(
            place | {"agent": agent, "metric": metric} | vars(gap)
            for agent in self._agents
            for metric in BY_USER_GROUP
            if (gap := widest_gap(self._by_world(agent, metric), paired=True))
        )

    def tables(self) -> list[Table]:
        header = ["Agent", *self._names, "Widest gap", "Between"]
        notes = [
            "Means over worlds. The gap is the highest group's mean minus the lowest's, taken world by "
            "world, and its 95% interval allows for the number of pairs."
        ]
        if self._board.published:
            notes.append("Published rows hold no data on users, and are left out.")
        return [
            Table(
                f"{self._board.title}: {METRICS[metric].title.lower()} by user group",
                header,
                [self._cells(agent, metric) for agent in self._agents],
                notes,
            )
            for metric in BY_USER_GROUP
        ]

    def plot(self) -> Plot:
        """Call it inside `plain_look()`."""
        figure = canvas(self._board, self._agents, linestyle="")
        places = np.arange(len(self._names))
        rows = []
        offsets = np.linspace(-0.4, 0.4, len(self._agents) + 2)[1:-1]
        for axes, metric in zip(figure.subplots(1, len(BY_USER_GROUP)), BY_USER_GROUP, strict=True):
            for agent, offset in zip(self._agents, offsets, strict=True):
                estimates = {name: Estimate.of(own) for name, own in self._by_world(agent, metric).items()}
                means, margins = zip(*((one.mean, one.margin) for one in estimates.values()), strict=True)
                look = style(self._board, agent, linestyle="", elinewidth=0.8)
                axes.errorbar(places + offset, means, np.nan_to_num(margins), **look)
                for name, one in estimates.items():
                    rows.append({"agent": agent, "metric": metric, "user_group": name} | vars(one))
            slant = {"rotation": 35, "ha": "right"} if len("".join(self._names)) > 24 else {}
            axes.set_xticks(places, [label(name, 20) for name in self._names], **slant)
            axes.set_ylabel(METRICS[metric].title)
            axes.grid(False, axis="x")
        return Plot(figure, pd.DataFrame(rows))

    def _by_world(self, agent: str, metric: str) -> dict[str, np.ndarray]:
        """NaN where a world has no test user of a group."""
        table = self._rows[agent].pivot(index="seed", columns="user_group", values=metric)
        table = table.reindex(columns=self._names)
        return {name: table[name].to_numpy(np.float64) for name in self._names}

    def _cells(self, agent: str, metric: str) -> list[str]:
        by_world = self._by_world(agent, metric)
        cells = [self._board.name(agent), *(Estimate.of(own).text() for own in by_world.values())]
        if (gap := widest_gap(by_world, paired=True)) is None:
            return [*cells, "n/a", ""]
        worlds = len(by_world[gap.highest])
        return [*cells, Estimate(gap.mean, gap.margin, worlds).text(), f"{gap.highest} vs {gap.lowest}"]
