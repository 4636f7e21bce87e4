from pathlib import Path

import nbformat
import pandas as pd
import pytest
from nbclient import NotebookClient

NOTEBOOK = Path(__file__).parents[2] / "examples/leaderboard.ipynb"


@pytest.mark.slow
def test_the_notebooks_own_agent_reaches_the_leaderboard(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    text = NOTEBOOK.read_text("utf-8").replace("SEEDS = 3", "SEEDS = 1").replace("30_000", "5_000")
    notebook = nbformat.reads(text, as_version=4)
    NotebookClient(notebook, timeout=600).execute(cwd=tmp_path)

    shown = [cell for cell in notebook.cells if cell.cell_type == "code"][-1].outputs[-1]
    assert "| mine |" in shown.data["text/markdown"]
    returns = pd.read_csv(tmp_path / "runs/notebook/results.csv").set_index("agent")["return"]
    assert returns["mine"] > returns["mf"]
