"""An audit as tables and one picture."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure, SubFigure

from fairrec_gym.audit.accuracy import BANDS, REFERENCES
from fairrec_gym.audit.transfer import band_errors, both_sides, by_skew, order_agreement, precision_errors
from fairrec_gym.audit.world import Audit
from fairrec_gym.experiments.report.drawing import MARKERS, label, plain_look
from fairrec_gym.experiments.report.leaderboard import REFERENCE
from fairrec_gym.experiments.report.tables import Table
from fairrec_gym.records import storage

_BAND_TITLES = [f"Band {band + 1}" for band in range(BANDS)]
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
    rates = []
    for row in audit.hit_rates.to_dict("records"):
        gap = f"{row['gap']:+.3f} ± {2 * row['standard_error']:.3f}"
        sides = [f"{row[side]:.3f}" for side in ("real", "simulated")]
        rates.append([row["items"], f"{row['ratings']:,}", *sides, gap])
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
    if audit.transfer is not None:
        tables += [verdict_table(audit.transfer), leads_table(audit.transfer)]
    return tables


def _count_table(by_count: pd.DataFrame) -> Table:
    rows = []
    for row in by_count.to_dict("records"):
        span = f"{row['fewest']} to {row['most']:,}" if row["most"] else "0"
        logged = f"{row['hits'] / row['ratings']:.3f}" if row["ratings"] else "n/a"
        rows.append([span, f"{row['items']:,}", logged, f"{row['simulated']:.3f}", f"{row['best']:.3f}"])
    header = ["Ratings of an item", "Items", "Logged", "Simulated", "The best item, simulated"]
    return Table("Hit rate by count of ratings: a rare item should not rise above the log", header, rows)


def draw_audit(audit: Audit, path: Path) -> None:
    with plain_look():
        rows = 1 if audit.transfer is None else 2
        figure = Figure((12, 3.7 * rows))
        parts = figure.subfigures(rows, squeeze=False)[:, 0]
        _draw_fit(audit, parts[0])
        if audit.transfer is not None:
            _draw_transfer(audit.transfer, parts[1])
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


def verdict_table(rows: pd.DataFrame) -> Table:
    cells = []
    for skew, part in by_skew(rows):
        errors = precision_errors(part)
        bands = ("n/a" if np.isnan(error) else f"{error:+z.3f}" for error in band_errors(part))
        overall = f"{errors.mean():+z.3f}", f"{errors.abs().mean():.3f}"
        cells.append([_skew_label(skew), f"{order_agreement(part):.2f}", *overall, *bands])
    first = rows.iloc[0]
    notes = [
        f"{rows['agent'].nunique()} agents, each trained in the simulator for {first['steps']:,} steps.",
        "An error is simulated minus real precision: its mean over the agents, its mean size, and by the "
        "popularity of the items shown, band 1 the most popular.",
    ]
    if pd.isna(first["skew"]):
        notes.append(
            f"Both sides play the {first['users']:,} test users who have enough hidden ratings. The real "
            "side offers only items that they chose to rate, so these errors are not the simulator's alone."
        )
    header = ["Real answers", "Kendall's tau", "Error", "Its size", *_BAND_TITLES]
    return Table("Transfer: the order of the agents, and the error in precision", header, cells, notes)


def leads_table(rows: pd.DataFrame) -> Table:
    cells = []
    for skew, part in by_skew(rows):
        returns, precision = both_sides(part, "return"), both_sides(part, "precision")
        leads = returns.diff(-1), returns - returns.loc[REFERENCE]  # The last agent has no next.
        columns = [(returns, "{:z.2f}"), *((lead, "{:+z.2f}") for lead in leads), (precision, "{:.3f}")]
        for agent in returns.index:
            figures = [" / ".join(map(form.format, table.loc[agent].dropna())) for table, form in columns]
            cells.append([_skew_label(skew), agent, *figures])
    header = ["Real answers", "Agent", "Return", "Lead over the next", f"Lead over {REFERENCE}", "Precision"]
    note = "Each cell is simulated / real. The agents stand in the simulator's order."
    return Table("Transfer: each lead on both sides", header, cells, [note], labels=2)


def _draw_transfer(rows: pd.DataFrame, figure: SubFigure) -> None:
    figure.suptitle("Agents that were trained in the simulator, tested in it and on real answers")
    returns, precision, bands = figure.subplots(1, 3)
    agents, parts = list(dict.fromkeys(rows["agent"])), by_skew(rows)
    markers = {agent: MARKERS[place % len(MARKERS)] for place, agent in enumerate(agents)}
    width = 0.8 / len(parts)
    for place, (skew, part) in enumerate(parts):
        colour = f"C{place}"
        for axes, metric in ((returns, "return"), (precision, "precision")):
            for agent, point in both_sides(part, metric).iterrows():
                axes.plot(point["simulated"], point["real"], markers[agent], color=colour, alpha=0.8)
        places = np.arange(BANDS) + (place + 0.5) * width - 0.4
        bands.bar(places, band_errors(part), width, color=colour, label=_skew_label(skew))
    for axes, metric in ((returns, "return"), (precision, "precision")):
        middle = float(rows[metric].mean())
        axes.axline((middle, middle), slope=1, color="grey", linestyle=":")
        axes.set(xlabel=f"Simulated {metric}", ylabel=f"Real {metric}")
    for agent, marker in markers.items():
        returns.plot([], [], marker, color="grey", label=label(agent))
    returns.legend(fontsize="small")
    bands.set_xticks(range(BANDS), [name.lower() for name in _BAND_TITLES])
    bands.set(xlabel="Items, most popular first", ylabel="Simulated minus real hit rate")
    bands.legend()


def _skew_label(skew: float | None) -> str:
    return "logged" if skew is None else f"skew {skew:g}"
