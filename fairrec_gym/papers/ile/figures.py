"""The ILE paper's three figures, with a row of panels for each data set."""

from collections.abc import Iterator

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fairrec_gym.papers.ile.published import TITLES
from fairrec_gym.ranking.methods import METHODS
from fairrec_gym.ranking.metrics import METRICS

_COLOURS = {method: f"C{index}" for index, method in enumerate(METHODS)}
_FAIRNESS = {"upd": "lower", "ad": "higher", "ee": "higher"}


def losses_by_group(losses: pd.DataFrame) -> Figure:
    figure = Figure()
    for title, curves, panels in _panel_rows(figure, losses, losses["method"].nunique()):
        for axes, (method, own) in zip(panels, curves.groupby("method", sort=False), strict=True):
            for group, curve in own.groupby("group", sort=False):
                axes.plot(curve["epoch"], curve["loss"], label=group)
            axes.set(title=f"{title}: {method}", xlabel="Epoch", ylabel="Training loss")
            axes.set_ylim(0, 1.05 * curves["loss"].max())
            axes.legend()
    return figure


def trade_off(results: pd.DataFrame) -> Figure:
    """On the first split. Each line starts at plain BPR, which is its method at lambda 0."""
    figure = Figure()
    shown = _at_default_candidates(results).query("seed == 0 and stage != 'matched'")
    for title, runs, panels in _panel_rows(figure, shown[shown["method"] != "implicit-bpr"], len(_FAIRNESS)):
        for axes, (metric, fairer) in zip(panels, _FAIRNESS.items(), strict=True):
            for method in runs["method"].unique():
                look = {"color": _COLOURS[method], "label": method}
                if METHODS[method].strength:
                    line = runs[runs["method"].isin(["bpr", method])].sort_values("lambda")
                    axes.plot(line[metric], line["ndcg"], ".-", **look)
                else:
                    point = runs[runs["method"] == method]
                    axes.plot(point[metric], point["ndcg"], "s", zorder=3, **look)
            axes.set(title=title, xlabel=f"{METRICS[metric]} ({fairer} is fairer)", ylabel="nDCG")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=len(METHODS))
    return figure


def run_time(results: pd.DataFrame) -> Figure:
    figure = Figure()
    shown = _at_default_candidates(results).query("stage == 'full'")
    # A method's first row is the one at its default, or the paper's, lambda.
    for title, runs, (axes,) in _panel_rows(figure, shown.drop_duplicates(["dataset", "seed", "method"]), 1):
        seconds = runs.groupby("method", sort=False)["seconds"].mean()
        bars = axes.barh(seconds.index, seconds, color=[_COLOURS[method] for method in seconds.index])
        axes.bar_label(bars, fmt="%.1f", padding=2)
        axes.invert_yaxis()
        axes.margins(x=0.12)
        axes.set(title=title, xlabel="CPU seconds to fit, validate and make all lists")
    return figure


def _at_default_candidates(results: pd.DataFrame) -> pd.DataFrame:
    return results[results["candidates"].isin([0, METHODS["cp"].candidates])]


def _panel_rows(
    figure: Figure, frame: pd.DataFrame, columns: int
) -> Iterator[tuple[str, pd.DataFrame, list[Axes]]]:
    """Lays `figure` out, and gives each data set's title, part of `frame`, and panels."""
    names = frame["dataset"].unique()
    figure.set_size_inches(2 + 3.4 * columns, 0.3 + 3 * len(names))
    figure.set_layout_engine("constrained")
    for name, panels in zip(names, figure.subplots(len(names), columns, squeeze=False), strict=True):
        yield TITLES[name], frame[frame["dataset"] == name], list(panels)
