"""report.html: one file, which loads nothing."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import jinja2

from fairrec_gym.report.leaderboard import main_leaderboards
from fairrec_gym.report.rows import Record, run_rows
from fairrec_gym.report.tables import Best


def report_page(records: Sequence[Record], failures: Mapping[str, str]) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("fairrec_gym.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    templates.tests["best"] = lambda cell: isinstance(cell, Best)
    tables = [board.table() for board in main_leaderboards(run_rows(records))]
    return templates.get_template("page.html.jinja").render(tables=tables, failures=failures)
