"""Table 2 beside the paper's, from a row for each run."""

import pandas as pd

from fairrec_gym.papers.ile.published import NOTABLE_GAP, TABLE_2, TITLES
from fairrec_gym.ranking.methods import Variant
from fairrec_gym.ranking.metrics import METRICS
from fairrec_gym.report.tables import Table

_STAGE_TITLES = {"full": "", "matched": ", stopped where BPR reaches the paper's nDCG"}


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
