"""The files that `fairrec bench` and `fairrec report` make of a folder's runs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from fairrec_gym.experiments.report.drawing import Plot, plain_look
from fairrec_gym.experiments.report.leaderboard import leaderboards
from fairrec_gym.experiments.report.leaderboard_tables import Layout, leaderboard_table
from fairrec_gym.experiments.report.page import Section, report_page, sections
from fairrec_gym.experiments.report.rows import part_rows, run_rows
from fairrec_gym.experiments.report.tables import latex_page, markdown_page
from fairrec_gym.experiments.report.user_groups import user_group_rows
from fairrec_gym.experiments.sweep import SweepFolder
from fairrec_gym.records import storage
from fairrec_gym.records.benchmark_run import BenchmarkRun

REPORT = "report.html"
FIGURES = "figures"
_RESULTS = ("results.csv", "users.csv", "groups.csv", "items.csv", "leaderboard.md", "leaderboard.tex")
_USER_GROUPS = ("user_groups.csv", "user_gaps.csv", "user_groups.md", "user_groups.tex")
BENCH_FILES = (*_USER_GROUPS, *_RESULTS, REPORT, FIGURES)


def write_bench_files(sweep: SweepFolder, runs: Sequence[BenchmarkRun], layout: Layout) -> None:
    folder, user_groups = sweep.path, sweep.user_groups()
    rows = run_rows(runs)
    boards = leaderboards(rows, layout.against)
    grouped = {run: user_groups[run.key.env] for run in runs if run.users and run.key.env in user_groups}
    labels = {run: {"user_group": groups.labels(run.users["user"])} for run, groups in grouped.items()}
    runs = [replace(run, users=run.users | labels[run]) if run in labels else run for run in runs]
    storage.write_csv(folder / "results.csv", rows)
    for part in ("users", "groups", "items"):
        if part != "items" or any(run.items for run in runs):
            storage.write_csv(folder / f"{part}.csv", part_rows(runs, part))
    markdown = markdown_page([leaderboard_table(board, layout.metrics) for board in boards])
    latex = latex_page([layout.latex_table(board) for board in boards], layout.columns)
    storage.write(folder / "leaderboard.md", markdown)
    storage.write(folder / "leaderboard.tex", latex)
    parts = sections(runs, layout.against, user_groups)
    if grouped:
        by_group = [section.by_user_group for section in parts if section.by_user_group]
        tables = [table for own in by_group for table in own.tables()]
        means = pd.concat(user_group_rows(run, groups) for run, groups in grouped.items())
        storage.write_csv(folder / "user_groups.csv", means)
        storage.write_csv(folder / "user_gaps.csv", pd.concat(own.gap_rows() for own in by_group))
        storage.write(folder / "user_groups.md", markdown_page(tables))
        storage.write(folder / "user_groups.tex", latex_page(tables, layout.columns))
    storage.write(folder / REPORT, report_page(parts, sweep.failures(), len(rows)))
    for section in parts:
        if section.is_main:
            write_figures(folder / FIGURES, section)


def write_figures(folder: Path, section: Section) -> None:
    with plain_look():
        name = ".".join(storage.file_name(part) for part in section.board.place if part)
        write_plots(folder / name, section.plots)


def write_plots(folder: Path, plots: Mapping[str, Plot]) -> None:
    for name, plot in plots.items():
        stem = storage.file_name(name)
        storage.write_csv(folder / f"{stem}.csv", plot.data)
        for kind in ("pdf", "png"):
            storage.write(folder / f"{stem}.{kind}", plot.saved(kind))
