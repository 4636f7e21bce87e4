"""report.html: one file, which loads nothing."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import jinja2
import numpy as np
import pandas as pd

from fairrec_gym.evaluation.metrics import METRICS
from fairrec_gym.records.benchmark_run import BenchmarkRun
from fairrec_gym.report import plots
from fairrec_gym.report.curves import curve_table
from fairrec_gym.report.drawing import plain_look
from fairrec_gym.report.intervals import t_quantile
from fairrec_gym.report.leaderboard import Leaderboard
from fairrec_gym.report.leaderboard_tables import effort_table, leaderboard_table
from fairrec_gym.report.provenance import repeat_command, settings_table
from fairrec_gym.report.sections import Section
from fairrec_gym.report.tables import Best, Table
from fairrec_gym.report.visit import visit_columns

# The columns of a run's groups that get a table each: its title, and its digits.
_WITHIN_GROUPS = {
    "effective_items": ("Effective items", 1),
    **{
        name: (METRICS[name].title, METRICS[name].digits)
        for name in ("distinct_items", "precision", "real_share")
    },
}


def report_page(sections: Sequence[Section], failures: Mapping[str, str], runs: int) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("fairrec_gym.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    templates.tests["best"] = lambda cell: isinstance(cell, Best)
    with plain_look():
        parts = [_section(section) for section in sections if section.is_main]
    return templates.get_template("page.html.jinja").render(sections=parts, failures=failures, runs=runs)


def _section(section: Section) -> dict[str, object]:
    board, runs = section.board, section.runs
    shown: dict[str, object] = {
        "board": board,
        "fairness": board.metrics[board.fairness].title,
        "images": {name: plot.data_url() for name, plot in section.plots.items()},
        "varied": {name: curve_table(board, curves) for name, curves in section.curves.items()},
        "user_groups": section.by_user_group.tables() if section.by_user_group else [],
        "leaderboard": leaderboard_table(board),
        "effort": effort_table(board),
        "played": list(runs),
        "command": repeat_command(
            section.records, [other.setting for other in section.others], board.reference
        ),
        "settings": settings_table(section.records),
    }
    if not runs:
        return shown
    return shown | {
        "many_groups": len(plots.any_run(runs).groups["group"]) > plots.NAMED_GROUPS,
        "exposure": _exposure(runs),
        "within_groups": _within_groups(board, runs),
        "compared": _first_compared(list(runs), board.reference),
        "samples": {agent: _sample_table(own[0]) for agent, own in runs.items()},
    }


def _first_compared(agents: list[str], reference: str) -> tuple[str, str]:
    """The reference, and the best of the others."""
    before = reference if reference in agents else agents[-1]
    return before, next((agent for agent in agents if agent != before), before)


def _exposure(runs: plots.Runs) -> dict[str, object]:
    """For the page's script, which compares any two agents. Shares are in percent, by seed and group."""
    every = [run for own in runs.values() for run in own]

    def by_seed(own: Sequence[BenchmarkRun], column: str) -> dict[int, list[float]]:
        return {run.key.seed: (100 * np.array(run.groups[column])).round(6).tolist() for run in own}

    return {
        "names": every[0].groups["group"],
        "targets": by_seed(every, "target"),
        "shares": {agent: by_seed(own, "exposure") for agent, own in runs.items()},
        "quantiles": {worlds: t_quantile(worlds) for worlds in range(2, max(map(len, runs.values())) + 1)},
    }


def _within_groups(board: Leaderboard, runs: plots.Runs) -> dict[str, Table]:
    """Each has a row for each group, since there may be a thousand."""
    by_agent = {
        board.name(agent): pd.concat(pd.DataFrame(run.groups) for run in own)
        .groupby("group", sort=False)
        .mean()
        for agent, own in runs.items()
    }
    items = next(iter(by_agent.values()))["items"]
    note = "Means over worlds; n/a if the group was never shown, or this was not recorded."
    tables = {}
    for column, (title, digits) in _WITHIN_GROUPS.items():
        means = pd.DataFrame({agent: own.get(column, np.nan) for agent, own in by_agent.items()}, items.index)
        if means.isna().all(axis=None) or (column == "real_share" and board.is_synthetic):
            continue
        cells = means.map(f"{{:.{digits}f}}".format).where(means.notna(), "n/a")
        rows = [[group, f"{items[group]:,.0f}", *row] for group, *row in cells.itertuples()]
        tables[column] = Table(title, ["Group", "Its items", *by_agent], rows, [note])
    return tables


def _sample_table(run: BenchmarkRun) -> Table:
    steps = run.sample
    cells = visit_columns(steps)
    order = sorted(cells, key=lambda name: name in ("rating", "hit", "reward"))  # The figures come last.
    columns = {"Rating is" if name == "source" else name.title(): cells[name] for name in order}
    if steps["title"] == steps["item"]:
        del columns["Title"]
    note = f"User {steps['user'][0]} in world {run.key.seed}."
    rows = list(zip(*columns.values(), strict=True))
    return Table("Sample", list(columns), rows, [note], labels=len(columns) - 3)
