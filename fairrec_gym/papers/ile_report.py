"""The ILE paper's Table 2 (`ile_printed.csv`) beside ours, and its three figures, for each data set."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fairrec_gym.experiments.report.tables import Table
from fairrec_gym.ranking.methods import METHODS, Variant
from fairrec_gym.ranking.metrics import METRICS

TITLES = {"ml-1m": "MovieLens-1M", "goodreads": "Goodreads", "google-reviews": "Google Reviews"}
NOTABLE_GAP = 0.15  # of the paper's value
_STAGE_TITLES = {"full": "", "matched": ", stopped where BPR reaches the paper's nDCG"}
_COLOURS = {method: f"C{index}" for index, method in enumerate(METHODS)}
_AT_DEFAULT_CANDIDATES = f"candidates in (0, {METHODS['cp'].candidates})"
_FAIRNESS = {"upd": "lower", "ad": "higher", "ee": "higher"}


def _variant(row: pd.Series) -> Variant:
    return Variant(row["method"], row["lambda"], row["candidates"])


_PRINTED = pd.read_csv(Path(__file__).with_name("ile_printed.csv"), comment="#")
TABLE_2 = {
    dataset: {_variant(row): tuple(row[name] for name in METRICS) for _, row in rows.iterrows()}
    for dataset, rows in _PRINTED.groupby("dataset", sort=False)
}


def summarise(results: pd.DataFrame) -> pd.DataFrame:
    """A row for each line of the tables: means and standard deviations over seeds, and the paper's values."""
    rows = []
    keys = ["dataset", "stage", "method", "lambda", "candidates"]
    for _, runs in results[results["stage"].isin(_STAGE_TITLES)].groupby(keys, sort=False):
        row = runs[keys].to_dict("records")[0]
        row |= {"seeds": len(runs), "epochs": runs["epochs"].mean()}
        paper = TABLE_2[row["dataset"]].get(_variant(runs.iloc[0]), [None] * len(METRICS))
        for name, theirs in zip(METRICS, paper, strict=True):
            row |= {name: runs[name].mean(), f"{name}_sd": runs[name].std(), f"{name}_paper": theirs}
        rows.append(row)
    return pd.DataFrame(rows)


def ile_tables(results: pd.DataFrame) -> list[Table]:
    """One for each data set and stage."""
    header = ["Method", *(f"{title} (paper)" for title in METRICS.values()), "Epochs"]
    tables = []
    for _, part in summarise(results).groupby(["dataset", "stage"], sort=False):
        first = part.iloc[0]
        title = f"{TITLES[first['dataset']]}{_STAGE_TITLES[first['stage']]} (seeds: {first['seeds']})"
        rows = [
            [_variant(line).label, *(_cell(line, metric) for metric in METRICS), f"{line['epochs']:.0f}"]
            for _, line in part.iterrows()
        ]
        tables.append(Table(title, header, rows, labels=len(header)))
    return tables


def _cell(row: pd.Series, metric: str) -> str:
    """A dagger marks a value far from the paper's."""
    ours, spread, theirs = row[metric], row[f"{metric}_sd"], row[f"{metric}_paper"]
    text = f"{ours:.3f}" if pd.isna(spread) else f"{ours:.3f} ±{spread:.3f}"
    if pd.isna(theirs):
        return text
    return f"{text} ({theirs:.3f}){' †' if abs(ours - theirs) > NOTABLE_GAP * theirs else ''}"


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
    shown = results.query(_AT_DEFAULT_CANDIDATES).query("seed == 0 and stage != 'matched'")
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
    shown = results.query(_AT_DEFAULT_CANDIDATES).query("stage == 'full'")
    # A method's first row is the one at its default, or the paper's, lambda.
    for title, runs, (axes,) in _panel_rows(figure, shown.drop_duplicates(["dataset", "seed", "method"]), 1):
        seconds = runs.groupby("method", sort=False)["seconds"].mean()
        bars = axes.barh(seconds.index, seconds, color=[_COLOURS[method] for method in seconds.index])
        axes.bar_label(bars, fmt="%.1f", padding=2)
        axes.invert_yaxis()
        axes.margins(x=0.12)
        axes.set(title=title, xlabel="CPU seconds to fit, validate and make all lists")
    return figure


def _panel_rows(
    figure: Figure, frame: pd.DataFrame, columns: int
) -> Iterator[tuple[str, pd.DataFrame, list[Axes]]]:
    """Lays `figure` out, and gives each data set's title, part of `frame`, and panels."""
    names = frame["dataset"].unique()
    figure.set_size_inches(2 + 3.4 * columns, 0.3 + 3 * len(names))
    figure.set_layout_engine("constrained")
    for name, panels in zip(names, figure.subplots(len(names), columns, squeeze=False), strict=True):
        yield TITLES[name], frame[frame["dataset"] == name], list(panels)
