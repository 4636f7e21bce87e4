import csv
import io

import pandas as pd
import pytest
from markdown_it import MarkdownIt

from fairrec_gym.experiments.report.tables import Best, Table
from fairrec_gym.records.storage import write_csv


@pytest.mark.parametrize("name", ["a|b", "<b>x</b>", "*x* _y_ `z`", "[a](b)", "&amp; ~~x~~", "a\\|b", "$x$"])
def test_markdown_parses_back_to_the_name(name):
    tokens = MarkdownIt("js-default", {"html": True}).parse(Table("", ["A", "B"], [[name, "1"]]).markdown())
    cells = [[(part.type, part.content) for part in token.children] for token in tokens if token.children]
    assert cells == [[("text", text)] for text in ("A", "B", name, "1")]


def test_latex_escapes_every_special_character():
    latex = Table("50%", ["A", "B"], [["[\\x{a}]_&#$~^\n<", Best("1 ± ∞")]]).latex()
    name = r"{[}\textbackslash{}x\{a\}{]}\_\&\#\$\textasciitilde{}\textasciicircum{} \textless{}"
    assert name + r" & \textbf{1 $\pm$ $\infty$} \\" in latex.splitlines()
    assert r"\caption{50\%.}" in latex


def test_csv_disarms_formulas_and_keeps_ids(tmp_path):
    ids = ["007", "7", "NA", "-5", "+44", "1234567890123456789", 'a,"b"\nc', "x=1"]
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\tx"]
    write_csv(tmp_path / "ids.csv", pd.DataFrame({"id": ids + formulas, "figure": -1.5}))
    text = (tmp_path / "ids.csv").read_text("utf-8")
    rows = list(csv.reader(io.StringIO(text), quoting=csv.QUOTE_NONNUMERIC))[1:]
    assert rows == [[cell, -1.5] for cell in ids + ["'" + formula for formula in formulas]]
