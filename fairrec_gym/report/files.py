"""The files that `fairrec bench` and `fairrec report` make of a folder's runs."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from fairrec_gym.records import storage
from fairrec_gym.report.drawing import plain_look
from fairrec_gym.report.leaderboard import leaderboards
from fairrec_gym.report.leaderboard_tables import Layout, leaderboard_table
from fairrec_gym.report.page import report_page
from fairrec_gym.report.rows import Record, part_rows, run_rows
from fairrec_gym.report.sections import Section, sections
from fairrec_gym.report.tables import latex_page, markdown_page

REPORT = "report.html"
FIGURES = "figures"
_USER_GROUP_FILES = ("user_groups.csv", "user_gaps.csv", "user_groups.md", "user_groups.tex")
BENCH_FILES = (
    *_USER_GROUP_FILES,
    "results.csv",
    "users.csv",
    "groups.csv",
    "items.csv",
    "leaderboard.md",
    "leaderboard.tex",
    REPORT,
    FIGURES,
)


def write_bench_files(
    folder: Path, records: Sequence[Record], failures: Mapping[str, str], layout: Layout
) -> None:
    rows = run_rows(records)
    boards = leaderboards(rows, layout.against)
    storage.write_csv(folder / "results.csv", rows)
    storage.write_csv(folder / "users.csv", part_rows(records, "users"))
    storage.write_csv(folder / "groups.csv", part_rows(records, "groups"))
    if any("items" in record for record in records):
        storage.write_csv(folder / "items.csv", part_rows(records, "items"))
    markdown = markdown_page([leaderboard_table(board, layout.metrics) for board in boards])
    latex = latex_page([layout.latex_table(board) for board in boards], layout.columns)
    storage.write(folder / "leaderboard.md", markdown)
    storage.write(folder / "leaderboard.tex", latex)
    if any("user_groups" in record for record in records):
        _write_user_groups(folder, records, layout)
    parts = sections(records, layout.against)
    storage.write(folder / REPORT, report_page(parts, failures, len(rows)))
    for section in parts:
        write_figures(folder / FIGURES, section)


def _write_user_groups(folder: Path, records: Sequence[Record], layout: Layout) -> None:
    every_section = sections(records, layout.against, of_every_setting=True)
    grouped = [section.by_user_group for section in every_section if section.by_user_group]
    tables = [table for own in grouped for table in own.tables()]
    means, gaps, markdown, latex = (folder / name for name in _USER_GROUP_FILES)
    storage.write_csv(means, part_rows(records, "user_groups"))
    storage.write_csv(gaps, pd.concat(own.gap_rows() for own in grouped))
    storage.write(markdown, markdown_page(tables))
    storage.write(latex, latex_page(tables, layout.columns))


def write_figures(folder: Path, section: Section) -> None:
    own = folder / ".".join(storage.file_name(part) for part in section.board.place if part)
    with plain_look():
        for name, plot in section.plots.items():
            stem = storage.file_name(name)
            storage.write_csv(own / f"{stem}.csv", plot.data)
            for kind in ("pdf", "png"):
                storage.write(own / f"{stem}.{kind}", plot.saved(kind))
