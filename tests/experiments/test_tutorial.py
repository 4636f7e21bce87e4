"""docs/guides/paper.md, as it is written, on a small log whose zoo is published for the occasion."""

import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

from fairrec_gym.cli import app
from fairrec_gym.experiments import published
from fairrec_gym.experiments.plan import Entrant, Plan
from fairrec_gym.experiments.report.rows import run_rows
from fairrec_gym.experiments.report.tables import Table, latex_page
from fairrec_gym.experiments.workers import run_job
from fairrec_gym.records.storage import write_csv
from tests.experiments.sweeps import ENV, in_this_process, write_market
from tests.test_docs import FENCE, ROOT, commands

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:This world has only")]

STEPS, ZOO = 1024, ["most-popular", "quota"]


def compile_tex(folder):
    """TeX's log, or None where there is no TeX."""
    if not shutil.which("pdflatex"):
        return None
    done = subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], cwd=folder, capture_output=True)
    assert done.returncode == 0, done.stdout
    return (folder / "paper.log").read_text("latin-1")


def test_one_command_gives_the_ablation_the_curve_and_the_zoo(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(published, "FOLDER", tmp_path / "rows")
    in_this_process(monkeypatch)
    keywords = write_market(tmp_path)
    jobs = Plan([ENV], [Entrant(name, name) for name in ZOO], 1, STEPS, keywords).jobs()
    write_csv(tmp_path / "rows/zoo.csv", run_rows([run_job(job) for job in jobs]))

    text = (ROOT / "docs/guides/paper.md").read_text("utf-8").replace("FairRec-ML1M-v0", ENV)
    agent, bench, report, page, _ = (code for _, code in FENCE.findall(text))
    Path("my_method.py").write_text(agent, "utf-8")
    Path("paper.tex").write_text(page, "utf-8")
    small = [
        "--seeds",
        "1",
        "--steps",
        str(STEPS),
        *(f"--set={name}={value}" for name, value in keywords.items()),
    ]
    try:
        with monkeypatch.context() as patch:  # The second command draws them.
            patch.setattr("fairrec_gym.experiments.report.files.sections", lambda *_: [])
            done = CliRunner().invoke(
                app, [*shlex.split(*commands(bench))[1:], *small], catch_exceptions=False
            )
    finally:
        sys.modules.pop("my_method", None)
    assert "Runs to make: 4." in done.stderr
    assert CliRunner().invoke(app, shlex.split(*commands(report))[1:]).exit_code == 0

    rows = pd.read_csv("runs/paper/results.csv")
    assert rows.query("published")["agent"].tolist() == ZOO
    assert len(list(Path("runs/paper/weights").glob("*/*/run.json"))) == 4
    table = Path("runs/paper/leaderboard.tex").read_text("utf-8")
    assert all(
        f"\n{name} & " in table for name in ("Uncorrected", "Ours (pull=0.1)", r"most-popular$^\dagger$")
    )
    curve = pd.read_csv(f"runs/paper/figures/{ENV}/vary-pull.csv").query("agent == 'Ours'")
    assert curve["propfair"].iloc[0] < curve["propfair"].iloc[-1]
    if log := compile_tex(tmp_path):
        assert "Overfull" not in log and "vary-pull.pdf" in log.replace("\n", "")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not on PATH")
@pytest.mark.parametrize("columns", [1, 2])
def test_a_wide_table_of_odd_labels_compiles_within_its_columns(columns, tmp_path):
    row = [r'[λ] \input{x} $ & 50% ^_# "é"†', *["0.123 ± 0.004"] * 12]
    table = latex_page([Table("Wide", ["Agent", *"abcdefghijkl"], [row, row], ["A note."])], columns)
    page = rf"\documentclass[twocolumn]{{article}}\usepackage{{booktabs,graphicx}}\begin{{document}}{table}"
    (tmp_path / "paper.tex").write_text(page + r"\end{document}", "utf-8")
    assert "Overfull" not in compile_tex(tmp_path)
