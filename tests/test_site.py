"""The site, built as `make docs` builds it. Zensical leaves out what it cannot make without a word."""

import json
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
pytestmark = pytest.mark.slow


def test_the_site_has_every_page_the_api_entries_and_search(tmp_path):
    runpy.run_path(str(ROOT / "docs/stage.py"))["stage"](tmp_path / "build/docs")
    (tmp_path / "docs").mkdir()
    for name in ("mkdocs.yml", "docs/stage.py"):
        shutil.copy(ROOT / name, tmp_path / name)
    subprocess.run([sys.executable, "-m", "zensical", "build", "--strict"], cwd=tmp_path, check=True)

    def built(name):
        return (tmp_path / "site" / name).read_text("utf-8")

    assert "A benchmark for fair recommendation" in built("index.html")
    assert "class CorrectedMF" in re.sub("<.*?>", "", built("source/examples/my_agent.py.html"))
    names = re.findall(r"^- `(fairrec_gym\.[\w.]+)`", (ROOT / "docs/reference.md").read_text("utf-8"), re.M)
    entries = set(re.findall(r'id="(fairrec_gym\.[\w.]+)"', built("reference.html")))
    assert {*names, "fairrec_gym.Agent.policy"} <= entries
    assert "fairrec_gym.Agent.env_settings_for" not in entries  # It is marked internal.

    searched = {entry["location"] for entry in json.loads(built("search.json"))["items"]}
    listed = re.findall(r"(\S+)\.md$", (ROOT / "mkdocs.yml").read_text("utf-8"), re.M)
    assert {place.partition("#")[0] for place in searched} == {f"{page}.html" for page in listed}
    assert "reference.html#fairrec_gym.train" in searched
