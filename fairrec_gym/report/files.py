"""The files that `fairrec bench` makes of a folder's runs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from fairrec_gym.report.leaderboard import leaderboards
from fairrec_gym.report.page import report_page
from fairrec_gym.report.rows import Record, as_csv, part_rows, run_rows
from fairrec_gym.report.tables import latex_page, markdown_page

REPORT = "report.html"
BENCH_FILES = ("results.csv", "users.csv", "groups.csv", "leaderboard.md", "leaderboard.tex", REPORT)


def bench_files(records: Sequence[Record], failures: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Each file's name and text."""
    rows = run_rows(records)
    tables = [board.table() for board in leaderboards(rows)]
    yield "results.csv", as_csv(rows)
    yield "users.csv", as_csv(part_rows(records, "users"))
    yield "groups.csv", as_csv(part_rows(records, "groups"))
    yield "leaderboard.md", markdown_page(tables)
    yield "leaderboard.tex", latex_page(tables)
    yield REPORT, report_page(records, failures)
