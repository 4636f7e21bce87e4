"""An audit as tables and one picture."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure, SubFigure

from fairrec_gym.audit.selection_bias import REFERENCES
from fairrec_gym.audit.transfer_report import draw_transfer, transfer_tables
from fairrec_gym.audit.world import Audit
from fairrec_gym.records import storage
from fairrec_gym.report.drawing import plain_look
from fairrec_gym.report.tables import Table

_FEWEST_FOR_A_POINT = 50
_ALL_BANDS = {"label": "all", "color": "black", "marker": "o"}
_SELECTION = {
    "self_selected_hit_rate": "Hit rate of self-selected items",
    "real_hit_rate": "Hit rate of items shown at random",
    "gap": "Simulated minus real, on those",
    "gap_after_shift": "The same after the shift, on the other half of the users",
    "absolute_gap_after_shift": "Its mean size in a single split",
    "gap_after_odds": "Simulated minus real after bpmf-mnar's odds, on the other half of the users",
    "absolute_gap_after_odds": "Its mean size in a single split",
    "top_gap": "Simulated minus real, on the fifth of the items that the log likes best",
    "top_gap_after_shift": "The same after the shift",
    "top_gap_after_odds": "The same after the odds",
}


def audit_tables(audit: Audit) -> list[Table]:
    rates = [
        [
            row["items"],
            f"{row['ratings']:,}",
            f"{row['real']:.3f}",
            f"{row['simulated']:.3f}",
            f"{row['gap']:+.3f} ± {2 * row['standard_error']:.3f}",
        ]
        for row in audit.hit_rates.to_dict("records")
    ]
    fit = f"Held-out RMSE: {audit.rmse['bpmf']:.3f} for the simulator, {audit.rmse['pmf']:.3f} for PMF."
    header = ["Items", "Ratings", "Real", "Simulated", "Gap ± 2 SE"]
    title = "Cross-validated hit rate of what users chose to rate, and not of what agents choose"
    tables = [] if audit.by_count is None else [_count_table(audit.by_count)]
    tables.append(Table(title, header, rates, [f"Band 1 is the most popular. {fit}"]))
    if audit.selection:
        measured = audit.selection
        rows = [[label, f"{measured[name]:z.3f}"] for name, label in _SELECTION.items() if name in measured]
        advice = f"To correct the gap, pass selection_shift={measured['selection_shift']:.2f}."
        if "odds" in measured:
            odds = measured["odds"]
            advice += f" Or use simulator=bpmf-mnar, which divides the odds of a hit by {odds:.1f}."
        title = "Selection bias: items that users did not choose"
        tables.append(Table(title, ["Measure", "Share"], rows, [advice]))
    if audit.shifts is not None:
        rows = []
        for row in audit.shifts.to_dict("records"):
            returns = [f"{row[name]:.2f}" for name in REFERENCES]
            rows.append([f"{row['shift']:g}", *returns, "yes" if row["same_order"] else "no"])
        title = "Return on validation users, if unlogged items were less liked"
        tables.append(Table(title, ["Shift", *REFERENCES, "Same order"], rows))
    return tables if audit.transfer is None else tables + transfer_tables(audit.transfer)


def _count_table(by_count: pd.DataFrame) -> Table:
    rows = [
        [
            f"{row['fewest']} to {row['most']:,}" if row["most"] else "0",
            f"{row['items']:,}",
            f"{row['hits'] / row['ratings']:.3f}" if row["ratings"] else "n/a",
            f"{row['simulated']:.3f}",
            f"{row['best']:.3f}",
        ]
        for row in by_count.to_dict("records")
    ]
    header = ["Ratings of an item", "Items", "Logged", "Simulated", "The best item, simulated"]
    return Table("Hit rate by count of ratings: a rare item should not rise above the log", header, rows)


def draw_audit(audit: Audit, path: Path) -> None:
    with plain_look():
        rows = 1 if audit.transfer is None else 2
        figure = Figure((12, 3.7 * rows))
        parts = figure.subfigures(rows, squeeze=False)[:, 0]
        _draw_fit(audit, parts[0])
        if audit.transfer is not None:
            draw_transfer(audit.transfer, parts[1])
        with storage.replacing(path) as scratch:
            figure.savefig(scratch, dpi=110)


def _draw_fit(audit: Audit, figure: SubFigure) -> None:
    figure.suptitle(f"{audit.env}: the simulator on ratings that it was not fitted to")
    shares, bands, chances = figure.subplots(1, 3)
    for axes, table, labels in (
        (shares, audit.histogram, [f"{rating:.3g}" for rating in audit.histogram["rating"]]),
        (bands, audit.hit_rates, list(audit.hit_rates["items"])),
    ):
        places = np.arange(len(table))
        for name, offset in (("real", -0.2), ("simulated", 0.2)):
            axes.bar(places + offset, table[name], 0.4, label=name)
        axes.set_xticks(places, labels)
    shares.set(xlabel="Rating", ylabel="Share of ratings")
    shares.legend()
    bands.set(xlabel="Items, most popular first", ylabel="Hit rate")
    chances.plot([0, 1], [0, 1], color="grey", linestyle=":")
    points = audit.calibration[audit.calibration["ratings"] >= _FEWEST_FOR_A_POINT]
    for band, line in points.groupby("band"):
        look = {"label": f"band {band!s}", "linewidth": 0.9} if band else _ALL_BANDS
        chances.plot(line["chance"], line["real"], **look)
    chances.set(xlabel="The simulator's chance of a hit", ylabel="Real hit rate")
    if len(points):
        chances.legend()
