"""The report's plots, and the curves through a varied option or keyword. Draw inside `plain_look()`."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, PercentFormatter
from pandas.api.typing import DataFrameGroupBy

from fairrec_gym.engine.outcome import Metric
from fairrec_gym.experiments.report.drawing import WIDTH, Plot, canvas, label, row_label, style
from fairrec_gym.experiments.report.leaderboard import REFERENCE, Estimate, Leaderboard
from fairrec_gym.experiments.report.rows import RUN, part_rows, variant_order
from fairrec_gym.experiments.report.tables import Table
from fairrec_gym.harness.metrics import TERCILES
from fairrec_gym.harness.registry import is_ours
from fairrec_gym.records.benchmark_run import BenchmarkRun

Runs = Mapping[str, Sequence[BenchmarkRun]]  # each agent's runs, in the leaderboard's order

NAMED_GROUPS = 12  # More would not fit on an axis.
_CROWD = 7
_LABELLED_CURVES = 3  # With more, their points' values would hide each other.
_SCALARS_IN_A_ROW = 3
_MOST_SCALARS = 12
_PANELS_IN_A_ROW = 5


class Point(NamedTuple):
    value: str
    board: Leaderboard
    agent: str

    def estimate(self, metric: str) -> Estimate:
        return self.board.estimate(self.agent, metric)


class Curve(NamedTuple):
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
        name, _, value = variant.partition("=")
        points.setdefault((name, label), {})[variant] = Point(value, source, agent)

    for agent in board.agents:
        if variant := board.values(agent, "variant").iloc[0]:
            add(board.values(agent, "variant_of").iloc[0], variant, board, agent)
        for other in others:
            if agent in other.agents:
                add(agent, other.setting, other, agent)
    by_name: dict[str, list[Curve]] = {}
    for (name, agent), own in points.items():
        ordered = [own[variant] for variant in sorted(own, key=variant_order)]
        by_name.setdefault(name, []).append(Curve(agent, name, ordered))
    return by_name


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


def precision_and_fairness(board: Leaderboard) -> Plot:
    """With a crowd of agents, a second panel enlarges the better half, and the user's own rows."""
    figure = canvas(board, board.agents, 4.6, linestyle="")
    panels = {"": board.agents}
    if len(board.rivals) > _CROWD:
        half = board.rivals[: len(board.rivals) // 2]
        own = [agent for agent in board.rivals if agent not in half and not is_ours(agent)]
        title = "The better half, and your own rows" if own else "The better half"
        panels = {"All agents": board.agents, title: half + own}
    row = figure.subplots(1, len(panels), squeeze=False)[0]
    for axes, (title, agents) in zip(row, panels.items(), strict=True):
        draw_front(axes, board, agents, title)
    data = _means(board, board.agents, ("precision", board.fairness, "return"))
    return Plot(figure, data.assign(on_front=data["agent"].isin(board.front())))


def varied(board: Leaderboard, curves: Sequence[Curve]) -> Plot:
    """Precision against fairness, and the score against the value. `board` gives the colours."""
    name = curves[0].name
    metrics = curves[0].metrics(board)
    axis_metrics = metrics[1], "precision"
    score = "precision" if name == "bound" else board.ranked_by
    beside = _beside(board, curves)
    figure = Figure((WIDTH, max(3.8, 0.225 * (len(curves) + len(beside)) + 0.3)))
    plane, line = figure.subplots(1, 2)
    values = sorted({p.value for curve in curves for p in curve.points}, key=lambda v: variant_order(f"={v}"))
    handles = []
    for curve in curves:
        look = style(board, curve.points[0].agent)
        x, y = ([point.estimate(metric).mean for point in curve.points] for metric in axis_metrics)
        handles += plane.plot(x, y, **look)
        has_moved = len(set(zip(x, y, strict=True))) > 1  # Otherwise its labels would cover each other.
        if has_moved and len(curves) <= _LABELLED_CURVES:
            for point, place in zip(curve.points, zip(x, y, strict=True), strict=True):
                text = {"textcoords": "offset points", "fontsize": 8, "color": look["color"]}
                plane.annotate(label(point.value, 12), place, (4, 5), **text)
        kept = [point for point in curve.points if point.agent not in point.board.over_bound]
        scores = [point.estimate(score) for point in kept]
        places = [values.index(point.value) for point in kept]
        margins = np.nan_to_num([one.margin for one in scores])
        line.errorbar(places, [one.mean for one in scores], margins, elinewidth=0.8, **look)
    for agent in beside:
        x, y = ([board.estimate(agent, metric).mean] for metric in axis_metrics)
        handles += plane.plot(x, y, **style(board, agent, linestyle=""))
        line.axhline(board.estimate(agent, score).mean, **style(board, agent, marker="", linewidth=0.9))
    _trade_off_axes(plane, board.metrics[axis_metrics[0]])
    plane.margins(0.1)
    line.set_xticks(range(len(values)), [label(value, 12) for value in values])
    line.set(xlabel=label(name), ylabel=board.metrics[score].title)
    names = [label(curve.label, 40) for curve in curves] + [row_label(board, agent) for agent in beside]
    figure.legend(handles, names, loc="outside right upper")
    data = pd.DataFrame(
        {"agent": curve.label, "varied": name, "value": point.value} | point.board.means(point.agent, metrics)
        for curve in curves
        for point in curve.points
    )
    return Plot(figure, pd.concat([data, _means(board, beside, metrics)], ignore_index=True))


def _beside(board: Leaderboard, curves: Sequence[Curve]) -> list[str]:
    """Beside the curve of an agent's option stand its default row, and the rows that it has to beat."""
    points = [point for curve in curves for point in curve.points]
    if any(point.board is not board for point in points):
        return []
    wanted = {board.reference, *board.front(), *(curve.label for curve in curves)}
    return [agent for agent in board.agents if agent in wanted - {point.agent for point in points}]


def learning_curves(board: Leaderboard, runs: Runs) -> Plot | None:
    """None if no agent took a training step."""
    learners = [agent for agent in runs if any(run.steps_taken for run in runs[agent])]
    if not learners:
        return None
    levels = [a for a in runs if a not in learners and (a == REFERENCE or a in board.hidden_readers)]
    figure = canvas(board, learners + levels, markersize=4)
    axes, frames = figure.subplots(), []
    for agent in learners + levels:
        points = part_rows(runs[agent], "curve")
        # Checks are matched from the last, which every run has.
        checks = points.groupby(-points.groupby("seed").cumcount(ascending=False))
        band = _band(checks, "return").assign(steps=checks["steps"].mean())
        frames.append(band.assign(agent=agent)[["agent", "steps", "mean", "lowest", "highest"]])
        if agent in learners:
            _draw_band(axes, band, style(board, agent, markersize=4))
        else:
            axes.axhline(band["mean"].mean(), **style(board, agent, marker=""))
    axes.set(xlabel="Training steps", ylabel="Return on validation users")
    axes.set_xlim(left=0)
    axes.xaxis.set_major_formatter("{x:,.0f}")
    return Plot(figure, pd.concat(frames, ignore_index=True))


def logged_scalars(board: Leaderboard, runs: Runs, whose: str) -> Plot:
    """What an agent and its variants passed to `training.report`, with a panel for each name."""
    agents = [agent for agent, own in runs.items() if own[0].key.plain_label == whose]
    points = pd.concat(
        pd.DataFrame({"agent": agent, "scalar": name, **series})
        for agent in agents
        for run in runs[agent]
        for name, series in run.scalars.items()
    )
    data = _band(points.groupby(["agent", "scalar", "steps"]), "value").reset_index()
    names = list(points["scalar"].unique())[:_MOST_SCALARS]
    columns = min(len(names), _SCALARS_IN_A_ROW)
    rows = math.ceil(len(names) / columns)
    figure = canvas(board, agents, 1 + 1.8 * rows, marker="")
    for place, name in enumerate(names, 1):
        axes = figure.add_subplot(rows, columns, place, title=label(name))
        for agent in agents:
            band = data[(data["agent"] == agent) & (data["scalar"] == name)]
            _draw_band(axes, band, style(board, agent, marker="." if len(band) == 1 else ""))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        if place > len(names) - columns:
            axes.set_xlabel("Training steps")
    return Plot(figure, data)


def group_exposure(board: Leaderboard, runs: Runs) -> Plot:
    shares = part_rows([run for own in runs.values() for run in own], "groups")
    names = list(shares["group"].unique())
    data = shares.groupby(["agent", "group"], sort=False)[["target", "exposure"]].mean().reset_index()
    if len(names) > NAMED_GROUPS:
        return Plot(_exposure_profiles(board, data), data)
    figure = canvas(board, list(runs), linestyle="")
    axes, places = figure.subplots(), np.arange(len(names))
    axes.bar(places, shares.groupby("group", sort=False)["target"].mean(), 0.84, color="#e4e8ee")
    for agent, offset in zip(runs, np.linspace(-0.42, 0.42, len(runs) + 2)[1:-1], strict=True):
        look = style(board, agent, linestyle="", clip_on=False)
        axes.plot(places + offset, data.loc[data["agent"] == agent, "exposure"], **look)
    slant = {"rotation": 25, "ha": "right"} if len(names) * max(map(len, names)) > 70 else {}
    axes.set_xticks(places, map(label, names), **slant)  # type: ignore[arg-type]
    axes.set_ylabel("Share of exposure")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(False, axis="x")
    return Plot(figure, data)


def catalogue_coverage(board: Leaderboard, runs: Runs) -> Plot:
    figure = canvas(board, list(runs), marker="")
    axes, frames = figure.subplots(), []
    items = sum(next(iter(runs.values()))[0].groups["items"])
    ranks = np.unique(np.geomspace(1, items, 120).round()).astype(int)
    for agent, own in runs.items():
        shares = np.mean([top_shares(run.item_counts, ranks) for run in own], axis=0)
        axes.plot(ranks, shares, **style(board, agent, marker=""))
        frames.append(pd.DataFrame({"agent": agent, "items": ranks, "exposure": shares}))
    axes.set(xscale="log", xlabel=f"The most shown n of {items:,} items", ylabel="Their share of exposure")
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return Plot(figure, pd.concat(frames))


def top_shares(counts: Sequence[int], ranks: np.ndarray) -> np.ndarray:
    """For each n in `ranks`, the share of the n largest `counts`, which are in falling order."""
    running = np.cumsum([0, *counts])
    return running[np.minimum(ranks, len(counts))] / max(running[-1], 1)


def precision_by_eta(board: Leaderboard) -> Plot:
    figure = canvas(board, board.agents)
    axes = figure.subplots()
    for agent in board.agents:
        means = [board.estimate(agent, tercile).mean for tercile in TERCILES]
        axes.plot(["Lowest third", "Middle third", "Highest third"], means, **style(board, agent))
    axes.set(xlabel="Users, by their taste for diversity (eta)", ylabel="Precision")
    return Plot(figure, _means(board, board.agents, TERCILES))


def _means(board: Leaderboard, agents: Sequence[str], metrics: Sequence[str]) -> pd.DataFrame:
    return pd.DataFrame({"agent": agent} | board.means(agent, metrics) for agent in agents)


def _band(groups: DataFrameGroupBy, column: str) -> pd.DataFrame:
    """Over worlds."""
    return groups.agg(mean=(column, "mean"), lowest=(column, "min"), highest=(column, "max"))


def _draw_band(axes: Axes, band: pd.DataFrame, look: dict[str, Any]) -> None:
    axes.plot(band["steps"], band["mean"], **look)
    axes.fill_between(band["steps"], band["lowest"], band["highest"], color=look["color"], alpha=0.08, lw=0)


def draw_front(axes: Axes, board: Leaderboard, agents: Sequence[str], title: str) -> None:
    for agent in agents:
        x, y = board.estimate(agent, board.fairness), board.estimate(agent, "precision")
        look = style(board, agent, linestyle="")
        axes.plot(x.mean, y.mean, **look)
        if x.worlds > 1:
            bars = {"ecolor": look["color"], "lw": 0.8, "alpha": 0.45}
            axes.errorbar(x.mean, y.mean, y.margin, x.margin, "none", **bars)
    # Fixed here, since the front may lead out of an enlarged panel.
    axes.set(xlim=axes.get_xlim(), ylim=axes.get_ylim())
    front = [[board.estimate(a, name).mean for a in board.front()] for name in (board.fairness, "precision")]
    axes.plot(*front, "o-", color="#f6dd8b", linewidth=5, markersize=15, zorder=1)
    _trade_off_axes(axes, board.metrics[board.fairness], title)
    if board.bound is not None:
        axes.axvline(board.bound, color="black", linewidth=0.6)


def _exposure_profiles(board: Leaderboard, data: pd.DataFrame) -> Figure:
    figure = canvas(board, list(data["agent"].unique()), marker="")
    axes = figure.subplots()
    for agent, own in data.groupby("agent", sort=False):
        ratios = np.sort(own["exposure"] / own["target"])[::-1]
        axes.plot(np.arange(1, len(ratios) + 1), ratios, **style(board, str(agent), marker=""))
    axes.axhline(1, color="#e4e8ee", linewidth=7, zorder=1)
    axes.set_yscale("symlog", linthresh=1, subs=[2, 5])
    axes.set(xlabel="Groups, from each agent's most favoured", ylabel="Exposure / target")
    axes.set_ylim(-0.05, max(axes.get_ylim()[1], 2))
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_formatter("{x:g}")
    return figure


def _trade_off_axes(axes: Axes, fairness: Metric, title: str = "") -> None:
    axes.set(title=title, xlabel=f"{fairness.title} (fairer to the right)", ylabel="Precision")
    axes.xaxis.set_inverted(fairness.sign < 0)
    axes.locator_params(axis="x", nbins=5)


def exposure_by_merit(board: Leaderboard, runs: Runs) -> Plot:
    """A panel for each agent, with a dot for each item of its first world."""
    items = {agent: part_rows(own[:1], "items") for agent, own in runs.items()}
    columns = min(len(runs), _PANELS_IN_A_ROW)
    rows = math.ceil(len(runs) / columns)
    figure = Figure((WIDTH, 0.7 + 2 * rows))
    panels = figure.subplots(rows, columns, sharex=True, sharey=True, squeeze=False).ravel()
    for axes, (agent, own) in zip(panels, items.items(), strict=False):
        dots = {"s": 5, "linewidths": 0, "rasterized": True}
        axes.scatter(own["merit"], own["due"], color="#c9ced6", **dots)
        axes.scatter(own["merit"], own["showings"], color=style(board, agent)["color"], **dots)
        axes.set_title(row_label(board, agent), fontsize=8)
    for unused in panels[len(runs) :]:
        unused.set_visible(False)
    figure.supxlabel("Merit: the item's hit rate over all users", fontsize="medium")
    figure.supylabel("Showings in an episode", fontsize="medium")
    return Plot(figure, pd.concat(items.values())[["agent", "seed", "item", "merit", "due", "showings"]])


def over_the_episode(board: Leaderboard, runs: Runs) -> Plot:
    points = part_rows([run for own in runs.values() for run in own], "progress")
    time, *curves = points.columns.drop(RUN)
    data = points.groupby(["agent", time], sort=False)[curves].mean().reset_index()
    figure = canvas(board, list(runs), 3.4, marker="")
    for axes, name in zip(figure.subplots(1, len(curves), squeeze=False)[0], curves, strict=True):
        for agent, own in data.groupby("agent"):
            axes.plot(own[time], own[name], **style(board, str(agent), marker=""))
        axes.set(xlabel=time.replace("_", " ").capitalize(), ylabel=name.replace("_", " ").capitalize())
    return Plot(figure, data)
