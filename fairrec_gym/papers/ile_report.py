"""The ILE paper's Table 2 beside ours, and its three figures, with a row of panels for each data set.

`TABLE_2` is from Prent and Mansoury, "Correcting Popularity Bias in Recommender Systems via Item Loss
Equalization": nDCG, UPD, AD and EE for each method, at the lambda and N that they give.
"""

from collections.abc import Iterator

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fairrec_gym.experiments.report.tables import Table
from fairrec_gym.ranking.methods import METHODS, Variant
from fairrec_gym.ranking.metrics import METRICS

TITLES = {"ml-1m": "MovieLens-1M", "goodreads": "Goodreads", "google-reviews": "Google Reviews"}
NOTABLE_GAP = 0.15  # of the paper's value

TABLE_2 = {
    "ml-1m": {
        Variant.of("bpr"): (0.2686, 0.1208, 0.4228, 0.0963),
        Variant.of("cp", 0.98, 50): (0.2263, 0.0987, 0.4096, 0.0839),
        Variant.of("cp", 0.98, 100): (0.2219, 0.0925, 0.4077, 0.0827),
        Variant.of("cp", 0.98, 200): (0.2213, 0.0913, 0.4077, 0.0825),
        Variant.of("pufr", 4): (0.2341, 0.0853, 0.4436, 0.0908),
        Variant.of("ips"): (0.2358, 0.0853, 0.4838, 0.1462),
        Variant.of("ile-std", 0.25): (0.2263, 0.0674, 0.4884, 0.13),
        Variant.of("ile-ent", 0.04): (0.2239, 0.0697, 0.5245, 0.1509),
        Variant.of("ile-mad", 0.3): (0.2413, 0.0931, 0.4444, 0.1031),
    },
    "goodreads": {
        Variant.of("bpr"): (0.133, 0.2966, 0.1341, 0.0177),
        Variant.of("cp", 0.97, 50): (0.112, 0.2835, 0.1394, 0.0174),
        Variant.of("cp", 0.98, 100): (0.1082, 0.2727, 0.1414, 0.0176),
        Variant.of("cp", 0.97, 200): (0.1107, 0.2784, 0.1402, 0.0176),
        Variant.of("pufr", 6): (0.129, 0.2212, 0.1405, 0.0248),
        Variant.of("ips"): (0.1244, 0.188, 0.1805, 0.0367),
        Variant.of("ile-std", 0.3): (0.1034, 0.1036, 0.1543, 0.0258),
        Variant.of("ile-ent", 0.02): (0.1208, 0.1371, 0.1107, 0.013),
        Variant.of("ile-mad", 0.4): (0.1249, 0.147, 0.1633, 0.0293),
    },
    "google-reviews": {
        Variant.of("bpr"): (0.0592, 0.3255, 0.1351, 0.0253),
        Variant.of("cp", 0.99, 50): (0.0536, 0.3112, 0.1458, 0.0272),
        Variant.of("cp", 0.98, 100): (0.0536, 0.3101, 0.1448, 0.0272),
        Variant.of("cp", 0.98, 200): (0.0536, 0.3096, 0.1452, 0.0273),
        Variant.of("pufr", 6): (0.0596, 0.2866, 0.1553, 0.0291),
        Variant.of("ips"): (0.0636, 0.2919, 0.1756, 0.0367),
        Variant.of("ile-std", 0.25): (0.0673, 0.1996, 0.2886, 0.0625),
        Variant.of("ile-ent", 0.03): (0.0586, 0.1799, 0.1905, 0.038),
        Variant.of("ile-mad", 0.5): (0.0665, 0.1949, 0.2932, 0.064),
    },
}


_STAGE_TITLES = {"full": "", "matched": ", stopped where BPR reaches the paper's nDCG"}

_COLOURS = {method: f"C{index}" for index, method in enumerate(METHODS)}
_FAIRNESS = {"upd": "lower", "ad": "higher", "ee": "higher"}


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
        lines = [line for _, line in part.iterrows()]
        first = lines[0]
        title = f"{TITLES[first['dataset']]}{_STAGE_TITLES[first['stage']]} (seeds: {first['seeds']})"
        rows = [
            [_variant(line).label, *(_cell(line, metric) for metric in METRICS), f"{line['epochs']:.0f}"]
            for line in lines
        ]
        tables.append(Table(title, header, rows, labels=len(header)))
    return tables


def markdown(results: pd.DataFrame) -> str:
    return "\n".join(f"### {table.title}\n\n{table.markdown()}" for table in ile_tables(results))


def _variant(row: pd.Series) -> Variant:
    return Variant(row["method"], row["lambda"], row["candidates"])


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
