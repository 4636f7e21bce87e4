"""The rows of a transfer audit as tables and plots."""

import numpy as np
import pandas as pd
from matplotlib.figure import SubFigure

from fairrec_gym.audit.accuracy import BANDS
from fairrec_gym.audit.transfer import band_errors, both_sides, by_skew, order_agreement, precision_errors
from fairrec_gym.report.drawing import MARKERS, label
from fairrec_gym.report.leaderboard import REFERENCE
from fairrec_gym.report.tables import Table

_BAND_TITLES = [f"Band {band + 1}" for band in range(BANDS)]


def transfer_tables(rows: pd.DataFrame) -> list[Table]:
    return [_verdict_table(rows), _leads_table(rows)]


def _verdict_table(rows: pd.DataFrame) -> Table:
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


def _leads_table(rows: pd.DataFrame) -> Table:
    cells = []
    for skew, part in by_skew(rows):
        returns, precision = both_sides(part, "return"), both_sides(part, "precision")
        over_next, over_reference = returns.diff(-1), returns - returns.loc[REFERENCE]
        columns = [(returns, "z.2f"), (over_next, "+z.2f"), (over_reference, "+z.2f"), (precision, ".3f")]
        for agent in returns.index:
            figures = [_both(table.loc[agent], form) for table, form in columns]
            cells.append([_skew_label(skew), agent, *figures])
    header = ["Real answers", "Agent", "Return", "Lead over the next", f"Lead over {REFERENCE}", "Precision"]
    note = "Each cell is simulated / real. The agents stand in the simulator's order."
    return Table("Transfer: each lead on both sides", header, cells, [note], labels=2)


def draw_transfer(rows: pd.DataFrame, figure: SubFigure) -> None:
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


def _both(sides: pd.Series, form: str) -> str:
    return "" if sides.isna().any() else " / ".join(format(value, form) for value in sides)
